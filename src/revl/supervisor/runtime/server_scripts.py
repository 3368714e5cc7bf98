"""Runs the scripts of a server's kind, as its owner and in the folder of its data."""

from revl.core.engine import GaveUp
from revl.core.engine.flags import Flag, first
from revl.host.files.folder_swap import settle
from revl.host.process.accounts import find_account
from revl.host.process.spawner import Launch
from revl.manifest.model import SERVER_PRELUDE
from revl.servers.folders import hand_over, make_ready, remove_stale_lock
from revl.servers.variables import script_variables, with_its_packages
from revl.state.journal.records import Instance
from revl.supervisor.runtime.change import Failed
from revl.supervisor.runtime.component import LiveComponent, launch_of


def launch_for_server(component: LiveComponent, launch: Launch) -> Launch:
    """Also after a crash, so all that a start needs is done here. Raises RevlError or OSError."""
    server, instance = component.declaration.server, component.record.instance
    assert server and instance
    settle(instance.data)
    remove_stale_lock(server.kind, instance)
    hand_over(instance)
    return _launch(component, instance, launch)


def _launch(component: LiveComponent, instance: Instance, launch: Launch) -> Launch:
    server, ports = component.declaration.server, component.stack.records.facts.ports
    assert server
    make_ready(server, instance, ports)
    variables = with_its_packages(instance, launch.variables)
    variables = {**variables, **script_variables(server, instance, ports), "PWD": instance.data}
    account = find_account(instance.owner)
    return launch._replace(cwd=instance.data, account=account, variables=variables)


def script_mark(component: LiveComponent) -> int:
    """That of its first step, which runs no command of its own."""
    return component.mark(component.record.steps[0].serial)


async def run_script(
    component: LiveComponent,
    key: str,
    instance: Instance,
    give_up: Flag,
    timeout: float | None = None,
) -> None:
    """`key` is the script's in the kind's file. Raises Failed, GaveUp, RevlError or OSError."""
    assert component.declaration.server
    script = SERVER_PRELUDE + getattr(component.declaration.server.kind, key)
    launch = _launch(component, instance, launch_of(component.environment()))
    mark = script_mark(component)
    child = component.machine.spawn_helper(script, launch, mark, component.log.write)
    await first(child.exited, give_up, timeout=timeout)
    if child.status is None:
        await component.end((mark,), Flag(is_set=True), child.pid)
        raise GaveUp
    child.drain()
    component.log.end_line()
    if child.status:
        raise Failed(component.name, f"its `{key}` script {child.ending}", child.last_lines())
