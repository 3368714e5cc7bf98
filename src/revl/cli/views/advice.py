"""Lines that say how to start what is stopped, and how to apply what is stale."""

from collections.abc import Sequence

from revl.cli.views.text import listed
from revl.client.target import Target
from revl.decisions.staleness import Stale

_COST_OF_A_REDO = (
    "A restart or teardown of these also takes down what needs them, and runs each `down`, "
    "which may delete data."
)


def stopped_lines(names: Sequence[str], target: Target) -> list[str]:
    return [f"{name} is stopped; `{target.command('start', name)}` starts it." for name in names]


def stale_lines(stale: Sequence[Stale], target: Target) -> list[str]:
    """Those with one cause and one remedy share a line."""
    groups: dict[tuple[str, str], list[str]] = {}
    for one in stale:
        groups.setdefault((one.cause, one.remedy), []).append(one.name)
    lines = []
    for (cause, remedy), names in groups.items():
        command = target.command(remedy.split()[0], *names if remedy != "boot" else ())
        command += f" && {target.command('boot')}" if remedy == "teardown" else ""
        lines.append(f"Stale: {listed(names)} ({cause}). Run `{command}` to apply the change.")
    if any(not one.remedy.startswith("boot") for one in stale):
        lines.append(_COST_OF_A_REDO)
    return lines
