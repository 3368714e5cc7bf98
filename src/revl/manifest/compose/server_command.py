"""Finds a server's arguments in a service's `entrypoint` and `command`. Nothing is run."""

import posixpath
import re
import shlex
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from revl.manifest.compose.container import CannotRun, Container

_SHELLS = ("sh", "bash", "ash", "dash")
_PASSED_OVER = ("exec", "docker-entrypoint.sh")
_WITHOUT_EFFECT = ("set", "echo", "chown", "chmod")
_VARIABLE = r"""\\.|\$(\w+)|\$\{(\w+)(?::?([-?])([^${}]*))?\}|[$`]"""
_QUOTED = r"""(?:'[^']*'|"(?:\\.|[^"\\])*")"""


class ServerCommand(NamedTuple):
    arguments: list[str]
    folders: list[str]  # that a `mkdir` makes first


def read_command(container: Container, programs: Collection[str]) -> ServerCommand:
    """`programs` are the words that start the server. Raises CannotRun."""
    service = container.service
    for key in ("entrypoint", "command"):
        container.check_set(key)
    words = service.words
    is_shell = len(words) == 3 and posixpath.basename(words[0]) in _SHELLS
    if not (is_shell and re.fullmatch("-[a-z]*c[a-z]*", words[1])):
        return ServerCommand(_arguments(words, programs), [])
    arguments, folders = None, []
    for command in _commands_in(words[2], container):
        if arguments is not None:
            raise CannotRun(f"its command also runs `{command[0]}`, which is for a container")
        if command[0] == "mkdir":
            folders += [word for word in command[1:] if not word.startswith("-")]
        elif command[0] not in _WITHOUT_EFFECT:
            arguments = _arguments(command, programs)
    if arguments is None:
        raise CannotRun("its command does not start the server")
    return ServerCommand(arguments, folders)


def _arguments(words: Sequence[str], programs: Collection[str]) -> list[str]:
    rest = list(words)
    while rest and posixpath.basename(rest[0]) in _PASSED_OVER:
        del rest[0]
    if rest and not (posixpath.basename(rest[0]) in programs or re.match(r"-|.*\.conf$", rest[0])):
        raise CannotRun(f"its command runs `{rest[0]}`, and not the server")
    while rest and posixpath.basename(rest[0]) in programs:
        del rest[0]
    return rest


def _commands_in(script: str, container: Container) -> Iterator[list[str]]:
    """Only plain commands in a row, as anything more could not be read without running it."""
    unreadable = CannotRun("its command is a shell script, which is for a container")

    def value_of(found: re.Match[str]) -> str:
        if not (name := found[1] or found[2]):
            raise unreadable
        value = container.variable(name) or (found[4] if found[3] == "-" else None)
        if value is None:
            raise CannotRun(f"its command needs {name}; set that in its environment")
        return value

    def within_quotes(found: re.Match[str]) -> str:
        if found[0].startswith("\\"):
            return found[0][1] if found[0][1] in "$`" else found[0]
        return re.sub(r'["\\]', r"\\\g<0>", value_of(found))

    def expanded(found: re.Match[str]) -> str:
        if found[0].startswith('"'):
            return re.sub(_VARIABLE, within_quotes, found[0])
        if found[0].startswith(("'", "\\")):
            return found[0]
        return shlex.join(value_of(found).split())

    text = re.sub(f"{_QUOTED}|{_VARIABLE}", expanded, script.replace("\\\n", " "))
    piece = rf"""(?:\\.|{_QUOTED}|[^\\'";&|<>()\n])+"""
    if re.sub(rf"{piece}|&&|;|\n", "", text):
        raise unreadable
    lines = (line for line in re.findall(piece, text) if not line.lstrip().startswith("#"))
    return filter(None, map(shlex.split, lines))
