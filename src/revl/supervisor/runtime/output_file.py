"""The file in which a step hands over its outputs."""

import hashlib
import os
import re
import stat
from contextlib import suppress

from revl.core.errors import RevlError
from revl.host.process.accounts import Account
from revl.manifest.model import Step
from revl.manifest.syntax.values import IDENTIFIER
from revl.manifest.templates import MOST_BYTES, size_of
from revl.supervisor.runtime.component import LiveComponent

_LONGEST_FILE = 1024 * 1024


class OutputFile:
    """Its path follows from the journal, so a recovery can still read what a step wrote."""

    def __init__(self, component: LiveComponent, step: Step, serial: int) -> None:
        self._journal = component.journal
        self._names = step.outputs
        self._has_user = bool(component.declaration.user)
        self._exists = False
        mark = component.mark(serial)
        self.path = f"{component.stack.location.scratch}/outputs.{mark}"
        if self._has_user:  # who cannot enter the private state folder
            salted = f"{self._journal.records.facts.salt}{mark}".encode()
            self.path = f"/tmp/revl-outputs.{hashlib.sha256(salted).hexdigest()[:24]}"

    def prepare(self, account: Account | None) -> None:
        if self._names or self._has_user:
            self._exists = True
            self.remove()
            try:
                fd = os.open(self.path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
                if account:
                    os.fchown(fd, account.uid, account.gid)
                os.close(fd)
            except OSError as error:
                raise RevlError(f"{self.path} cannot be made: {error.strerror}") from None

    def read(self, is_cut_off: bool) -> tuple[dict[str, str], str | None]:
        """Its values, and what is wrong with them."""
        text = self._text()
        # The last line of a step that was cut off may be half a path.
        lines = text.split("\n")[: -1 if is_cut_off or size_of(text) > _LONGEST_FILE else None]
        problem = None
        given = {}
        for line in filter(str.strip, lines):
            name, equals, value = line.removesuffix("\r").partition("=")
            if not (equals and re.fullmatch(IDENTIFIER, name)):
                problem = "`up` wrote a line to $REVL_OUTPUT that is not NAME=value"
            elif name not in self._names:
                problem = f"`up` gave the output {name}, which is not listed in `outputs`"
            elif "\0" in value or size_of(line) >= MOST_BYTES:
                problem = f"the output {name} is too long for a variable, or holds a NUL"
            else:
                given[name] = value
        for name in self._names:
            if not given.get(name) and not problem:
                wrong = "an empty" if name in given else "no"
                problem = f'`up` gave {wrong} {name}; it must append {name}=value to "$REVL_OUTPUT"'
        return {name: value for name, value in given.items() if value}, problem

    def discard(self) -> None:
        """Only once the journal has its values, or a kill here would lose them."""
        if self._exists and self._journal.try_commit():
            self.remove()

    def remove(self) -> None:
        with suppress(OSError):
            os.unlink(self.path)

    def _text(self) -> str:
        if not os.access(self.path, os.F_OK, follow_symlinks=False):  # cheaper than an exception
            return ""
        try:
            fd = os.open(self.path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        except OSError:
            return ""
        self._exists = True
        try:
            is_file = stat.S_ISREG(os.fstat(fd).st_mode)
            return os.fsdecode(os.read(fd, _LONGEST_FILE + 1)) if is_file else ""
        finally:
            os.close(fd)
