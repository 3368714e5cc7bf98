"""Another tool's settings, with the line of each, read so that none goes unnoticed."""

import re
from collections.abc import Iterator
from copy import copy
from typing import Self

from revl.importers.draft import Table
from revl.manifest.syntax.errors import ManifestError, SourceLine
from revl.manifest.syntax.files import SourceValue

_TRUE, _FALSE = ("true", "yes", "on", "y", "1"), ("false", "no", "off", "n", "0")


class Section:
    """A table of settings that remembers which were read. Its notes go to `table`."""

    def __init__(self, node: SourceValue, prefix: str = "", table: Table | None = None) -> None:
        self._load(node, prefix, table)

    def like_this(self, node: SourceValue, prefix: str = "", table: Table | None = None) -> Self:
        """Another section, whose values are read in the same way."""
        other = copy(self)
        other._load(node, prefix, table)
        return other

    def _load(self, node: SourceValue, prefix: str, table: Table | None) -> None:
        if not isinstance(node.value, dict | None):
            raise node.place.error("expected `key: value` lines", prefix.removesuffix("."))
        self.place = node.place
        self.table = table or Table(node.place)
        self.nodes: dict[str, SourceValue] = dict(node.value or {})
        self._prefix = prefix
        self._unread = dict.fromkeys(self.nodes)
        self._inner: list[Section] = []

    def __contains__(self, key: str) -> bool:
        return key in self.nodes and self.nodes[key].value not in (None, "", [], {})

    def place_of(self, key: str) -> SourceLine:
        return self.nodes[key].place if key in self.nodes else self.place

    def label(self, key: str) -> str:
        return self._prefix + key

    def error(self, key: str, cause: str) -> ManifestError:
        return self.place_of(key).error(cause, self.label(key))

    def note(self, key: str, text: str) -> None:
        self.take(key)
        self.table.note(self.place_of(key), self.label(key), text)

    def note_unread(self, text: str = "not carried over") -> None:
        """Names the keys without their values, which may be passwords."""
        if unread := list(self.unread()):
            keys = ", ".join(key.removeprefix(self._prefix) for key, _ in unread)
            self.table.note(unread[0][1], self.label(keys), text)

    def take(self, key: str) -> SourceValue:
        self._unread.pop(key, None)
        return self.nodes[key] if key in self.nodes else SourceValue(None, self.place)

    def text(self, key: str, default: str = "") -> str:
        value = self.take(key).value
        if isinstance(value, list | dict):
            raise self.error(key, "expected text, not a list or a table")
        return value or default

    def items(self, key: str) -> list[SourceValue]:
        value = self.take(key).value or []
        if not isinstance(value, list):
            raise self.error(key, "expected a list")
        return value

    def texts(self, key: str) -> list[str]:
        items = [item.value or "" for item in self.items(key)]
        texts = [item for item in items if isinstance(item, str)]
        if texts != items:
            raise self.error(key, "expected a list of text; put an item with `: ` in quotes")
        return texts

    def section(self, key: str) -> Self:
        return self._opened(key, self.take(key))

    def sections(self, key: str) -> list[Self]:
        return [self._opened(key, item) for item in self.items(key)]

    def number(self, key: str, default: int = 0) -> int:
        text = self.setting(key, str(default))
        if not re.fullmatch(r"[-+]?[0-9]{1,9}", text):
            raise self.error(key, f"expected a whole number of up to 9 digits, not '{text}'")
        return int(text)

    def flag(self, key: str, default: bool = False) -> bool:
        text = self.setting(key, str(default)).lower()
        if text not in (*_TRUE, *_FALSE):
            raise self.error(key, f"expected true or false, not '{text}'")
        return text in _TRUE

    def setting(self, key: str, default: str = "") -> str:
        """Text that the manifest must know now. A format with variables resolves them here."""
        return self.text(key, default)

    def unread(self) -> Iterator[tuple[str, SourceLine]]:
        yield from ((self.label(key), self.place_of(key)) for key in self._unread if key in self)
        for inner in self._inner:
            yield from inner.unread()

    def _opened(self, key: str, node: SourceValue) -> Self:
        self._inner.append(inner := self.like_this(node, f"{self.label(key)}.", self.table))
        return inner
