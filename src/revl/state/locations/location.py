"""Where a stack's state is kept, and which files a link or -f has led to."""

import json
import os
import shlex
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from revl.core.errors import RevlError
from revl.host.files.own_folders import mark_as_own
from revl.host.files.small_files import hashed_name, write_json
from revl.manifest.syntax.sources import MANIFEST as MANIFEST
from revl.manifest.syntax.sources import find_in


@cache
def _stack_id(manifest: str, name: str) -> str:
    return hashed_name(f"{manifest}\0{name}", 12)


class Location(NamedTuple):
    manifest: str  # its real path
    name: str
    state_root: str
    link: str = ""  # the path by which the manifest was reached, if that is another
    choice: str = ""  # the Compose file, or the folder of one, that -f names

    @property
    def compose_files(self) -> list[str]:
        """Those that stand in for its manifest, if that does not exist."""
        folder = os.path.dirname(self.manifest)
        if os.path.exists(self.manifest) or os.path.basename(self.manifest) != MANIFEST:
            return []
        choice = (
            self.choice
            or earlier_choice(self.state_root, self.manifest, self.name)
            or earlier_choice(self.state_root, self.manifest)
            or folder
        )
        return find_in(choice) if os.path.isdir(choice) else [choice]

    @property
    def source(self) -> str:
        """The file that declares its components."""
        return (*self.compose_files, self.manifest)[0]

    @property
    def id(self) -> str:
        return _stack_id(self.manifest, self.name)

    @property
    def folder(self) -> str:
        return f"{self.state_root}/{self.id}"

    @property
    def journal(self) -> str:
        return f"{self.folder}/journal.db"

    @property
    def lock(self) -> str:
        return f"{self.folder}/lock"

    @property
    def socket(self) -> str:
        return f"{self.folder}/socket"

    @property
    def logs(self) -> str:
        return f"{self.folder}/logs"

    @property
    def scratch(self) -> str:
        """Pipes and output files, which mean nothing once the stack is down."""
        return f"{self.folder}/scratch"

    @property
    def machine(self) -> str:
        """Names the machine on which the stack is up."""
        return f"{self.folder}/machine.json"

    @property
    def timings(self) -> str:
        return f"{self.folder}/timings.json"

    @property
    def progress(self) -> str:
        """How the last change went, for viewers of a stack that has no supervisor."""
        return f"{self.folder}/progress.json"

    @property
    def is_recorded(self) -> bool:
        return os.path.exists(f"{self.folder}/stack.json")

    def command(self, *words: str) -> str:
        """For advice. Whoever reads it has just found this stack by its manifest."""
        return shlex.join(("revl", *words, *(("--name", self.name) if self.name else ())))

    def make_folder(self, *inner: str) -> None:
        """A private one, which says whose it is. Raises OSError or RevlError."""
        for folder in (self.state_root, self.folder, *inner):
            os.makedirs(folder, 0o700, exist_ok=True)
            self.check_owner()
        mark_as_own(self.folder)
        if not self.is_recorded:
            write_json(f"{self.folder}/stack.json", {"manifest": self.manifest, "name": self.name})

    def record(self) -> None:
        try:
            self.make_folder(self.logs, self.scratch)
            os.chmod(self.folder, 0o700)
            if self.link:
                remember_target(self.state_root, self.link, self.manifest)
        except OSError as error:
            raise RevlError(
                f"the state folder {self.state_root} cannot be written ({error.strerror}), so "
                "nothing was run; choose another with --state-dir or REVL_STATE_DIR"
            ) from None

    def unusable(self, error: OSError) -> RevlError:
        """For a stack that is recorded already, so another state folder is no way out."""
        return RevlError(
            f"the state folder {self.folder} cannot be written ({error.strerror}), so "
            "nothing was changed; make it and its files writable, and try again"
        )

    def check_owner(self) -> None:
        """A journal holds commands, so running another user's would hand them this account."""
        with suppress(FileNotFoundError, NotADirectoryError):
            if os.lstat(self.folder).st_uid != os.geteuid():
                raise RevlError(
                    f"the stack's state in {self.folder} belongs to another user; "
                    "run revl as that user, or choose another folder with --state-dir"
                )


def _path(root: str, link: str) -> str:
    return f"{root}/links/{hashed_name(link, 24)}"


def earlier_targets(root: str, link: str) -> list[str]:
    """The latest first."""
    with suppress(OSError, ValueError), open(_path(root, link)) as stream:
        return [str(target) for target in json.load(stream)]
    return []


def earlier_choice(root: str, path: str, name: str = "") -> str:
    """The last `choice` that was booted for this manifest, or in this folder."""
    return next(iter(earlier_targets(root, f"-f {path}\0{name}")), "")


def remember_choice(location: Location, path: str) -> None:
    remember_target(location.state_root, f"-f {path}\0{location.name}", location.choice)


def remember_target(root: str, link: str, manifest: str) -> None:
    known = earlier_targets(root, link)
    if known[:1] != [manifest]:
        os.makedirs(f"{root}/links", 0o700, exist_ok=True)
        mark_as_own(f"{root}/links")
        write_json(_path(root, link), [manifest, *(one for one in known if one != manifest)])
