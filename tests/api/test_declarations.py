"""Declarations as data, their templates, and how arguments and file paths are read."""

import functools
import os
import re
import unicodedata
from collections import namedtuple
from pathlib import Path
from types import SimpleNamespace

import pytest
from sandbox import ROOT

import revl
from revl.agents.declaration import declaration_of
from revl.agents.file_paths import MOST_ENTRIES, Root
from revl.agents.gate.tool_tables import DeclarationError


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def shown(declaration, **arguments):
    uses = declaration.claim(arguments, Root()).resolve().item.uses
    return None if uses is None else sorted(map(str, uses))


def written(writes, **arguments):
    uses = shown(revl.Gate({"tool": {"writes": writes}}).declaration_for("tool"), **arguments)
    return uses and [use.removeprefix("writes ") for use in uses]


def are_ordered(*calls):
    return revl.plan(calls, on_error="continue").depth == len(calls)


@pytest.mark.parametrize(
    ("template", "value", "expected"),
    [
        ("o/{a.id}", {"id": 7}, ["o/7"]),
        ("o/{a.id}", SimpleNamespace(id=7), ["o/7"]),
        ("o/{a.id}", namedtuple("Order", "id note")(7, "x"), ["o/7"]),
        ("o/{a.b.id}", [{"b": [{"id": 1}, {"id": [2, 3]}]}], ["o/1", "o/2", "o/3"]),
        ("o/{a.id}", [{"id": 1}, {}], ["o", "o/1"]),
        ("o/{a.id}", [], ["o"]),
        ("o/{a.title}", "text", ["o"]),
        ("o/{a.order-id}/x", {"order-id": 7}, ["o/7/x"]),
        ("o/{a}", [], ["o"]),
        ("f/{a:path}", [], ["*"]),
        ("f/{a:path}", [{"path": "x"}], ["*"]),
        ("f/{a:path}", 3, ["*"]),
        ("f/{a:path}", "x\0", ["*"]),
        ("f/{a:path}", "", ["*"]),
        ("o/{a}", "https://x/y.txt", ["o/https://x/y.txt"]),
        ("f/{a.path:path}", [{"path": "x"}, {"path": Path("y")}], ["f/x", "f/y", "x", "y"]),
        ("f/{a:path}/mode", "x", ["f/x/mode", "x/mode"]),
        ("{a:path}", "no/such/x", ["no", "no/such", "no/such/x"]),
    ],
)
def test_what_a_template_stands_for(template, value, expected):
    assert written(template, a=value) == expected


@pytest.mark.parametrize(
    ("compute", "expected"),
    [
        (lambda arguments: ["o/{a}", Path("x*")], ["o/7", "x*"]),
        (lambda arguments: f"o/{arguments['a']}", ["o/7"]),
        (lambda arguments: [], []),
        (lambda arguments: None, None),
        (lambda arguments: arguments["missing"], None),
        (lambda arguments: ["../x"], None),
        (lambda arguments: True, None),
    ],
)
def test_a_function_in_place_of_templates(compute, expected):
    assert written(compute, a=7) == expected
    tool = revl.emission(writes=compute)(lambda a: None)
    other = revl.emission(reads="elsewhere")(lambda: None)
    assert are_ordered(revl.call(tool, 7), revl.call(other)) == (expected is None)


@pytest.mark.parametrize("template", ["{name:path}", "notes/{name}"])
def test_nfc_and_nfd_conflict(template):
    write = revl.emission(writes=template)(lambda name: None)
    nfc, nfd = (unicodedata.normalize(form, "café.txt") for form in ("NFC", "NFD"))
    assert are_ordered(revl.call(write, nfc), revl.call(write, nfd.upper()))
    assert not are_ordered(revl.call(write, nfc), revl.call(write, "cafe.txt"))
    assert written(nfd) == [nfc]


@pytest.mark.parametrize("one", ["{path}", "files/{path}", "files/{path:path}", "{name}"])
@pytest.mark.parametrize("other", ["{path}", "{path:path}", "docs/{path:path}", "x/{name}"])
def test_spellings_of_one_file_are_ordered_however_it_is_declared(one, other):
    def write(template, path):
        return revl.call(revl.emission(writes=template)(lambda path, name: None), path, path)

    os.mkdir("d")
    for spelling in ("./d/a.txt", os.path.abspath("d/a.txt"), Path("d/../d/a.txt")):
        assert are_ordered(write(one, "d/a.txt"), write(other, spelling))
    assert not are_ordered(write(one, "d/a.txt"), write(other, "./d/b.txt"))


@pytest.mark.parametrize("name", ["path", "file_name", "outputDir", "src_files"])
def test_an_argument_that_is_named_as_a_path_is_followed_through_links(name):
    os.symlink("a", "link")
    assert "a" in written(f"{{{name}}}", **{name: "link"})
    assert written("{profile}", profile="link") == ["link"]


@pytest.mark.parametrize("holds", ["a file", "a link", "a hard link", "too much"])
def test_a_folder_covers_every_file_if_it_may_hold_a_link(holds):
    os.makedirs("d/e")
    Path("a").touch()
    Path("d/e/own").touch()
    if holds == "too much":
        for number in range(MOST_ENTRIES):
            Path(f"d/{number}").touch()
    elif holds != "a file":
        (os.symlink if holds == "a link" else os.link)(os.path.abspath("a"), "d/e/link")
    assert written("{a:path}", a="d") == (["d"] if holds == "a file" else ["*"])


