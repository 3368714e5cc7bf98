import json

import pytest

from revl.decisions.edits import edited_variables, is_edited
from revl.manifest.loader import load_manifest
from revl.manifest.model import Component, Settings, Step, decode_manifest, encode_manifest
from revl.manifest.syntax.errors import ManifestError
from revl.manifest.variables.scope import Scope

A = "[component.a]\n"


@pytest.fixture
def load(tmp_path):
    def load(content, caller=None, **files):
        for name, data in {"revl.toml": content, **files}.items():
            (tmp_path / name).write_bytes(data if isinstance(data, bytes) else data.encode())
        return load_manifest(str(tmp_path / "revl.toml"), caller or {})

    return load


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("[component.a\n", "revl.toml:1: not valid TOML"),
        (
            A + "up = \u201cls\u201d",
            "revl.toml:2: not valid TOML: Invalid value (column 6); the line has curly",
        ),
        ((A + "up = 'é'").encode("latin-1"), "revl.toml:2: is not UTF-8"),
        ((A + "up = 'x'").encode("utf-16"), "is not UTF-8"),
        (A + "neds = []", ":2: component.a.neds: unknown key; did you mean 'needs'?"),
        (A + 'up = "ls\n', "a closing quote is missing"),
        (A + "up = 'ls\n", "a closing quote is missing"),
        ("[component.a.v2]\nup = 'x'", 'as in [component."a.v2"]'),
        (A + "up = 'x'\nwrites = 'db/${T}'", "holds a variable"),
        ("[env]\nPATH = '$PATH:bin'", "env.PATH: $PATH is not expanded; write ${PATH}"),
        (A + "depends_on = []", "did you mean 'needs'?"),
        (A + "command = 'x'", "did you mean 'run' (or 'up'"),
        ("[services.a]", "did you mean 'component'?"),
        (A + "needs = 'bd'\n[component.bdd]", "named 'bd' or provides it; did you mean 'bdd'?"),
        (A + "up = 3", "component.a.up: expected text or a list of text, not a number"),
        (A + "up = 'x'\nidempotent = 'yes'", "expected true or false, not text"),
        (A + "needs = 'b'\n[component.b]\nneeds = 'a'", "cycle: a -> b -> a"),
        (A + "run = 'x'\nready = { log = '(' }", "ready.log: not a valid regular expression"),
        (A + "up = 'x'\ntimeout = 'soon'", "'soon' is not a duration"),
        (A + "up = 'x'\ncwd = '${NOPE}'", "component.a.cwd: ${NOPE} is not defined"),
        (A + "timeout = 1", "has no effect without `up`"),
        (A + "up = 'x'\nrestart = 'always'", "has no effect without `run`"),
        (A + "run = 'x'\nready = { tcp = 1, http = 'http://x' }", "takes one probe"),
        (A + "run = 'x'\nready = { tcp = 70000 }", "is not a port"),
        (A + "run = 'x'\nstop_signal = 'NOPE'", "is not a signal"),
        (A + "provides = 'k'\n[component.b]\nprovides = 'k'", "already provided by 'a'"),
        (A + "provides = 'a'", "is a component's name too"),
        (A + "ports = 'P'\n[component.b]\nup = 'x'\noutputs = 'P'", "P is already declared"),
        (A + "ports = [8080]", "a port that it prefers"),
        (A + "writes = 'db/../x'", "holds '..'"),
        (
            A + "up = 'x'\noutputs = 'O'\n[component.b]\nup = 'x'\ncwd = '${O}'",
            "add 'a' to `needs`",
        ),
        (A + "up = 'x'\n[[component.a.step]]\nup = 'y'", "belongs on one of the steps"),
        (A + "[[component.a.step]]\ndown = 'y'", "step[0]: a step needs an `up`"),
        ("env_file = 'nope'", "nope does not exist"),
        ("[env]\nA = '${B}'\nB = '${A}'", "refers to itself"),
        ('[component."a\\u001b[2J"]', "must be printable"),
        ("x = " + "[" * 100 + "]" * 100, "nested deeper than the limit of 32"),
        ("x = " + "[" * 100_000, "nested deeper than the limit of 32"),
        ("#" * (8 * 2**20 + 1), "larger than the limit of 8 MiB"),
    ],
    ids=lambda value: repr(value[-30:]),
)
def test_faults(load, content, expected):
    with pytest.raises(ManifestError) as caught:
        load(content)
    assert expected in str(caught.value)


