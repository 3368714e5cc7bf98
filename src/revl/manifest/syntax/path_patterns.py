"""The syntax of the patterns in `inputs` and `watch`: exclusions, braces, and what is refused."""

import re
from collections.abc import Sequence

MOST_ALTERNATIVES = 256
_DEEPEST = 8
_SET = r"\[[^/][^\]/]*\]"  # a brace or a comma in it stands for itself
_LONE_STARS = "** must stand alone between slashes, as in src/**/*.py"

# The JSON Schema holds these expressions too, so they must mean the same in JavaScript.
REFUSED = {
    r"\\": "a backslash escapes nothing; write / between folders, and [*] for a literal *",
    r"^!\(": "!(...) is not supported; to exclude a folder with such a name, write !./(name)",
    r"[?*+@!]\(": "extended globs are not supported; write {a,b}, or [(] for a literal (",
    r"\([^/)]*[^/)\[]\|": "(a|b) is not supported; write {a,b}",
    r"\[[:=]\w+[:=]\]": "POSIX classes are not supported; list the characters, as in [0-9]",
    r"\[\^": "[^...] is not supported; write [!...]",
    r"\{-?\w+\.\.-?\w+(\.\.-?\d+)?\}": "ranges in braces are not supported; write {1,2,3} or [1-3]",
    r"\*\.\{[^{},]*\}": "braces with no comma are part of the name; leave them out",
    r"\{(?!\])[^{}]*,\s": "a space after a comma is part of the name; leave it out",
    r"^!(!|\s|$)": "a pattern must follow the ! at once, as in !src/generated",
    r"^!.*[*?\[].*/\.\.(/|$)": "an exclusion cannot have .. after a wildcard",
    r"[^/{},!]\*\*|\*\*[^/{},]": _LONE_STARS,
}


def _balanced(depth: int) -> str:
    braces = rf"|\{{{_balanced(depth - 1)}\}}" if depth else ""
    return rf"([^{{}}\[]|{_SET}{braces})*"


BALANCED = f"^{_balanced(_DEEPEST)}$"


def check(pattern: str) -> None:
    """Raises ValueError with the cause."""
    for refused, cause in REFUSED.items():
        if re.search(refused, pattern):
            raise ValueError(cause)
    if "[" in re.sub(_SET, "", pattern):
        raise ValueError("a [ is not closed; write [[] for a literal one")
    if re.search("[{}]", pattern) and not re.search(BALANCED, pattern):
        raise ValueError(
            f"the braces are unbalanced, or nested more than {_DEEPEST} deep; "
            "write [{] or [}] for a literal one"
        )
    written = pattern.removeprefix("!")
    for one in expand(written):
        if re.search(r"[^/]\*\*|\*\*[^/]", one):
            raise ValueError(_LONE_STARS)
        if written.startswith("{") and one[:1] in ("", "!", "~", "/"):
            raise ValueError(f"the braces give '{one}', which cannot be one of their choices")


def expand(pattern: str) -> list[str]:
    """As a shell does. Braces with no comma stay, as folders are named like `{{project}}`."""
    if not re.search(r"\{.*,.*\}", pattern, re.DOTALL):
        return [pattern]
    # For each open brace: the text before it, and the choices that a comma has ended.
    opened: list[tuple[list[str], list[str]]] = []
    texts = [""]
    for token in re.findall(rf"{_SET}|.", pattern, re.DOTALL):
        if token == "{":
            opened.append((texts, []))
            texts = [""]
        elif token == "," and opened:
            opened[-1][1].extend(texts)
            texts = [""]
        elif token == "}":
            starts, ended = opened.pop()
            choices = ended + texts if ended else [f"{{{text}}}" for text in texts]
            if len(starts) * len(choices) > MOST_ALTERNATIVES:
                raise ValueError(f"the braces give more than {MOST_ALTERNATIVES} patterns")
            texts = [start + choice for start in starts for choice in choices]
        else:
            texts = [text + token for text in texts]
    return texts


def with_exclusions(patterns: Sequence[str]) -> dict[str, tuple[str, ...]]:
    """Each including pattern, with the exclusions that follow it, less their `!`."""
    return {
        pattern: tuple(later[1:] for later in patterns[position:] if later.startswith("!"))
        for position, pattern in enumerate(patterns)
        if not pattern.startswith("!")
    }


def escape(path: str) -> str:
    """A pattern for this path. A backslash cannot be written, so any character stands for it."""
    pattern = re.sub(r"[*?\[{}|]|(?<=[+@!])\(", r"[\g<0>]", path).replace("\\", "?")
    pattern = pattern.replace("?(", "?[(]")
    return f"./{pattern}" if pattern.startswith(("!", "~")) else pattern
