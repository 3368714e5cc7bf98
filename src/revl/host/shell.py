"""Tells when a command line means the same without a shell, which halves its cost."""

import re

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


def plain_words(line: str) -> list[str] | None:
    words = line.split() if _PLAIN.fullmatch(line) else None
    return words if words and words[0] not in _SHELL_WORDS else None
