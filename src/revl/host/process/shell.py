"""Tells when a command line means the same without a shell, or with one that does not stay."""

import re
from collections.abc import Mapping

_PLAIN = re.compile(r"[ \t]*[\w./+-]+([ \t]+[\w./:@%+,=-]+)*[ \t]*", re.ASCII)
# Keywords and built-ins of dash, bash and BusyBox, any of which may be /bin/sh.
_SHELL_WORDS = frozenset(
    """. alias bg bind break builtin caller case cd chdir command compgen complete compopt
    continue coproc declare dirs disown do done echo elif else enable esac eval exec exit export
    false fc fg fi for function getopts hash help history if in jobs kill let local logout mapfile
    popd printf pushd pwd read readarray readonly return select set shift shopt source suspend
    test then time times trap true type typeset ulimit umask unalias unset until wait
    while""".split()  # noqa: SIM905
)

# Anything that these do not cover is left to the shell. No two choices start alike, or a long
# line could take very long to refuse.
_EXPANSION = r"""\$(?:\([^()'"\\`#\n]*\)|\{[^{}()'"\\`\n]*\}|(?![({'\[]))"""
_QUOTED = rf"""'[^']*'|"(?:[^"\\`$]|\\[\s\S]|{_EXPANSION})*\""""
_WORD = rf"""(?!#)(?:[^ \t\n'"\\`$;&|<>()]|\\.|{_QUOTED}|{_EXPANSION})+"""
_TOKEN = rf"(?:[ \t]|\\\n(?=[ \t])|(?<=[ \t])\\\n)*(\d?(?:>>|[<>]&?)[ \t]*)?({_WORD})"
_VARIABLE = r"""\$(?:(\w+)|\{(\w+)\})"""


def plain_words(line: str) -> list[str] | None:
    """The words of a line that needs no shell, which halves its cost."""
    words = line.split() if _PLAIN.fullmatch(line) else None
    return words if words and words[0] not in _SHELL_WORDS else None


def exec_line(line: str, variables: Mapping[str, str]) -> str:
    """One simple command gets `exec`, so that its pid is the program's and not a shell's."""
    text = line.strip(" \t\n")
    if text.partition(" ")[0] in _SHELL_WORDS:
        return line
    token = re.compile(_TOKEN)
    position, program = 0, None
    while position < len(text):
        if not (match := token.match(text, position)):
            return line
        if not (program or match[1] or re.match(r"[A-Za-z_]\w*=", match[2], re.ASCII)):
            program = match
        position = match.end()
    if not (program and _is_program(program[2], variables)):
        return line
    start = line.index(text) + program.start(2)
    return f"{line[:start]}exec {line[start:]}"


def _is_program(word: str, variables: Mapping[str, str]) -> bool:
    """And not a built-in, a keyword or a function that bash takes from the environment."""
    name = re.sub(_VARIABLE, lambda found: variables.get(found[1] or found[2], ""), word)
    name = re.sub("['\"]", "", name).partition(" ")[0]
    if name in _SHELL_WORDS or f"BASH_FUNC_{name}%%" in variables:
        return False
    return bool(re.fullmatch(r"[\w.][\w.+-]*|(?:[\w.~][\w.+@-]*)?/.*", name))
