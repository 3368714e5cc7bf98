"""A stack under the holder's lease, and what each of a Python program's orders does to it."""

import socket
from contextlib import suppress
from typing import TYPE_CHECKING

from revl.client.embed.isolation import (
    addresses_in,
    as_private,
    remove_state_if_down,
    status_of,
    without_addresses,
)
from revl.client.link.conversation import Conversation, Interruptions, Observer
from revl.client.link.lease import Lease, scope_for_command
from revl.client.reports.failure_text import FailureText
from revl.client.target import Target, approved_in_advance
from revl.core.errors import RevlError
from revl.host.net.sockets import socket_address
from revl.manifest.variables.exports import with_note
from revl.protocol import Boot, Message, Reset, Restart, Result, Start, Stop
from revl.state.journal.records import Owner

if TYPE_CHECKING:
    from revl.client.embed.database_copies import DatabaseCopies

_PATIENCE_FOR_LOGS = 2.0


def _control(verb: str, names: list[str]) -> Stop | Start | Restart:
    if verb == "stop":
        return Stop(names)
    return (Start if verb == "start" else Restart)(names, approved_in_advance())


def _left_stale(result: Result) -> list[str]:
    return [
        f"the reset did not run the steps of {one.name} again, so what they wrote is gone. "
        "Move them to the server's `setup`, or mark them `idempotent`"
        for one in result.stale
        if one.cause.startswith("the data of ")
    ]


class HeldStack:
    def __init__(self, target: Target, program: Interruptions, options: Message) -> None:
        """Raises RevlError for a bad manifest, before anything is written."""
        self._target = target
        self._program = program
        self._is_private = not options["shared"]
        self._lease: Lease | None = None
        self._was_controlled = False
        self._spared: list[str] = []
        manifest, caller = target.pin(target.manifest(), lambda _: None), target.caller()
        self._addresses = addresses_in(manifest)
        if self._is_private:
            caller = without_addresses(caller, manifest, options["given"])
            manifest = as_private(manifest, keeps_originals=True)
        self._boot = Boot(
            manifest, caller, (), Owner.RUN, timeout=options["timeout"], fresh=options["fresh"]
        )
        self._booted = Result()
        self._copies: dict[str, DatabaseCopies] = {}
        self._chosen: dict[str, str] = {}  # the server that a `clone` means, by the name it gave

    def obey(self, order: Message) -> Message:
        try:
            if order["do"] == "flush":
                self._flush_logs()
                return {}
            if order["do"] == "clone":
                return self._clone(order["server"], order["option"])
            if order["do"] == "drop":
                self._copies[order["server"]].drop(order["database"])
                return {}
            self._was_controlled = self._lease is not None
            if order["do"] == "boot":
                result = self._bring_up(order["names"])
            elif order["do"] == "reset":
                result = self._reset(order["names"])
            else:
                if order["do"] == "stop":  # or a spare copy on a stopped server would be handed out
                    for name in self._copies.keys() & order["names"]:
                        self._copies[name].end_copier()
                result = self._converse().ask(_control(order["do"], order["names"]))
            self._spared += result.spared
        except (RevlError, OSError) as error:
            return {"error": str(error)}
        self._booted.ports |= result.ports
        if result.is_success and order["do"] != "stop":
            self._booted.outputs = result.outputs
        try:
            if not result.is_success:
                return self._trouble(result)
            notices = _left_stale(result) if order["do"] == "reset" else []
            return self._description() | {"notices": notices}
        except RevlError as error:
            return {"error": str(error)}

    def close(self) -> Message:
        result = Result()
        for copies in self._copies.values():
            copies.end_copier()
        try:
            if self._lease:
                result = self._release(self._lease)
            if self._is_private:
                is_clean = self._lease is not None and result.is_success
                remove_state_if_down(self._target.location, is_clean)
        except (RevlError, OSError) as error:
            result.error = str(error)
        self._lease = None
        notices = {"notices": [*self._spared, *result.spared]}
        return notices if result.is_success else notices | self._trouble(result)

    def _bring_up(self, names: list[str]) -> Result:
        self._boot.manifest.check_names(names)
        lease = Lease(self._converse())
        result = lease.take(self._boot._replace(names=names))
        if self._lease is None:
            self._lease = lease if result.is_success else None
        elif result.is_success:
            lease.release()  # the first lease keeps up what this one brought up
        return result

    def _reset(self, names: list[str]) -> Result:
        manifest, live = self._boot.manifest, status_of(self._target.location).records.components
        manifest.check_names(names)
        servers = [name for name, one in manifest.components.items() if one.server]
        names = names or [name for name in servers if name in live]
        if not names:
            raise RevlError("no built-in server is up, so there is no data to reset")
        for name in self._copies.keys() & names:
            self._copies[name].end_copier()
        result = self._converse().ask(Reset(manifest, self._boot.caller, names, is_for_tests=True))
        for name in self._copies.keys() & result.servers:
            if result.is_success and not live[name].is_stopped:
                self._copies[name].remake_those_in_use()
        return result

    def _clone(self, name: str, option: str) -> Message:
        """A shared stack only says which server is meant, as it has kept no original."""
        if name not in self._chosen:
            from revl.client.embed.database_copies import DatabaseCopies, server_to_copy

            records = status_of(self._target.location).records
            record = server_to_copy(self._boot.manifest, records, name, option)
            if not self._is_private:
                return {"server": record.name}
            copies = DatabaseCopies(record, records.facts.ports, self._program)
            self._copies.setdefault(record.name, copies)
            self._chosen[name] = record.name
        server = self._chosen[name]
        database, url = self._copies[server].take()
        return {"server": server, "database": database, "url": url}

    def _release(self, lease: Lease) -> Result:
        """A service that failed and has been started again, or stopped, is no error."""
        mended: set[str] = set()
        if self._was_controlled:
            status = status_of(self._target.location)
            states = status.states_of(status.records.components)
            mended = {name for name, state in states.items() if state in ("up", "stopped")}
        result = lease.release(takes_all=self._is_private)
        latest = {one.name: one for one in result.failures if one.name not in mended}
        result.failures = list(latest.values())
        return result

    def _flush_logs(self) -> None:
        """The supervisor hangs up on a silent client, after it has read the output before that."""
        path = self._target.location.socket
        with suppress(OSError), socket.socket(socket.AF_UNIX) as channel:
            channel.settimeout(_PATIENCE_FOR_LOGS)
            with socket_address(path) as address:
                channel.connect(address)
            channel.shutdown(socket.SHUT_WR)
            channel.recv(1)

    def _converse(self) -> Conversation:
        return Conversation(self._target, Observer(), self._program)

    def _description(self) -> Message:
        scope, variables = scope_for_command(self._boot, self._booted, self._target)
        outputs = self._booted.outputs
        return {
            "location": self._target.location,
            "components": {k: one.replicas for k, one in self._boot.manifest.components.items()},
            "env": scope.stack_variables(outputs),
            "environ": with_note(variables, self._boot.caller.variables, keeps_earlier=True),
            "addresses": sorted(self._addresses),
        }

    def _trouble(self, result: Result) -> Message:
        keeps_logs = not self._is_private or bool(result.left)
        lines = FailureText(self._target, keeps_logs=keeps_logs, label="").lines(result)
        return {"error": "\n".join(lines), "failures": result.failures}
