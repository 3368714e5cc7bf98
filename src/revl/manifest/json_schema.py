"""The manifest's JSON Schema: its keys and values, and the rules that hold between keys."""

from collections.abc import Iterable, Mapping, Sequence

from pydantic import TypeAdapter

from revl.manifest import rules
from revl.manifest.schema import ManifestTable, Schema


def json_schema() -> Schema:
    schema = TypeAdapter(ManifestTable).json_schema()
    tables = schema["$defs"]
    tables["StepTable"]["required"] = [rules.REQUIRED_IN_A_STEP]
    tables["StepTable"]["dependentSchemas"] = _companions(rules.STEP_COMPANIONS)
    tables["ComponentTable"]["dependentSchemas"] = _companions(rules.COMPANIONS) | {
        "step": {"not": {"anyOf": _having(rules.NOT_BESIDE_A_LIST)}},
        "ready": {
            "if": {"properties": {"ready": {"anyOf": _having(rules.PROBES_OF_RUN)}}},
            "then": {"anyOf": _having(rules.COMPANIONS["health"])},
        },
    }
    tables["ServerTable"]["dependentSchemas"] = _companions(rules.SERVER_COMPANIONS)
    for table in (tables["StepTable"], tables["ComponentTable"]):
        table["dependentRequired"] = rules.NEEDS_ALL
        table["allOf"] = [
            {"not": {"required": [word, other]}}
            for word, (others, _) in rules.EXCLUSIONS.items()
            for other in others
        ]
    for word, kinds in rules.PROBES.items():
        tables[f"{word.title()}Table"]["oneOf"] = _having(kinds)
    draft = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return draft | schema | {"title": "revl.toml"}


def _having(words: Iterable[str]) -> list[Schema]:
    return [{"required": [word]} for word in words]


def _companions(companions: Mapping[str, Sequence[str]]) -> Schema:
    return {word: {"anyOf": _having(others)} for word, others in companions.items()}
