"""Changes that the screen asks for: which `down`s each would run, and the command that makes it."""

import os
import shlex
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from typing import Literal, NamedTuple

from revl.client.dry_run import dry_run
from revl.client.reports.text import listed
from revl.client.status import read_status
from revl.client.target import Target
from revl.core.errors import RevlError, check_names
from revl.decisions.actions import Action, downs_in
from revl.decisions.staleness import REMOVED, Stale
from revl.host.process.signals import SignalPipe
from revl.protocol import Boot, Request, Restart, Teardown

_REVL = (sys.executable, "-P", "-m", "revl")  # -P keeps the project's files off the import path


class Order(NamedTuple):
    verb: Literal[
        "boot", "teardown", "start", "stop", "restart", "reset", "snapshot save", "snapshot restore"
    ]
    names: Sequence[str] = ()
    options: Sequence[str] = ()


class CommandResult(NamedTuple):
    is_success: bool
    text: str


def title_of(orders: Sequence[Order]) -> str:
    return ", then ".join(f"{order.verb} {listed(order.names, 3)}".strip() for order in orders)


def orders_to_apply(stale: Sequence[Stale]) -> list[Order]:
    """For components that have one remedy."""
    names = [one.name for one in stale]
    return {
        "boot": [Order("boot")],
        "boot NAME": [Order("boot", names)],
        "restart": [Order("restart", names)],
        "teardown": [Order("teardown", names), Order("boot")],
    }[stale[0].remedy]


def orders_for_one(stale: Stale) -> list[Order]:
    """They leave the edits of other components for later. A removal takes a boot without names."""
    is_by_name = stale.remedy == "boot" and stale.cause != REMOVED
    return [Order("boot", [stale.name])] if is_by_name else orders_to_apply([stale])


def consequences(target: Target, orders: Sequence[Order]) -> list[Action]:
    """What to ask the user about first; nothing if there is no need. Raises RevlError."""
    actions = [action for order in orders for action in _undone_by(target, order)]
    return actions if downs_in(actions) or orders[0].verb == "teardown" else []


def _undone_by(target: Target, order: Order) -> list[Action]:
    if order.verb == "teardown":
        return dry_run(Teardown(order.names), target.location)
    status = read_status(target.location)
    if status.state == "orphaned" and order.verb != "boot":  # an adoption can run a `down`
        raise RevlError("the supervisor is gone; boot the stack or tear it down first")
    if order.verb in ("start", "stop"):
        return []
    if status.is_busy:  # so a dry run would be out of date before its turn came
        raise RevlError("a change is under way; try again when it has ended")
    if order.verb not in ("boot", "restart"):  # work on a server's data runs no `down`
        return []
    request: Request = Restart(order.names)
    if order.verb == "boot":
        manifest = target.manifest()
        check_names(order.names, manifest.components)
        request = Boot(
            target.pin(manifest, lambda _: None, is_dry=True), target.caller(), order.names
        )
    actions = dry_run(request, target.location)
    return [one for one in actions if one.action in ("down", "maybe", "left")]


class DetachedCommands:
    """Runs the ordinary commands, in a session of their own and with no pipe to the screen.

    A supervisor cancels a change whose client has gone, so the screen must not be that client.
    """

    def __init__(self, target: Target, orders: Sequence[Order], is_agreed: bool) -> None:
        line = " && ".join(
            shlex.join(command_for(target, order.verb, order.names, "--quiet", *order.options))
            for order in orders
        )
        self._output = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            line,
            shell=True,
            env=os.environ | {"REVL_YES": "1" if is_agreed else ""},
            stdin=subprocess.DEVNULL,
            stdout=self._output,
            stderr=self._output,
            start_new_session=True,
        )

    def wait(self) -> CommandResult:
        with self._output as output:
            code = self._process.wait()
            output.seek(0)
            return CommandResult(code == 0, output.read().decode(errors="replace").strip())


def command_for(target: Target, verb: str, names: Sequence[str], *options: str) -> list[str]:
    """It names the manifest, as a new search might find another stack."""
    flags = target.beside(target.location).flags
    return [*_REVL, *verb.split(), *options, *flags, "--", *names]


def attach(target: Target, name: str) -> None:
    # The keyboard's signals reach this process too, and are meant for the other.
    with SignalPipe(signal.SIGINT, signal.SIGQUIT):
        code = subprocess.run(command_for(target, "attach", [name])).returncode
        if code in (1, 2):  # the screen would cover its message
            with suppress(EOFError):
                input("Press Enter to go back to the screen.")
