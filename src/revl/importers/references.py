"""Text with variables that get their values at boot, and the forms that a manifest has for it.

A reference stands between two NUL characters, which no source can hold. So all other text,
`${` included, is known to be literal.
"""

import re
import shlex
from collections.abc import Callable, Sequence

from revl.host.process.shell import exec_line
from revl.manifest.syntax.values import IDENTIFIER
from revl.manifest.templates import literal

Command = str | list[str]

# A template has no other way to put a `$` directly before a reference.
DOLLAR = "${REVL_UNSET:-$}"
REFERENCE = "\0[^\0]*\0"


def reference(written: str) -> str:
    """`written` is as a shell has it: `${NAME}`, `${NAME:-default}` and so on."""
    return f"\0{written}\0"


def has_references(text: str) -> bool:
    return "\0" in text


def shown(text: str) -> str:
    return text.replace("\0", "")


def referenced_names(text: str) -> list[str]:
    return re.findall(rf"\$\{{?#?({IDENTIFIER})", " ".join(text.split("\0")[1::2]))


def rewritten(
    text: str, of_literal: Callable[[str], str], of_reference: Callable[[str], str]
) -> str:
    parts = enumerate(text.split("\0"))
    return "".join((of_reference if n % 2 else of_literal)(part) for n, part in parts if part)


def as_template(text: str, of_reference: Callable[[str], str] = str) -> str:
    parts = text.split("\0")
    for n, part in enumerate(parts):
        parts[n] = of_reference(part) if n % 2 else literal(part)
        if n % 2:
            before = parts[n - 1].rstrip("$")
            parts[n - 1] = before + DOLLAR * (len(parts[n - 1]) - len(before))
    return "".join(parts)


def as_shell_word(text: str) -> str:
    return rewritten(text, shlex.quote, '"{}"'.format) or "''"


def as_command(words: Sequence[str]) -> Command:
    """An array, unless a shell must fill in a variable."""
    return " ".join(map(as_shell_word, words)) if any(map(has_references, words)) else list(words)


def as_line(command: Command) -> str:
    return command if isinstance(command, str) else shlex.join(command)


def preceded(command: Command, first: str) -> str:
    """A line that runs `first`, and then becomes the command."""
    return f"{first} && {exec_line(as_line(command), {})}"
