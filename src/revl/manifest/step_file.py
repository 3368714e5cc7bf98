"""The list of steps that `revl emit` runs: TOML in a file, or JSON on standard input."""

import json
import re
from typing import Any, BinaryIO

from revl.manifest.builder import Builder
from revl.manifest.model import Component
from revl.manifest.needs import check_declared_once
from revl.manifest.syntax.errors import ErrorList, SourceLine
from revl.manifest.syntax.files import parse_toml, read_file, read_stream, shown_path
from revl.manifest.syntax.schema import StepFileTable
from revl.manifest.syntax.validator import validate

_STANDARD_INPUT = "standard input"


def load_steps(path: str, stdin: BinaryIO) -> Component:
    """The steps, as a component that has no name yet."""
    file = _STANDARD_INPUT if path == "-" else shown_path(path)
    text = read_stream(stdin, file) if path == "-" else read_file(path)
    is_json = bool(re.match(r"\s*(\{|\[\s*[]{])", text))  # as no TOML starts
    errors = ErrorList(file, "" if is_json else text)
    parsed = _parse_json(text, file) if is_json else parse_toml(text, file)
    document, invalid = validate(parsed, StepFileTable, errors)
    if "step" not in document and not invalid:
        errors.add((), 'there are no steps; write [[step]] tables, or JSON like {"step": [...]}')
    steps = Builder("", errors, invalid).steps(("step",), document.get("step", ()))
    check_declared_once({(): document}, errors)
    errors.raise_any()
    uses = dict.fromkeys(use for step in steps for use in step.uses or ())
    return Component("", steps=steps, uses=tuple(uses))


def _parse_json(text: str, file: str) -> dict[str, Any]:
    try:
        document = json.loads(text)
    except json.JSONDecodeError as error:
        cause = f"not valid JSON: {error.msg} (column {error.colno})"
        raise SourceLine(file, error.lineno).error(cause) from None
    except (RecursionError, ValueError):
        raise SourceLine(file).error("is nested too deep, or has a huge number") from None
    if not isinstance(document, dict) or not isinstance(document.get("step", []), list):
        raise SourceLine(file).error('expected {"step": [{"up": ...}, ...]}')
    return document
