"""The part of Go's templates that process-compose files use: values, `if`, `or`, `and` and `eq`."""

import json
import re
from collections.abc import Mapping

_ACTION = r"(?s)(?:\s*\{\{-\s|\{\{)(.*?)(?:\s-\}\}\s*|\}\})"
_WORD = r'"(?:\\.|[^"\\])*"|`[^`]*`|\S+'
_MOST_CHARACTERS = 2**20


def render(text: str, values: Mapping[str, str]) -> str:
    """Raises ValueError for anything else."""
    if "{{" not in text:
        return text
    output = ""
    branches: list[bool] = []
    for position, part in enumerate(re.split(_ACTION, text)):
        words = re.findall(_WORD, part) if position % 2 else None
        if words is None:
            output += part if all(branches) else ""
        elif words[:1] == ["if"]:
            branches.append(_is_true(_value(words[1:], values)))
        elif words == ["else"] and branches:
            branches[-1] = not branches[-1]
        elif words == ["end"] and branches:
            branches.pop()
        elif not part.startswith("/*"):
            value = _value(words, values)
            output += ("<no value>" if value is None else value) if all(branches) else ""
        if len(output) > _MOST_CHARACTERS:
            raise ValueError("a template that expands to over 1 MiB")
    if branches:
        raise ValueError("an {{if}} without its {{end}}")
    return output


def _is_true(value: str | None) -> bool:
    if value and "\0" in value:
        raise ValueError("a template that tests a variable of the environment")
    return value not in (None, "", "0", "false")


def _value(words: list[str], values: Mapping[str, str]) -> str | None:
    match words:
        case [word] if re.fullmatch(r"\.\w+", word):
            return values.get(word[1:])
        case [word] if re.fullmatch(r"`[^`]*`|\d+|true|false", word):
            return word.strip("`")
        case [word] if word.startswith('"'):
            return str(json.loads(word, strict=False))
        case ["or" | "and" as function, *operands] if operands:
            results = [_value([word], values) for word in operands]
            return next((x for x in results if _is_true(x) == (function == "or")), results[-1])
        case ["not", word]:
            return str(not _is_true(_value([word], values))).lower()
        case ["eq" | "ne" as function, left, right]:
            is_equal = _value([left], values) == _value([right], values)
            return str(is_equal == (function == "eq")).lower()
    raise ValueError(f"the template {{{{{' '.join(words)}}}}}")
