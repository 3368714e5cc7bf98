"""The manifest's JSON Schema: its keys and values, and the rules that hold between keys."""

from collections.abc import Iterable, Mapping, Sequence
from inspect import cleandoc
from typing import Annotated, Any, Literal, get_args, get_origin, is_typeddict

from revl.manifest.syntax import rules
from revl.manifest.syntax.schema import ManifestTable, Means, Schema, Value

_DRAFT = "https://json-schema.org/draft/2020-12/schema"


def json_schema(is_local: bool = False) -> Schema:
    """A local file holds parts of tables, so only its steps, which replace a list, are whole."""
    tables: Schema = {}
    schema = _table_schema(ManifestTable, tables)
    tables["StepTable"]["required"] = [rules.REQUIRED_IN_A_STEP]
    tables["StepTable"]["dependentSchemas"] = _companions(rules.STEP_COMPANIONS)
    _add_pairs(tables["StepTable"])
    if not is_local:
        _add_rules_of_components(tables)
        # With a Compose file, a service may supply the `use` that other keys need.
        yaml = {"type": "string", "pattern": r"\.ya?ml$"}
        includes = {"anyOf": [yaml, {"type": "array", "contains": yaml}]}
        schema["if"] = {"required": ["include"], "properties": {"include": includes}}
        schema["else"] = {"properties": {"component": {"additionalProperties": _whole_component()}}}
    schema["title"] = "revl.local.toml" if is_local else "revl.toml"
    return {"$schema": _DRAFT, **schema, "$defs": tables}


def table_schema(table: type, title: str, choices: Sequence[Sequence[str]]) -> Schema:
    """For another kind of file, which must have all the keys of one of `choices`."""
    tables: Schema = {}
    schema = _table_schema(table, tables) | {"title": title}
    schema["anyOf"] = [{"required": list(words)} for words in choices]
    return {"$schema": _DRAFT, **schema, "$defs": tables}


def _add_pairs(table: Schema) -> None:
    table["dependentRequired"] = rules.NEEDS_ALL
    table["allOf"] = [
        {"not": {"required": [word, other]}}
        for word, (others, _) in rules.EXCLUSIONS.items()
        for other in others
    ]


def _add_rules_of_components(tables: Schema) -> None:
    tables["ComponentTable"]["dependentSchemas"] = {
        "step": {"not": {"anyOf": _having(rules.NOT_BESIDE_A_LIST)}}
    }
    _add_pairs(tables["ComponentTable"])
    for word, kinds in rules.PROBES.items():
        table, probes = tables[f"{word.title()}Table"], {"oneOf": _having(kinds)}
        # Beside `use`, a `ready` without a probe keeps that of the kind.
        table |= (
            {"anyOf": [probes, {"not": {"anyOf": _having(kinds)}}]} if word == "ready" else probes
        )
        table["dependentSchemas"] = _companions(rules.PROBE_COMPANIONS)


def _whole_component() -> Schema:
    """The rules by which a key needs another."""
    ready = {
        "if": {"properties": {"ready": {"anyOf": _having(rules.PROBES_OF_RUN)}}},
        "then": {"anyOf": _having(rules.COMPANIONS["health"])},
    }
    return {
        "dependentSchemas": _companions(rules.COMPANIONS) | {"ready": ready},
        "properties": {"with": {"dependentSchemas": _companions(rules.SERVER_COMPANIONS)}},
        "if": {"required": ["use"]},
        "else": {"properties": {"ready": {"oneOf": _having(rules.PROBES["ready"])}}},
    }


def _table_schema(table: type, tables: Schema) -> Schema:
    """The tables that this one refers to are added to `tables`."""
    properties = {}
    for word, annotation in table.__annotations__.items():
        properties[word] = _value_schema(annotation, tables)
        if "$ref" not in properties[word]:
            properties[word]["title"] = word.replace("_", " ").title()
    return {
        "title": table.__name__,
        "description": cleandoc(table.__doc__ or ""),
        "type": "object",
        "properties": properties,
        "additionalProperties": False,
    }


def _value_schema(annotation: Any, tables: Schema) -> Schema:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        values = [one for one in arguments if isinstance(one, Value)]
        schema = values[-1].schema if values else _value_schema(arguments[0], tables)
        if isinstance(arguments[-1], Means):
            return schema | {"description": arguments[-1].description}
        return dict(schema)
    if is_typeddict(annotation):
        tables[annotation.__name__] = _table_schema(annotation, tables)
        return {"$ref": f"#/$defs/{annotation.__name__}"}
    if origin is dict:
        keys, items = (_value_schema(one, tables) for one in arguments)
        return {"type": "object", "propertyNames": keys, "additionalProperties": items}
    if origin is list:
        return {"type": "array", "items": _value_schema(arguments[0], tables)}
    if origin is Literal:
        return {"type": "string", "enum": list(arguments)}
    assert annotation is bool, f"{annotation} needs a Value"
    return {"type": "boolean"}


def _having(words: Iterable[str]) -> list[Schema]:
    return [{"required": [word]} for word in words]


def _companions(companions: Mapping[str, Sequence[str]]) -> Schema:
    return {word: {"anyOf": _having(others)} for word, others in companions.items()}
