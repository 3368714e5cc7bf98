"""A YAML document with its variables replaced, and with `!reset` and `!override` taken out."""

from collections.abc import Iterator
from typing import NamedTuple

from revl.manifest.compose.interpolation import Interpolator, Text
from revl.manifest.compose.scalars import plain_text
from revl.manifest.syntax.errors import ManifestError, SourceLine
from revl.manifest.syntax.files import SourceValue
from revl.manifest.syntax.yaml_file import RESET

KeyPath = tuple[str, ...]


class Node(NamedTuple):
    value: "Text | list[Node] | dict[str, Node] | None"
    place: SourceLine
    path: KeyPath  # the items of a list have the list's path

    def error(self, cause: str) -> ManifestError:
        return self.place.error(cause, ".".join(self.path))

    def table(self) -> "dict[str, Node]":
        if not isinstance(self.value, dict | None):
            raise self.error("expected `key: value` lines")
        return self.value or {}

    def get(self, key: str) -> "Node":
        return self.table().get(key) or Node(None, self.place, (*self.path, key))

    def items(self) -> "list[Node]":
        if not isinstance(self.value, list | None):
            raise self.error("expected a list")
        return self.value or []

    def one_or_more(self) -> "list[Node]":
        return [self] if isinstance(self.value, Text) else self.items()

    def main(self, key: str) -> "Node":
        """The value that stands alone in the short syntax, and under this key in the long one."""
        return self.get(key) if isinstance(self.value, dict) else self

    def option(self, key: str) -> "Node":
        """A value that only the long syntax can give."""
        return self.get(key) if isinstance(self.value, dict) else self._replace(value=None)

    def text(self) -> Text:
        if self.value is None:
            raise self.error("needs a value")
        if not isinstance(self.value, Text):
            raise self.error("expected text; put a value with `: ` in quotes")
        return self.value

    def string(self, default: str | None = None) -> str:
        return default if self.value is None and default is not None else self.text().value

    def flag(self, default: bool) -> bool:
        word = self.string(str(default)).lower()
        if word not in ("true", "yes", "y", "on", "false", "no", "n", "off"):
            raise self.error(f"expected true or false, not '{word}'")
        return word in ("true", "yes", "y", "on")

    def texts(self) -> Iterator[Text]:
        """Every text at or beneath it."""
        if isinstance(self.value, Text):
            yield self.value
        elif self.value:
            for child in self.value.values() if isinstance(self.value, dict) else self.value:
                yield from child.texts()


def interpolate(
    source: SourceValue, scope: Interpolator, resets: set[KeyPath], path: KeyPath = ()
) -> Node:
    """Adds to `resets` the keys whose values from earlier files are to be dropped."""
    value, place = source.value, source.place
    scope.inputs.grow(place, values=1)
    if isinstance(value, str):
        text = plain_text(value) if source.is_plain else value
        return Node(scope.expand(text, place), place, path)
    if isinstance(value, list):
        kept = (item for item in value if item.tag != RESET)
        return Node([interpolate(item, scope, set(), path) for item in kept], place, path)
    if value is None:
        return Node(None, place, path)
    table = {}
    for key, child in value.items():
        if child.tag:
            resets.add((*path, key))
        if child.tag != RESET:
            table[key] = interpolate(child, scope, resets, (*path, key))
    return Node(table, place, path)
