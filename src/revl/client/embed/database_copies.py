"""Copies of a server's database, one for each test.

The kind's `copier` works through its input in order, while the tests run. So to make a copy ahead,
or to drop one behind, is only to write to its pipe.
"""

import os
import select
import signal
import subprocess
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from itertools import count

from revl.client.link.conversation import Interruptions
from revl.core.errors import RevlError
from revl.host.process.accounts import find_account
from revl.manifest.model import SERVER_PRELUDE, Manifest
from revl.manifest.templates import expand
from revl.servers.instances import check_throwaway
from revl.servers.variables import outputs_of, script_variables, with_its_packages
from revl.state.journal.records import ComponentRecord, Records

_SPARES = 2
_MILLISECONDS_BETWEEN_LOOKS = 200


class _CopierEnded(RevlError):
    """With its last words."""


def server_to_copy(manifest: Manifest, records: Records, name: str, option: str) -> ComponentRecord:
    """Without a name, the only one that is up. `option` says how to give one. Raises RevlError."""
    able = [k for k, one in manifest.components.items() if one.server and one.server.kind.copy]
    if name:
        manifest.check_names([name])
        if name not in able:
            others = f"; choose {' or '.join(able)}" if able else ""
            raise RevlError(f"{name} has no database that revl can copy{others}")
    elif not able:
        raise RevlError(
            'the manifest has no database that revl can copy; add a server with `use = "postgres"`'
        )
    meant, live = [name] if name else able, records.components
    up = [one for one in meant if one in live and live[one].instance]
    if not up:
        raise RevlError(f"{' or '.join(meant)} must be booted before its database can be copied")
    if len(up) > 1:
        raise RevlError(f"{' and '.join(up)} each have a database; choose one with {option}")
    record = live[up[0]]
    assert record.instance
    check_throwaway(record.name, record.instance)
    return record


class DatabaseCopies:
    def __init__(
        self, record: ComponentRecord, ports: Mapping[str, int], program: Interruptions
    ) -> None:
        assert record.declaration.server and record.instance
        self._server, self._instance = record.declaration.server, record.instance
        self._record = record
        self._ports = ports
        self._program = program
        self._names = (f"revl_copy_{number}" for number in count(1))
        self._copier: subprocess.Popen[bytes] | None = None
        self._unread = b""
        self._spares: deque[str] = deque()  # ordered, though perhaps not yet made
        self._unconfirmed: deque[str] = deque()  # to be copied or dropped, in order
        self._in_use: set[str] = set()

    def take(self) -> tuple[str, str]:
        """The name and the URL of a new copy. Raises RevlError or OSError."""
        try:
            name = self._take_spare()
        except _CopierEnded:  # a test may have restarted the server, or ended all its sessions
            name = self._take_spare()
        self._in_use.add(name)
        instance = self._instance._replace(identity={**self._instance.identity, "database": name})
        outputs = outputs_of(self._server, instance, self._ports)
        return name, outputs[f"REVL_{self._server.prefix}_URL"]

    def drop(self, name: str) -> None:
        self._in_use.discard(name)
        self._write(self._server.kind.drop, name)

    def remake_those_in_use(self) -> None:
        """So that their URLs hold through a reset, as the server's own does."""
        for name in self._in_use:
            self._write(self._server.kind.copy, name)
            self._await(name)

    def end_copier(self) -> None:
        if copier := self._copier:
            self._copier, self._unread = None, b""
            with suppress(OSError):
                os.killpg(copier.pid, signal.SIGKILL)
            with copier:  # closes its pipes, and waits for it
                pass

    def _take_spare(self) -> str:
        if not self._copier:
            self._start_copier()
        while len(self._spares) <= _SPARES:
            self._write(self._server.kind.copy, name := next(self._names))
            self._spares.append(name)
        self._await(self._spares[0])
        return self._spares.popleft()

    def _write(self, template: str, name: str) -> None:
        copier = self._copier or self._start_copier()
        assert copier.stdin
        self._unconfirmed.append(name)
        with suppress(BrokenPipeError):  # the next read finds out why
            copier.stdin.write(expand(template, {"name": name}.get).encode() + b"\n")

    def _start_copier(self) -> "subprocess.Popen[bytes]":
        server, instance = self._server, self._instance
        account = find_account(instance.owner)
        self._copier = subprocess.Popen(
            ["/bin/sh", "-c", SERVER_PRELUDE + server.kind.copier],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd=instance.data,
            env={
                **with_its_packages(instance, self._record.context.caller.variables),
                **script_variables(server, instance, self._ports),
            },
            process_group=0,
            **account.popen_options if account else {},
        )
        unfinished, self._unconfirmed = set(self._unconfirmed) - self._in_use, deque()
        self._spares.clear()
        for name in unfinished:  # by an earlier copier
            self.drop(name)
        return self._copier

    def _await(self, name: str) -> None:
        """Reads up to the line that says that this copy is made."""
        assert self._copier and self._copier.stdout
        output, line = self._copier.stdout, f"{name}\n".encode()
        poller = select.poll()
        poller.register(output, select.POLLIN)
        while b"\n" + line not in b"\n" + self._unread:
            if not poller.poll(_MILLISECONDS_BETWEEN_LOOKS):
                if self._program.take():
                    raise RevlError("the stack is closed")
            elif data := output.read(1 << 16):
                self._unread += data
            else:
                said = self._unread.decode(errors="replace").strip()
                self.end_copier()
                raise _CopierEnded(f"the database of {self._record.name} was not copied\n{said}")
        self._unread = (b"\n" + self._unread).partition(b"\n" + line)[2]
        while self._unconfirmed.popleft() != name:
            pass
