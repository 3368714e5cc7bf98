"""Compose's `$NAME` and `${NAME:-default}`."""

import re
from collections.abc import MutableMapping
from typing import NamedTuple

from revl.manifest.compose.inputs import Inputs
from revl.manifest.syntax.errors import SourceLine
from revl.manifest.syntax.files import MOST_NESTING, TOO_DEEP

_REFERENCE = re.compile(r"\$(?:\$|([^\W\d]\w*)|\{(?:([^\W\d]\w*)(\}|:?[-+?]))?)", re.ASCII)


class Text(NamedTuple):
    """An interpolated value, and what it lacked."""

    value: str
    unset: tuple[str, ...] = ()
    problems: tuple[str, ...] = ()


class Interpolator(NamedTuple):
    variables: MutableMapping[str, Text]
    inputs: Inputs

    def expand(self, template: str, place: SourceLine, depth: int = 0) -> Text:
        if "$" not in template:
            return Text(template)
        if depth > MOST_NESTING:
            raise place.error(TOO_DEEP)
        parts = []
        position = 0
        while found := _REFERENCE.search(template, position):
            parts.append(Text(template[position : found.start()]))
            name, operator, position = found[1] or found[2], found[3], found.end()
            if found[0] == "$$":
                part = Text("$")
            elif name and operator in (None, "}"):
                part = self.variables.get(name) or Text("", (name,))
            elif name and (end := _closing_brace(template, position)) >= 0:
                part = self._choose(name, operator, template[position:end], place, depth)
                position = end + 1
            else:
                raise place.error("a ${ starts no valid ${NAME}; write $$ for a dollar sign")
            self.inputs.grow(place, values=1 + len(part.unset), characters=len(part.value))
            parts.append(part)
        return Text(
            "".join(part.value for part in parts) + template[position:],
            tuple(dict.fromkeys(name for part in parts for name in part.unset)),
            tuple(dict.fromkeys(problem for part in parts for problem in part.problems)),
        )

    def _choose(self, name: str, operator: str, word: str, place: SourceLine, depth: int) -> Text:
        found = self.variables.get(name)
        if found is None or (operator.startswith(":") and not found.value):
            if operator.endswith("+"):
                return Text("")
            fallback = self.expand(word, place, depth + 1)
            if operator.endswith("-"):
                return fallback
            reason = f": {fallback.value}" if fallback.value else ""
            return Text("", (name,), (f"{place}: the variable {name} needs a value{reason}",))
        return self.expand(word, place, depth + 1) if operator.endswith("+") else found


def _closing_brace(template: str, start: int) -> int:
    """The brace that balances, or else the line's last. It is -1 if the line has none."""
    depth, last, is_skipped = 1, -1, False
    for index in range(start, len(template)):
        character = template[index]
        if character == "\n":
            break
        if character == "}":
            last = index
        if is_skipped:  # Compose does not count the character after an opening brace
            is_skipped = False
        elif character == "{":
            depth, is_skipped = depth + 1, True
        elif character == "}":
            depth -= 1
            if depth == 0:
                break
    return last
