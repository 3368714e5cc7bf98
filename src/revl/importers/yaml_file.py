"""YAML as nodes. It is built from the parser's events, so no tag runs and no alias explodes."""

from collections.abc import Callable, Iterator

import yaml

from revl.importers.source import SourceLine, SourceValue
from revl.manifest.syntax.files import MOST_NESTING

# With every alias expanded, a value counts for its characters and for this much more.
_SIZE_OF_A_VALUE = 32
_MOST_SIZE = 4 * 2**20
_NULLS = ("", "~", "null", "Null", "NULL")


def parse_yaml(text: str, file: str, on_scalar: Callable[[str], str] = str) -> SourceValue:
    try:
        events = yaml.parse(text, Loader=yaml.SafeLoader)
        documents = _Builder(events, file, on_scalar).documents()
    except yaml.MarkedYAMLError as error:
        mark, start = error.problem_mark, error.context_mark
        since = f" ({error.context} from line {start.line + 1})" if start else ""
        place = SourceLine(file, mark.line + 1 if mark else None)
        raise place.error(f"not valid YAML: {error.problem}{since}") from None
    except yaml.reader.ReaderError as error:
        place = SourceLine(file, text.count("\n", 0, error.position) + 1)
        raise place.error(f"not valid YAML: it holds U+{error.character:04X}") from None
    except (ValueError, OverflowError) as error:  # an escape beyond Unicode
        raise SourceLine(file).error(f"not valid YAML: {error}") from None
    if len(documents) > 1:
        raise documents[1].place.error("a second YAML document starts here; expected one")
    return documents[0] if documents else SourceValue(None, SourceLine(file))


class _Builder:
    def __init__(
        self, events: Iterator[yaml.Event], file: str, on_scalar: Callable[[str], str]
    ) -> None:
        self._events = events
        self._file = file
        self._on_scalar = on_scalar
        # Each anchor's value, with the size and height of that value.
        self._anchors: dict[str | None, tuple[SourceValue, int, int]] = {}
        self._size = 0
        self._deepest = 0

    def documents(self) -> list[SourceValue]:
        nodes = (self._node(one, 0) for one in self._events if isinstance(one, yaml.NodeEvent))
        return [node for node in nodes if node.value is not None]

    def _node(self, event: yaml.NodeEvent, depth: int) -> SourceValue:
        place = SourceLine(self._file, event.start_mark.line + 1 if event.start_mark else None)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise place.error(f"*{event.anchor} names no anchor that is complete before it")
            node, size, height = self._anchors[event.anchor]
            self._grow(size, depth + height, place)
            return node
        tag = getattr(event, "tag", None)
        if tag and tag.removeprefix("tag:yaml.org,2002:") not in ("str", "int", "bool", "float"):
            raise place.error(f"the YAML tag {tag} is not supported; quote text that starts with !")
        size, deepest, self._deepest = self._size, self._deepest, depth
        self._grow(_SIZE_OF_A_VALUE + len(getattr(event, "value", "")), depth, place)
        if isinstance(event, yaml.ScalarEvent):
            node = SourceValue(self._scalar(event, place), place)
        elif isinstance(event, yaml.SequenceStartEvent):
            node = SourceValue(list(self._children(depth)), place)
        else:
            node = SourceValue(_mapping(list(self._children(depth))), place)
        self._anchors[event.anchor] = (node, self._size - size, self._deepest - depth)
        self._deepest = max(deepest, self._deepest)
        return node

    def _scalar(self, event: yaml.ScalarEvent, place: SourceLine) -> str | None:
        if any(one == "\0" or "\ud800" <= one <= "\udfff" for one in event.value):
            raise place.error("holds a NUL character or half of a surrogate pair")
        return None if event.implicit[0] and event.value in _NULLS else self._on_scalar(event.value)

    def _children(self, depth: int) -> Iterator[SourceValue]:
        while isinstance(event := next(self._events), yaml.NodeEvent):
            yield self._node(event, depth + 1)

    def _grow(self, size: int, depth: int, place: SourceLine) -> None:
        self._size += size
        self._deepest = max(self._deepest, depth)
        if depth > MOST_NESTING:
            raise place.error(f"is nested deeper than the limit of {MOST_NESTING} levels")
        if self._size > _MOST_SIZE:
            limit = f"the limit of {_MOST_SIZE // 2**20} MiB"
            raise place.error(f"with its aliases expanded, the YAML grows past {limit} here")


def _mapping(children: list[SourceValue]) -> dict[str, SourceValue]:
    own: dict[str, SourceValue] = {}
    merged: dict[str, SourceValue] = {}
    for key, node in zip(children[::2], children[1::2], strict=True):
        if not isinstance(key.value, str):
            raise key.place.error("a key must be text; quote a value that starts with { or [")
        if key.value == "<<":
            bases = node.value if isinstance(node.value, list) else [node]
            for base in bases:
                if not isinstance(base.value, dict):
                    raise key.place.error("<< takes a table, or a list of tables")
                merged = base.value | merged
        elif key.value in own:
            first = own[key.value].place.line
            raise key.place.error(f"'{key.value}' is declared twice; the first is on line {first}")
        else:
            own[key.value] = SourceValue(node.value, key.place)
    return merged | own
