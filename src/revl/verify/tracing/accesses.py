"""What each system call does to a file or a socket."""

import re
from collections.abc import Iterator
from enum import Enum, auto

from revl.verify.tracing.syscalls import FORKS, Syscall, absolute, unescape


class Access(Enum):
    READ = auto()  # it relies on the contents, or tried to
    LOOK = auto()  # it asks whether the path is there
    MISS = auto()  # it looked, and the path was not there
    ENTER = auto()
    WRITE = auto()
    APPEND = auto()
    CREATE = auto()  # a write that may have brought the file into being
    PLACE = auto()  # by a rename or a link, which brings all that is beneath it
    MKDIR = auto()
    ENSURE = auto()  # a mkdir of what was already there
    LOCK = auto()
    BIND = auto()
    CROWDED = auto()  # a bind to an address that was taken
    CONNECT = auto()


A = Access
_NEW = (A.WRITE, A.CREATE)
_PLACED = (*_NEW, A.PLACE)
# For each group of calls, what is done to each of their paths in turn.
_EFFECTS: dict[str, tuple[tuple[Access, ...], ...]] = {
    "stat lstat stat64 lstat64 newfstatat fstatat64 statx": ((A.LOOK,),),
    "access faccessat faccessat2 readlink readlinkat": ((A.LOOK,),),
    "execve execveat": ((A.READ,),),
    "chdir": ((A.ENTER,),),
    "creat mknod mknodat": (_NEW,),
    "unlink unlinkat rmdir truncate": ((A.WRITE,),),
    "chmod fchmodat chown lchown fchownat": ((A.READ, A.WRITE),),
    "rename renameat renameat2": ((A.READ, A.WRITE), _PLACED),
    "link linkat": ((A.READ,), _NEW),
    "symlink symlinkat": ((), _PLACED),
}
_BY_CALL = {name: effects for names, effects in _EFFECTS.items() for name in names.split()}
_OPENS, _MKDIRS = ("open", "openat", "openat2"), ("mkdir", "mkdirat")
_SOCKETS = ("bind", "connect")
_TRACED = (*_BY_CALL, *_OPENS, *_MKDIRS, *_SOCKETS, *FORKS, "flock", "fchdir")
# With "?", a call that this architecture lacks is no error.
FILTER_OPTIONS = (
    *("-e", "trace=" + ",".join(f"?{name}" for name in _TRACED)),
    *("-e", "verbose=" + ",".join(f"?{name}" for name in (*_SOCKETS, "clone3", "openat2"))),
)

_INTERNET = re.compile(r'sin6?_port=htons\((\d+)\).*?"([^"]*)"')
_UNIX = re.compile(r'sun_path=(@?)"([^"]*)"')
_THIS_HOST = re.compile(r"(::ffff:)?(127\..*|0\.0\.0\.0)|::1?")


def accesses_of(call: Syscall) -> Iterator[tuple[Access, str]]:
    """Each access has a resource: an absolute path, or words such as `port 5432`."""
    if call.name in _SOCKETS:
        yield from _socket_accesses(call)
    elif call.name == "flock":
        if path := call.descriptor():
            yield A.LOCK, path
    else:
        for path, effects in zip(call.paths(), _effects_of(call), strict=False):
            for resource in filter(None, dict.fromkeys((path, call.opened))):
                yield from ((access, resource) for access in _as_it_ended(effects, call.error))


def _effects_of(call: Syscall) -> tuple[tuple[Access, ...], ...]:
    if call.name in _OPENS:
        return (_effects_of_open(set(re.findall(r"\bO_\w+", call.arguments))),)
    if call.name in _MKDIRS:
        return ((A.ENSURE if call.error else A.MKDIR,),)
    return _BY_CALL.get(call.name, ())


def _effects_of_open(flags: set[str]) -> tuple[Access, ...]:
    if flags & {"O_DIRECTORY", "O_PATH", "O_TMPFILE"}:
        return (A.LOOK,)
    if not flags & {"O_WRONLY", "O_RDWR", "O_CREAT"}:
        return (A.READ,)
    is_afresh = bool(flags & {"O_TRUNC", "O_EXCL"})
    is_read = not is_afresh and ("O_RDWR" in flags or "O_CREAT" not in flags)
    effects = [A.READ] if is_read else []
    effects.append(A.APPEND if "O_APPEND" in flags and not is_afresh else A.WRITE)
    if "O_CREAT" in flags:
        effects.append(A.CREATE)
    return tuple(effects)


def _as_it_ended(effects: tuple[Access, ...], error: str) -> tuple[Access, ...]:
    if not error or not effects:
        return effects
    if error in ("ENOENT", "?"):  # in another order it would have gone through
        tried = tuple(access for access in effects if access not in (A.CREATE, A.PLACE))
        return (*tried, A.MISS) if error == "ENOENT" else tried
    return (A.ENSURE,) if A.ENSURE in effects else (A.LOOK,)


def _socket_accesses(call: Syscall) -> Iterator[tuple[Access, str]]:
    resource = ""
    if (internet := _INTERNET.search(call.arguments)) and internet[1] != "0":
        host = unescape(internet[2])
        resource = f"port {internet[1]}" + ("" if _THIS_HOST.fullmatch(host) else f" of {host}")
    elif unix := _UNIX.search(call.arguments):
        name = unescape(unix[2])
        resource = f"socket @{name}" if unix[1] else absolute(call.cwd, name)
    if not resource:
        return
    yield (A.BIND if call.name == "bind" else A.CONNECT), resource
    if call.error == "EADDRINUSE":
        yield A.CROWDED, resource
    elif call.error == "ENOENT":
        yield A.MISS, resource
    elif call.name == "bind" and resource.startswith("/") and not call.error:
        yield A.CREATE, resource
