"""The variables of a live stack or of one of its components, for `revl env` and `revl exec`."""

from revl.client.addresses import why_misdirected, with_env_file
from revl.client.target import Target
from revl.core.errors import RevlError, UsageError, check_names
from revl.host.process.accounts import account_variables
from revl.manifest.model import Component, Off, Variables
from revl.manifest.variables.environment import Context, Environment, Resolver
from revl.state.journal.records import ComponentRecord, Records


def record_of(target: Target, records: Records, name: str) -> ComponentRecord:
    if not records.components:
        raise target.down_error()
    if off := _off_service(target, records, name):
        raise UsageError(off.refusal(name))
    check_names([name], [*records.components, *records.facts.declared])
    if name not in records.components:
        raise RevlError(f"{name} is not up; `{target.command('boot', name)}` starts it")
    return records.components[name]


def record_or_service(target: Target, records: Records, name: str) -> ComponentRecord:
    """A Compose service that is off has variables too, and sees all that is up."""
    off, context = _off_service(target, records, name), records.facts.context
    if off and context and not off.cure:
        return ComponentRecord(0, Component(name, tuple(records.components), env=off.env), context)
    return record_of(target, records, name)


def _off_service(target: Target, records: Records, name: str) -> Off | None:
    context = records.facts.context
    if context and context.settings.compose_files and records.components:
        return None if name in records.components else target.manifest(is_dry=True).off.get(name)
    return None


def _with_env_file(context: Context, records: Records, file: str | None) -> Context:
    """Raises RevlError if one must be chosen."""
    settings = with_env_file(context.settings, context.caller.variables, records.facts.ports, file)
    return context._replace(settings=settings)


def check_addresses(records: Records, context: Context, variables: Variables) -> None:
    settings, ports = context.settings, records.facts.ports
    if cause := why_misdirected(settings, ports, records.outputs(), variables):
        raise RevlError(cause)


def stack_variables(
    target: Target, records: Records, env_file: str | None = None
) -> dict[str, str]:
    """The top-level environment, ports and outputs."""
    if not (records.components and records.facts.context):
        boot = target.command("boot")
        raise RevlError(f"the stack is down, so it has no variables; run `{boot}`")
    context = _with_env_file(records.facts.context, records, env_file)
    ports = {name: str(port) for name, port in records.facts.ports.items()}
    return ports | _resolver(target, records).scope(context).stack_variables(records.outputs())


def environment_of(
    target: Target, records: Records, record: ComponentRecord, env_file: str | None
) -> Environment:
    """What its service would get if it started now."""
    inherited = records.inherited_by(record.declaration, record.outputs())
    environment = _resolver(target, records).for_service(
        record.declaration, _with_env_file(record.context, records, env_file), inherited
    )
    if environment.error:
        raise RevlError(f"{record.name} has no environment: {environment.error}")
    return environment


def component_variables(
    target: Target, records: Records, record: ComponentRecord, env_file: str | None
) -> dict[str, str]:
    """All but those that only pass through from the caller."""
    environment = environment_of(target, records, record, env_file)
    names = (*environment.counted, *records.facts.ports, "REVL_STACK", "REVL_HOST")
    return {name: environment.variables[name] for name in names if name in environment.variables}


def pages_of(target: Target, records: Records) -> dict[str, str]:
    return records.pages(_resolver(target, records))


def _resolver(target: Target, records: Records) -> Resolver:
    return Resolver(target.location.id, records.facts.ports, account_variables)
