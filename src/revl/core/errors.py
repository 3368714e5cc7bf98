"""The errors that reach a user as a message and an exit code."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class RevlError(Exception):
    """Something failed. The message says what, where, and what to do next."""

    exit_code = 1


class UsageError(RevlError):
    """The request was wrong, and nothing was run."""

    exit_code = 2


@contextmanager
def naming(path: str) -> Iterator[None]:
    """An OSError from a descriptor or a socket names no file. This gives it one."""
    try:
        yield
    except OSError as error:
        if error.errno and not isinstance(error.filename, str):
            error.filename = path
        raise


def message_of(error: BaseException) -> str:
    """For the user. With REVL_DEBUG, an error of revl's own is raised again."""
    if isinstance(error, RevlError):
        return str(error)
    if isinstance(error, OSError):
        cause, path = error.strerror or str(error), error.filename
        return f"{os.fsdecode(path)}: {cause}" if path and not isinstance(path, int) else cause
    if os.environ.get("REVL_DEBUG"):
        raise error
    return f"revl met an error of its own: {error!r}; REVL_DEBUG=1 shows the traceback"


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A suggestion to append to a message, or nothing when no choice is near."""
    from difflib import get_close_matches

    by_folded = {choice.casefold(): choice for choice in choices}
    nearest = get_close_matches(word.casefold(), by_folded, n=1)
    return f"; did you mean '{by_folded[nearest[0]]}'?" if nearest else ""


def check_names(names: Iterable[str], known: Iterable[str]) -> None:
    """Refuse a component name from the command line that is not among `known`."""
    choices = dict.fromkeys(known)
    for name in names:
        if name not in choices:
            few = f"; the components are: {', '.join(choices)}" if 0 < len(choices) <= 12 else ""
            hint = did_you_mean(name, choices) or few
            raise UsageError(f"no component is named '{name}'{hint}")
