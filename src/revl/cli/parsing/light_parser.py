"""Parses an ordinary command line, as loading typer would take longer than most commands do.

It words no error and gives no help: a line that it is not sure of is left to typer.
"""

import os
from collections.abc import Sequence
from typing import Any

from revl.cli.parsing.parameters import OPTIONS_FIRST, Argument, Command, Parameter

_MANY = list[str]


def parse(command: Command, words: Sequence[str]) -> dict[str, Any] | None:
    """The arguments for the command's function, or None."""
    try:
        given, positional = _split(command, words)
        for one in command.parameters:
            if isinstance(one.declared, Argument):
                count = len(positional) if one.kind == _MANY else 1
                given[one.name], positional = positional[:count], positional[count:]
        values = {one.name: _value(one, given.get(one.name, [])) for one in command.parameters}
    except (LookupError, ValueError):
        return None
    return None if positional else values


def _split(command: Command, words: Sequence[str]) -> tuple[dict[str, list[str]], list[str]]:
    """What each option was given, and the other words."""
    by_flag = {flag: one for one in command.parameters for flag in one.declared.flags}
    given: dict[str, list[str]] = {}
    positional = []
    unread = list(reversed(words))
    while unread and (word := unread.pop()) != "--":
        if word == "-" or not word.startswith("-"):
            positional.append(word)
            if command.name in OPTIONS_FIRST:
                break
            continue
        flag, equals, text = word.partition("=") if word[1] == "-" else (word[:2], "", word[2:])
        parameter = by_flag[flag]
        if parameter.kind is bool:
            if equals or text.startswith("-"):
                raise ValueError
            unread += [f"-{text}"] if text else []  # as in -tn5
        elif not (equals or text):
            text = unread.pop()
        given.setdefault(parameter.name, []).append(text)
    return given, [*positional, *reversed(unread)]


def _value(parameter: Parameter, texts: list[str]) -> Any:
    declared, kind = parameter.declared, parameter.kind
    if not texts and declared.envvar and (inherited := os.environ.get(declared.envvar)):
        texts = [inherited]
    if not texts:
        if parameter.is_required:
            raise ValueError
        return parameter.default
    text = texts[-1]
    if declared.parser:
        return declared.parser(text)
    if kind is bool:
        return True
    if kind == _MANY:
        return texts
    if kind is str or text in parameter.choices:
        return text
    if kind is int and text.isascii() and text.isdigit() and int(text) >= (declared.min or 0):
        return int(text)
    raise ValueError
