"""YAML as nodes. It is built from the parser's events, so no tag runs and no alias explodes."""

from collections.abc import Callable, Iterator

import yaml

from revl.manifest.syntax.errors import SourceLine
from revl.manifest.syntax.files import MOST_NESTING, TOO_DEEP, SourceValue

# With every alias expanded, a value counts for its characters and for this much more.
_SIZE_OF_A_VALUE = 32
_MOST_SIZE = 4 * 2**20
_NULLS = ("", "~", "null", "Null", "NULL")
_TYPED_TAGS = ("tag:yaml.org,2002:int", "tag:yaml.org,2002:bool", "tag:yaml.org,2002:float")
_STANDARD_TAGS = ("", "tag:yaml.org,2002:str", *_TYPED_TAGS)
_LOADER = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader

RESET, OVERRIDE = "!reset", "!override"


def parse_yaml(text: str, file: str, on_scalar: Callable[[str], str] = str) -> SourceValue:
    documents = parse_documents(text, file, on_scalar)
    if len(documents) > 1:
        raise documents[1].place.error("a second YAML document starts here; expected one")
    return documents[0] if documents else SourceValue(None, SourceLine(file))


def parse_documents(
    text: str, file: str, on_scalar: Callable[[str], str] = str, tags: tuple[str, ...] = ()
) -> list[SourceValue]:
    """The documents that are not empty. `tags` are those that the format adds to YAML's own."""
    try:
        return _Builder(yaml.parse(text, Loader=_LOADER), file, on_scalar, tags).documents()
    except yaml.MarkedYAMLError as error:
        mark, start = error.problem_mark, error.context_mark
        since = f" ({error.context} from line {start.line + 1})" if start else ""
        place = SourceLine(file, mark.line + 1 if mark else None)
        if "maximum nesting depth" in str(error.problem):  # libyaml looks ahead, and meets its own
            raise place.error(TOO_DEEP) from None
        raise place.error(f"not valid YAML: {error.problem}{since}") from None
    except yaml.reader.ReaderError as error:
        # libyaml counts the position in bytes and PyYAML in characters, so it is of no use.
        place = SourceLine(file, text.partition(chr(error.character))[0].count("\n") + 1)
        raise place.error(f"not valid YAML: it holds U+{error.character:04X}") from None
    except (ValueError, OverflowError) as error:  # an escape beyond Unicode
        raise SourceLine(file).error(f"not valid YAML: {error}") from None


class _Builder:
    def __init__(
        self,
        events: Iterator[yaml.Event],
        file: str,
        on_scalar: Callable[[str], str],
        tags: tuple[str, ...],
    ) -> None:
        self._events = events
        self._file = file
        self._on_scalar = on_scalar
        self._tags = tags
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
        tag = getattr(event, "tag", None) or ""
        if tag not in _STANDARD_TAGS and tag not in self._tags:
            raise place.error(f"the YAML tag {tag} is not supported; quote text that starts with !")
        size, deepest, self._deepest = self._size, self._deepest, depth
        self._grow(_SIZE_OF_A_VALUE + len(getattr(event, "value", "")), depth, place)
        if isinstance(event, yaml.ScalarEvent):
            is_plain = event.implicit[0] or tag in _TYPED_TAGS
            node = SourceValue(self._scalar(event, place), place, is_plain)
        elif isinstance(event, yaml.SequenceStartEvent):
            node = SourceValue(list(self._children(depth)), place)
        else:
            node = SourceValue(_mapping(list(self._children(depth))), place)
        if tag in self._tags:
            node = node._replace(tag=tag)
        self._anchors[event.anchor] = (node, self._size - size, self._deepest - depth)
        self._deepest = max(deepest, self._deepest)
        return node

    def _scalar(self, event: yaml.ScalarEvent, place: SourceLine) -> str | None:
        text = event.value
        if "\0" in text or (not text.isascii() and any("\ud800" <= c <= "\udfff" for c in text)):
            raise place.error("holds a NUL character or half of a surrogate pair")
        return None if event.implicit[0] and text in _NULLS else self._on_scalar(text)

    def _children(self, depth: int) -> Iterator[SourceValue]:
        while isinstance(event := next(self._events), yaml.NodeEvent):
            yield self._node(event, depth + 1)

    def _grow(self, size: int, depth: int, place: SourceLine) -> None:
        self._size += size
        self._deepest = max(self._deepest, depth)
        if depth > MOST_NESTING:
            raise place.error(TOO_DEEP)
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
            own[key.value] = SourceValue(node.value, key.place, node.is_plain, node.tag)
    for name in merged.keys() & own.keys():
        # Compose drops a reset key before it follows `<<`, so the merged value shows through.
        if own[name].tag == RESET:
            own[name] = merged[name]._replace(tag=OVERRIDE)
    return merged | own