def test_every_fault_is_reported_at_once_with_its_line(load):
    with pytest.raises(ManifestError) as caught:
        load(A + "nope = 1\nneeds = 'x'\n\n[component.b]\nup = 'x'\ntimeout = -1\ncwd = '${U}'")
    assert [error.line for error in caught.value.errors] == [2, 3, 7, 8]
    assert "    3 | needs = 'x'" in str(caught.value)


@pytest.mark.parametrize(
    "save",
    [lambda t: t.encode("utf-8-sig"), lambda t: t.replace("\n", "\r\n").encode()],
    ids=["byte order mark", "CRLF"],
)
def test_files_as_people_save_them(load, save):
    manifest = "env_file = 'vars'\n[component.\"café\"]\nup = '''\necho é\necho b\n'''\n"
    variables = "A=é\nB='two\nlines'\n"
    assert load(save(manifest), vars=save(variables))[:2] == load(manifest, vars=variables)[:2]


def test_numbers_and_booleans_in_env_keep_their_spelling(load):
    env = load("[env]\nA = 3.10\nB = true\nC = 8000").settings.env
    assert env == {"A": "3.10", "B": "true", "C": "8000"}


@pytest.mark.parametrize("line", ["just words", "A='open", "A=\u201cx\u201d"])
def test_a_bad_line_in_an_env_file_is_named(load, line):
    with pytest.raises(ManifestError, match="vars:2"):
        load("env_file = 'vars'", vars=f"OK=1\n{line}\n")


def test_later_layers_win(load):
    names = "ABCDEF"
    layer = lambda start, value: "".join(f"{n}='{value}'\n" for n in names[start:])  # noqa: E731
    caller = dict.fromkeys(names[2:], "caller")
    text = f"env_file='top'\n[env]\n{layer(3, 'env')}{A}up='x'\nenv_file='own'\nports='F'\n"
    text += f"[component.a.env]\n{layer(4, 'own env')}"
    manifest = load(text, caller, top=layer(0, "top file"), own=layer(1, "own file"))
    seen = Scope(manifest.settings, caller, {"F": "port"}).variables(manifest.components["a"], {})
    assert [seen[n] for n in names] == ["top file", "own file", "caller", "env", "own env", "port"]


def test_expansion(load):
    text = "env_file='vars'\n[env]\nA='${B}/${U:-d}/$${x}/$B'\nB='${B}+'\nW='${O}/w'\n"
    manifest = load(text + A + "up='x'\noutputs='O'", {"B": "b"}, vars="RAW='${B}'")
    scope = Scope(manifest.settings, {"B": "b", "O": "the caller's"}, {})
    assert scope.stack_variables({}) == {
        "A": "b+/d/${x}/$B",
        "B": "b+",
        "RAW": "${B}",
        "REVL_HOST": "localhost",
    }
    assert scope.stack_variables({"O": "o"})["W"] == "o/w"


def test_the_model_survives_json(load):
    manifest = load(
        A + "run = ['x', 'y']\nready = { command = ['z'] }\nprovides = 'k'\nports = 'P'\n"
        "[component.b]\nneeds = 'k'\n[[component.b.step]]\nup = 'x'\nreads = []\n"
        "[[component.b.step]]\nup = 'x'\nwrites = 'a/b'\noutputs = 'O'\n"
        "[[component.b.step]]\nup = 'undeclared'"
    )
    assert decode_manifest(json.loads(json.dumps(encode_manifest(manifest)))) == manifest


@pytest.mark.parametrize("place", ["", A])
def test_a_format_1_declaration_keeps_its_literal_values_and_is_not_edited(load, place):
    text = f"{place}env_file = 'vars'\n{'' if place else A}up = 'x'"
    new = load(text, vars="HOST=h\nURL=${HOST}/x\nTOKEN= # fill me in\nTINT=#fff")
    recorded = {"HOST": "h", "URL": "${HOST}/x", "TOKEN": "# fill me in", "TINT": "#fff"}
    component = Component("a", steps=(Step("x"),), env_file_values=recorded if place else {})
    old = component, Settings(new.settings.folder, env_file_values={} if place else recorded)
    assert Scope(old[1], {}, {}).variables(component, {}) == {**recorded, "REVL_HOST": "localhost"}
    assert not is_edited(*old, new.components["a"], new.settings)
    assert decode_manifest(json.loads(json.dumps(encode_manifest(new)))) == new
    newer = load(text, vars="HOST=i\nURL=${HOST}/x\nTOKEN=\nTINT=#fff")
    assert edited_variables(*old, newer.components["a"], newer.settings) == {"HOST", "URL"}
