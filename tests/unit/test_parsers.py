"""The parser of ordinary command lines reads each line as typer does."""

import random

import pytest
import typer

from revl.cli.parsing.light_parser import parse
from revl.cli.parsing.parameters import COMMANDS, load_command
from revl.cli.parsing.typer_app import build_app

VALUES = ("a", "b c", "", "0", "1", "07", "90s", "dot", "é", "٣", "x=y", "=", "-", "--", "-1", "-q")
STRAYS = ("--", "--nothing", "-Z", "--jso", "-h", "--help", "-q-", "-qq", "-qj2", "-tn", "-=")


def generated_line(command, rng):
    flags = [flag for one in command.parameters for flag in one.declared.flags] or ["--none"]
    # A random word would hardly ever be one of a required argument's choices.
    line = [
        rng.choice(one.choices) for one in command.parameters if one.is_required and one.choices
    ]
    for _ in range(rng.randrange(5)):
        flag, value = rng.choice(flags), rng.choice(VALUES)
        forms = [[flag], [flag, value], [f"{flag}={value}"], [flag + value], [value]]
        line += rng.choices([*forms, [rng.choice(STRAYS)]], [4, 4, 2, 1, 3, 1])[0]
    return line


@pytest.mark.parametrize("name", COMMANDS)
def test_the_two_parsers_agree(name, monkeypatch):
    calls, rng, command = [], random.Random(name), load_command(name)

    def spy(**values):
        calls.append(values)

    spy.__wrapped__ = command.function
    by_typer = typer.main.get_command(build_app(command._replace(function=spy)))
    assert parse(command, ["--help"]) is None
    taken = 0
    for _ in range(400):
        line = generated_line(command, rng)
        monkeypatch.setenv("REVL_NAME", rng.choice(["", "from the environment"]))
        if (values := parse(command, line)) is not None:
            by_typer.main([name, *line], "revl", standalone_mode=False)
            assert calls.pop() == values, line
            taken += 1
    assert taken > 20


@pytest.mark.parametrize("name", COMMANDS)
def test_no_option_needs_typer(name):
    command = load_command(name)
    required = [(*one.choices, "word")[0] for one in command.parameters if one.is_required]
    for one in command.parameters:
        value = [] if one.kind is bool else [(*one.choices, "3")[0]]
        for flag in one.declared.flags:
            assert parse(command, [flag, *value, *required]) is not None, flag
