"""Which stack a command means, and where its state lives."""

import hashlib
import json
import os
from contextlib import suppress
from functools import cache
from pathlib import PurePath
from typing import NamedTuple

from revl.errors import RevlError, UsageError

MANIFEST = "revl.toml"


class NoManifest(UsageError):
    pass


@cache
def _stack_id(manifest: str, name: str) -> str:
    return hashlib.sha256(os.fsencode(f"{manifest}\0{name}")).hexdigest()[:12]


class Location(NamedTuple):
    manifest: str  # its real path
    name: str
    state_root: str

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
    def timings(self) -> str:
        return f"{self.folder}/timings.json"

    @property
    def is_recorded(self) -> bool:
        return os.path.exists(f"{self.folder}/stack.json")

    def record(self) -> None:
        """Make its private folder."""
        try:
            os.makedirs(self.state_root, 0o700, exist_ok=True)
            for folder in (self.folder, self.logs, self.scratch):
                os.makedirs(folder, 0o700, exist_ok=True)
                self.check_owner()
            os.chmod(self.folder, 0o700)
            if not self.is_recorded:
                draft = f"{self.scratch}/stack.{os.getpid()}"
                with open(os.open(draft, os.O_WRONLY | os.O_CREAT, 0o600), "w") as stream:
                    json.dump({"manifest": self.manifest, "name": self.name}, stream)
                os.replace(draft, f"{self.folder}/stack.json")
        except OSError as error:
            raise RevlError(
                f"the state folder {self.state_root} cannot be written ({error.strerror}), so "
                "nothing was run; choose another with --state-dir or REVL_STATE_DIR"
            ) from None

    def check_owner(self) -> None:
        """A journal holds commands, so running another user's would hand them this account."""
        with suppress(FileNotFoundError, NotADirectoryError):
            if os.lstat(self.folder).st_uid != os.geteuid():
                raise RevlError(
                    f"the stack's state in {self.folder} belongs to another user; "
                    "run revl as that user, or choose another folder with --state-dir"
                )


def state_root(given: str | None) -> str:
    if given:
        return os.path.abspath(given)
    import platformdirs

    return platformdirs.user_state_dir("revl")


def recorded_stacks(root: str) -> list[Location]:
    """This user's stacks, up or not."""
    stacks = []
    for folder in os.listdir(root) if os.path.isdir(root) else ():
        path = f"{root}/{folder}/stack.json"
        with suppress(OSError, ValueError, LookupError, TypeError), open(path) as stream:
            record = json.load(stream)
            if not hasattr(os, "geteuid") or os.stat(path).st_uid == os.geteuid():
                stacks.append(Location(record["manifest"], record["name"], root))
    return sorted(stacks)


def locate(file: str | None, name: str, root: str) -> Location:
    if file is None:
        return _search_upward(name, root)
    path = os.path.realpath(file)
    inside = Location(os.path.realpath(os.path.join(path, MANIFEST)), name, root)
    location = inside if os.path.isdir(path) or inside.is_recorded else Location(path, name, root)
    if not os.path.exists(location.manifest) and not location.is_recorded:
        missing = os.path.join(file, MANIFEST) if os.path.isdir(path) else file
        raise UsageError(f"{missing} does not exist, and no stack was booted from it")
    return location


def working_folder() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:  # it was deleted, and its stack may still be up
        return os.environ.get("PWD", "/")


def _search_upward(name: str, root: str) -> Location:
    start = PurePath(working_folder())
    recorded = None
    for folder in (start, *start.parents):
        path = str(folder / MANIFEST)
        if os.path.isfile(path):
            _check_manifest_owner(path)
            return Location(os.path.realpath(path), name, root)
        # A stack whose manifest was deleted must not give way to the one in a parent folder.
        if recorded is None:
            recorded = {stack.manifest for stack in recorded_stacks(root)}
        if path in recorded:
            return Location(path, name, root)
    raise NoManifest(
        f"there is no {MANIFEST} in {start} or above it; write one with `revl init`, "
        "or give its path with -f"
    )


def _check_manifest_owner(path: str) -> None:
    owners = {os.lstat(path).st_uid, os.stat(path).st_uid}
    if hasattr(os, "geteuid") and not owners <= {0, os.geteuid()}:
        raise UsageError(f"{path} belongs to another user; if you trust it, name it with -f")
