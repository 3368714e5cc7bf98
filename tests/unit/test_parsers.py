"""The parser of ordinary command lines reads each line as typer does, and help is whole."""

import random
import re
import shlex

import pytest
import typer
from sandbox import ROOT

from revl.cli.parsing.light_parser import parse
from revl.cli.parsing.parameters import COMMANDS, load_command
from revl.cli.parsing.typer_app import build_app, run_with_typer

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


def help_of(capsys, *words):
    assert run_with_typer([*words, "--help"], *map(load_command, words)) == 0
    text = capsys.readouterr().out
    assert max(map(len, text.splitlines())) <= 80
    return text


def test_the_overview_has_each_command_once_with_a_whole_sentence(capsys):
    text = help_of(capsys)
    modules = [path.stem for path in ROOT.glob("src/revl/cli/commands/[a-z]*.py")]
    assert sorted(re.findall(r"^  ([a-z]+) +[A-Z].*\w`?\.$", text, re.MULTILINE)) == sorted(modules)
    options = typer.main.get_command(build_app()).params
    assert all(f"  {option.opts[0]} " in text for option in options)


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_each_option_and_examples_that_parse(name, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    text, command = help_of(capsys, name), load_command(name)
    assert all(flag in text for one in command.parameters for flag in one.declared.flags)
    examples = re.findall(rf"revl {name}\b((?:'.*'|[^|>&)\n])*)", text.partition("Examples:")[2])
    assert examples and all(parse(command, shlex.split(one)) is not None for one in examples)
