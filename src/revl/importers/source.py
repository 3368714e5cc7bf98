"""Another tool's settings, with the line of each, read so that none goes unnoticed."""

import re
from collections.abc import Iterator

from revl.manifest.syntax.errors import ManifestError, SourceLine
from revl.manifest.syntax.files import SourceValue

_TRUE, _FALSE = ("true", "yes", "on", "y", "1"), ("false", "no", "off", "n", "0")


class Section:
    """A table of settings that remembers which were read."""

    def __init__(self, node: SourceValue, prefix: str = "") -> None:
        if not isinstance(node.value, dict | None):
            raise node.place.error("expected `key: value` lines", prefix.removesuffix("."))
        self.place = node.place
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

    def section(self, key: str) -> "Section":
        return self._opened(key, self.take(key))

    def sections(self, key: str) -> list["Section"]:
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

    def _opened(self, key: str, node: SourceValue) -> "Section":
        self._inner.append(self._like_this(node, f"{self.label(key)}."))
        return self._inner[-1]

    def _like_this(self, node: SourceValue, prefix: str) -> "Section":
        return Section(node, prefix)
