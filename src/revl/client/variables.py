"""The variables of a live stack or of one of its components, for `revl env` and `revl exec`."""

from revl.client.target import Target
from revl.core.errors import RevlError, check_names
from revl.host.process.accounts import account_variables
from revl.manifest.variables.environment import Context, Environment, Resolver
from revl.state.journal.records import ComponentRecord, Records


def context_of(target: Target, records: Records) -> Context:
    if not (records.components and records.facts.context):
        raise RevlError(
            f"the stack is down, so it has no variables; run `{target.command('boot')}`"
        )
    return records.facts.context


def record_of(target: Target, records: Records, name: str) -> ComponentRecord:
    if not records.components:
        raise RevlError(f"the stack is down; `{target.command('boot')}` starts it")
    check_names([name], [*records.components, *records.facts.declared])
    if name not in records.components:
        raise RevlError(f"{name} is not up; `{target.command('boot', name)}` starts it")
    return records.components[name]


def stack_variables(target: Target, records: Records) -> dict[str, str]:
    """The top-level environment, ports and outputs."""
    scope = _resolver(target, records).scope(context_of(target, records))
    return _ports(records) | scope.stack_variables(records.outputs())


def environment_of(target: Target, records: Records, record: ComponentRecord) -> Environment:
    """What its service would get if it started now."""
    inherited = records.inherited_by(record.declaration, record.outputs())
    environment = _resolver(target, records).for_service(
        record.declaration, record.context, inherited
    )
    if environment.error:
        raise RevlError(f"{record.name} has no environment: {environment.error}")
    return environment


def component_variables(
    target: Target, records: Records, record: ComponentRecord
) -> dict[str, str]:
    """All but those that only pass through from the caller."""
    environment = environment_of(target, records, record)
    names = (*environment.counted, *records.facts.ports, "REVL_STACK")
    return {name: environment.variables[name] for name in names if name in environment.variables}


def _ports(records: Records) -> dict[str, str]:
    return {name: str(port) for name, port in records.facts.ports.items()}


def _resolver(target: Target, records: Records) -> Resolver:
    return Resolver(target.location.id, records.facts.ports, account_variables)