def test_a_loop_of_links_covers_every_file_and_a_tilde_counts_both_ways(tmp_path, monkeypatch):
    os.symlink("loop", "loop")
    monkeypatch.setenv("HOME", str(tmp_path))
    assert written("f/{a:path}", a="loop") == ["*"]
    assert {"f/x", "f/~/x"} <= set(written("f/{a:path}", a="~/x"))


def supplies_first(function):
    return functools.wraps(function)(lambda *args, **kwargs: function("db", *args, **kwargs))


def supplies_key(function):
    return functools.wraps(function)(lambda *args: function(*args, key="k"))


def takes_first(function):
    return functools.wraps(function)(lambda context, *args: function("db", *args))


def passes_on(function):
    return functools.wraps(function)(lambda *args, **kwargs: function(*args, **kwargs))


def stacked(decorator, function, is_outside):
    declare = revl.emission(writes="rows/{key}")
    return decorator(declare(function)) if is_outside else declare(decorator(function))


@pytest.mark.anyio
@pytest.mark.parametrize("is_outside", [False, True])
@pytest.mark.parametrize(
    ("decorator", "function", "args"),
    [
        (supplies_first, lambda db, key, value: key, ("k", 1)),
        (supplies_first, lambda db, key, value=None: key, ("k", 1)),
        (supplies_first, lambda db, key="other": key, ("k",)),
        (supplies_key, lambda db, key="other": key, ("db",)),
        (takes_first, lambda db, key: key, ("context", "k")),
    ],
)
async def test_a_wrapper_that_supplies_an_argument(decorator, function, args, is_outside):
    wrapped = revl.call(stacked(decorator, function, is_outside), *args)
    assert are_ordered(wrapped, revl.call(revl.emission(writes="rows/k")(lambda: None)))
    assert (await revl.emit([wrapped])).results == ["k"]


@pytest.mark.parametrize("is_outside", [False, True])
def test_a_wrapper_that_passes_its_arguments_on_still_overlaps(is_outside):
    write = stacked(passes_on, lambda key, value: None, is_outside)
    assert not are_ordered(revl.call(write, "a", 1), revl.call(write, key="b", value=1))


def test_the_table_wins_over_the_function_which_wins_over_the_star():
    own = declaration_of(revl.emission(writes="own", approval=True)(lambda: None))
    gate = revl.Gate({"edit": {"writes": "table"}, "shell": {}, "*": {"reads": "*"}})
    assert shown(gate.declaration_for("edit", own)) == ["writes table"]
    assert gate.declaration_for("edit", own).approval and not gate.declaration_for("edit").approval
    assert shown(gate.declaration_for("other", own)) == ["writes own"]
    assert shown(gate.declaration_for("other", declaration_of(print))) == ["reads *"]
    assert shown(gate.declaration_for("shell")) is None
    assert shown(revl.Gate().declaration_for("other")) is None


def test_functions_are_declared_under_their_names():
    @revl.emission(reads="x")
    def look():
        pass

    gate = revl.Gate([look, print])
    assert (shown(gate.declaration_for("look")), shown(gate.declaration_for("print"))) == (
        ["reads x"],
        None,
    )
    assert shown(revl.Gate({"see": look}).declaration_for("see")) == ["reads x"]
    for bad, cause in (([look, look], "two tools"), (["look"], "no function"), (look, "a dict")):
        with pytest.raises(DeclarationError, match=cause):
            revl.Gate(bad)


def test_a_file_with_a_bom_and_crlf():
    Path("t.toml").write_bytes(b'\xef\xbb\xbf[tools."*"]\r\nreads = ["*"]\r\napproval = true')
    found = revl.Gate(Path("t.toml")).declaration_for("any")
    assert (shown(found), found.approval) == (["reads *"], True)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "No such file"),
        ("\xff", "the file is not UTF-8"),
        ("[tools.a]\nreads =", "Invalid value"),
        ("[tool.a]", r"tool: the file holds only \[tools.NAME\]"),
        ("tools = 1", "tools: the file holds only"),
        ("tools.a = 1", "tools.a: expected a table"),
        ("tools.a.write = []", "tools.a.write: unknown key; did you mean 'writes'"),
        ("tools.a.reads = 1", "tools.a.reads: `reads` is a list"),
        ("tools.a.reads = [1]", "tools.a.reads: a capability is text"),
        ("tools.a.reads = ['{a']", "tools.a.reads: .*brace"),
        ("tools.a.approval = 'no'", "tools.a.approval: expected true or false"),
        ("tools.a.timeout = 1", "tools.a.timeout: .*would do nothing"),
        ("tools.a.thread = false", "tools.a.thread: .*would do nothing"),
    ],
)
def test_an_error_names_the_file_and_the_key(text, cause):
    if text:
        Path("t.toml").write_text(text, encoding="latin-1")
    with pytest.raises(DeclarationError, match=f"^t.toml: {cause}"):
        revl.Gate("t.toml")


@pytest.mark.parametrize("options", [{"timeout": 0}, {"timeout": "1s"}, {"thread": None}])
def test_a_bad_option_of_emission(options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        revl.emission(**options)


def test_no_example_declares_unnamed_tools_as_reading():
    """A tool that writes, and is added later, would race."""
    pages = [
        *ROOT.glob("docs/*.md"),
        *ROOT.glob("examples/*/*.toml"),
        *ROOT.glob("examples/*/*.py"),
    ]
    declares_the_rest = re.compile(r"""["']\*["'](: *\{["']|\]\s*)reads""")
    assert [page.name for page in pages if declares_the_rest.search(page.read_text())] == []
