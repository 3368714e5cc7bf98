"""The manifest's JSON Schema: its keys and values, and the rules that hold between keys."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Annotated, Any, NamedTuple, get_args, get_origin, is_typeddict

from pydantic import ConfigDict, TypeAdapter
from pydantic_core import CoreSchema, core_schema
from typing_extensions import TypedDict

from revl.manifest.syntax import rules
from revl.manifest.syntax.schema import ManifestTable, Means, Schema, Value


def json_schema(is_local: bool = False) -> Schema:
    """A local file holds parts of tables, so only its steps, which replace a list, are whole."""
    schema = TypeAdapter(_table_for_pydantic(ManifestTable)).json_schema()
    tables = schema["$defs"]
    tables["StepTable"]["required"] = [rules.REQUIRED_IN_A_STEP]
    tables["StepTable"]["dependentSchemas"] = _companions(rules.STEP_COMPANIONS)
    _add_pairs(tables["StepTable"])
    if not is_local:
        _add_rules_of_components(tables)
    draft = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return draft | schema | {"title": "revl.local.toml" if is_local else "revl.toml"}


def _add_pairs(table: Schema) -> None:
    table["dependentRequired"] = rules.NEEDS_ALL
    table["allOf"] = [
        {"not": {"required": [word, other]}}
        for word, (others, _) in rules.EXCLUSIONS.items()
        for other in others
    ]


def _add_rules_of_components(tables: Schema) -> None:
    tables["ComponentTable"]["dependentSchemas"] = _companions(rules.COMPANIONS) | {
        "step": {"not": {"anyOf": _having(rules.NOT_BESIDE_A_LIST)}},
        "ready": {
            "if": {"properties": {"ready": {"anyOf": _having(rules.PROBES_OF_RUN)}}},
            "then": {"anyOf": _having(rules.COMPANIONS["health"])},
        },
    }
    tables["ServerTable"]["dependentSchemas"] = _companions(rules.SERVER_COMPANIONS)
    _add_pairs(tables["ComponentTable"])
    for word, kinds in rules.PROBES.items():
        tables[f"{word.title()}Table"]["oneOf"] = _having(kinds)
        tables[f"{word.title()}Table"]["dependentSchemas"] = _companions(rules.PROBE_COMPANIONS)


class _Accepts(NamedTuple):
    schema: Schema

    def __get_pydantic_core_schema__(self, _: Any, __: Any) -> CoreSchema:
        return core_schema.any_schema()

    def __get_pydantic_json_schema__(self, _: CoreSchema, __: Any) -> Schema:
        return dict(self.schema)


class _Described(NamedTuple):
    description: str

    def __get_pydantic_json_schema__(self, schema: CoreSchema, handler: Any) -> Schema:
        return {**handler(schema), "description": self.description}


@cache
def _table_for_pydantic(table: type) -> Any:
    """It takes only the TypedDict of typing_extensions, which is too slow to load for a boot."""
    fields = {word: _for_pydantic(one) for word, one in table.__annotations__.items()}
    declare: Any = TypedDict
    copy = declare(table.__name__, fields, total=False)
    copy.__doc__, copy.__pydantic_config__ = table.__doc__, ConfigDict(extra="forbid")
    return copy


def _for_pydantic(annotation: Any) -> Any:
    if isinstance(annotation, Value):
        return _Accepts(annotation.schema)
    if isinstance(annotation, Means):
        return _Described(annotation.description)
    if is_typeddict(annotation):
        return _table_for_pydantic(annotation)
    origin: Any = get_origin(annotation)
    if origin in (Annotated, dict, list):
        return origin[tuple(map(_for_pydantic, get_args(annotation)))]
    return annotation


def _having(words: Iterable[str]) -> list[Schema]:
    return [{"required": [word]} for word in words]


def _companions(companions: Mapping[str, Sequence[str]]) -> Schema:
    return {word: {"anyOf": _having(others)} for word, others in companions.items()}
