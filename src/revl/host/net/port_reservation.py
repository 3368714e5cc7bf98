"""Keeps a stack's ports from other stacks while it is up, with or without a supervisor.

Each stack lists its ports in a file of its own folder. Stacks with another state folder find
that file by a link in one folder for each user. No lock is needed: each writes before it reads,
so of two that choose the same port at once, at least one sees the other.

A second file has the stack's usual ports, which it first got. It stays while the stack is down.
"""

import json
import os
import stat
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress

from revl.core.errors import RevlError
from revl.host.files.small_files import write_json, write_whole

_FILE = "ports"
_USUAL = "usual-ports.json"
_MOST_ROUNDS = 300


class PortReservation:
    def __init__(self, stack_folder: str) -> None:
        self._state_root = os.path.dirname(stack_folder)
        self._folder = stack_folder
        self._path = f"{stack_folder}/{_FILE}"

    def usual(self) -> dict[str, int]:
        return _usual_in(self._folder)

    def remember(self, ports: Mapping[str, int]) -> None:
        with suppress(OSError):
            write_json(f"{self._folder}/{_USUAL}", ports)

    def usual_of_all(self) -> set[int]:
        """Those of every stack in the state folder, up or down."""
        with suppress(OSError):
            folders = (f"{self._state_root}/{name}" for name in os.listdir(self._state_root))
            return {port for folder in folders for port in _usual_in(folder).values()}
        return set()

    def secure(
        self,
        ports: dict[str, int],
        in_use: Collection[int],
        fill: Callable[[Mapping[str, int]], dict[str, int]],
    ) -> dict[str, int]:
        """Reserve these. `fill` replaces any that another stack has, unless it is in use."""
        for _ in range(_MOST_ROUNDS):
            self.hold({*ports.values(), *in_use})
            new = set(ports.values()).difference(in_use)
            if not (shared := new and new & self._of_others()):
                return ports
            ports = fill({name: port for name, port in ports.items() if port not in shared})
        self.hold(in_use)
        raise RevlError("other stacks have all the free ports; tear some of them down")

    def hold(self, ports: Collection[int]) -> None:
        """Reserve these ports and no others. A full disk is left for the journal to report."""
        held = _read(self._path)
        with suppress(OSError):
            if ports and held != set(ports):
                write_whole(self._path, " ".join(map(str, ports)).encode())
            elif held and not ports:
                os.unlink(self._path)
            if held or ports:
                is_linked = self._path in _linked_files()
                # A link from before the file was made may be about to be removed as dangling.
                if ports and not (held and is_linked):
                    os.symlink(self._path, f"{_links_folder()}/{os.urandom(8).hex()}")

    def _of_others(self) -> set[int]:
        paths = set()
        with suppress(OSError):
            paths |= {f"{self._state_root}/{name}/{_FILE}" for name in os.listdir(self._state_root)}
        with suppress(OSError):
            paths |= _linked_files()
        own = os.path.realpath(self._path)
        found = ((path, _read(path)) for path in paths)
        others = (ports for path, ports in found if ports and os.path.realpath(path) != own)
        return set().union(*others)


def _read(path: str) -> set[int]:
    with suppress(OSError, ValueError), open(path) as stream:
        return set(map(int, stream.read().split()))
    return set()


def _usual_in(folder: str) -> dict[str, int]:
    with suppress(OSError, ValueError, AttributeError), open(f"{folder}/{_USUAL}") as stream:
        return {k: port for k, port in json.load(stream).items() if port in range(1, 65536)}
    return {}


def _links_folder() -> str:
    """The same whatever the environment says. Raises OSError if it is not this user's own."""
    folder = f"/var/tmp/revl-ports-{os.geteuid()}"
    with suppress(FileExistsError):
        os.mkdir(folder, 0o700)
    found = os.lstat(folder)
    if found.st_uid != os.geteuid() or not stat.S_ISDIR(found.st_mode):
        raise PermissionError(folder)
    return folder


def _linked_files() -> set[str]:
    """Also removes the links of stacks that are down or deleted."""
    folder, paths = _links_folder(), set()
    for link in (f"{folder}/{name}" for name in os.listdir(folder)):
        with suppress(OSError):
            if os.path.exists(link):
                paths.add(os.readlink(link))
            else:
                os.unlink(link)
    return paths
