"""Included manifests and local files, as the loader reads them."""

import os

import pytest
from sandbox import require

from revl.manifest.loader import load_manifest
from revl.manifest.syntax.errors import ManifestError
from revl.manifest.variables.environment import Caller, Context, Inherited, Resolver

TASK = "[component.a]\nup = 'x'\n"
INCLUDE = "include = 'sub'\n"
MAIN, LOCAL, SUB, SUB_LOCAL = "revl.toml", "revl.local.toml", "sub/revl.toml", "sub/revl.local.toml"


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write_and_load(files, main=MAIN):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(text.encode())
        return load_manifest(str(tmp_path / main), {"OUTSIDE": "/outside"})

    return write_and_load


def environment(manifest, name, **outputs):
    context = Context(manifest.settings, Caller({"OUTSIDE": "/outside"}, 0, 0))
    resolver = Resolver("id", {}, lambda _: {})
    found = resolver.for_service(manifest.components[name], context, Inherited(outputs))
    assert not found.error
    return found


def test_variables_come_in_layers_and_stay_with_their_file(load):
    manifest = load(
        {
            MAIN: INCLUDE + "env_file = '.env'\nenv = { P = 'main' }\n[component.m]\nup = 'x'",
            ".env": "F=main",
            SUB: """include = 'deep'
                env_file = '.env'
                env = { P = '${P}:sub', HOST = 'sub', URL = '//${HOST}' }
                [component.a]
                up = 'x'
                env_file = 'own.env'
                env = { P = '${P}:own', HOST = 'own' }
                [component.b]
                up = 'x'""",
            "sub/.env": "F=${F}:sub",
            "sub/own.env": "F=${F}:own",
            "sub/deep/revl.toml": "[component.d]\nup = 'x'",
        }
    )
    seen = {
        name: [environment(manifest, name).variables.get(key) for key in ("F", "P", "URL")]
        for name in manifest.components
    }
    assert list(seen.items()) == [
        ("d", ["main", "main", None]),
        ("a", ["main:sub:own", "main:sub:own", "//sub"]),
        ("b", ["main:sub", "main:sub", "//sub"]),
        ("m", ["main", "main", None]),
    ]


def test_an_included_value_is_unset_where_its_output_is_not_visible(load):
    sub = "env = { V = '<${O}>' }\n" + TASK + "outputs = 'O'\n[component.b]\nup = 'x'"
    manifest = load({MAIN: INCLUDE, SUB: sub})
    assert environment(manifest, "a", O="1").variables["V"] == "<1>"
    assert "V" not in environment(manifest, "b").variables


def test_paths_start_from_the_included_folder(load, tmp_path):
    sub = """component.a = { up = 'x', cwd = 'src' }
        component.b = { up = 'x', cwd = '${OUTSIDE}' }
        component.r = { run = 'x', replicas = 1 }
        component.db = { use = 'redis', with = { data = 'kept' } }"""
    manifest = load({MAIN: "include = 'sub $x'", "sub $x/revl.toml": sub})
    folders = [environment(manifest, name).cwd for name in ("a", "b", "r.1")]
    assert folders == [f"{tmp_path}/sub $x/src", "/outside", f"{tmp_path}/sub $x"]
    assert manifest.components["db"].server.data == f"{tmp_path}/sub $x/kept"


def test_a_file_reached_twice_is_read_once(load, tmp_path):
    (tmp_path / "link").symlink_to("sub")
    files = {MAIN: "include = ['l.toml', 'r.toml', 'link']", SUB: TASK}
    manifest = load(files | {"l.toml": INCLUDE, "r.toml": "include = './sub/revl.toml'"})
    assert list(manifest.components) == ["a"]


def test_tables_merge_the_rest_replaces_and_the_outer_file_wins(load):
    manifest = load(
        {
            MAIN: INCLUDE + "component.b = {}\ncomponent.c = {}",
            SUB: """[component.a]
                run = 'x'
                needs = ['b']
                env = { A = 1, B = 1, C = 1 }
                ready = { http = 'http://h', status = 401, timeout = 5 }""",
            SUB_LOCAL: "[component.a]\nenv = { B = 2, C = 2 }",
            LOCAL: "[component.a]\nneeds = 'c'\nenv.C = 3\nready.tcp = 1\n[component.n]\nup = 'x'",
        }
    )
    a = manifest.components["a"]
    assert (a.needs, a.env) == (("c",), {"A": "1", "B": "2", "C": "3"})
    assert (a.ready.kind, a.ready.timeout, a.ready.status) == ("tcp", 5, ())
    assert {key[-1]: os.path.relpath(file) for key, file in manifest.overrides} == {
        "B": SUB_LOCAL,
        **dict.fromkeys(("needs", "C", "tcp"), LOCAL),
    }
    assert os.path.relpath(manifest.file_of("n")) == LOCAL


def test_another_manifest_in_the_folder_has_its_own_local_file(load):
    files = {"ci.toml": TASK, LOCAL: "broken", "ci.local.toml": "component.a.up = 'y'"}
    assert load(files, "ci.toml").components["a"].steps[0].up == "y"


def test_files_as_windows_saves_them(load):
    files = {MAIN: INCLUDE, SUB: TASK, LOCAL: "[component.a]\nup = 'y'"}
    saved = {name: "\ufeff" + text.replace("\n", "\r\n") for name, text in files.items()}
    assert load(saved).components == load(files).components


def test_what_has_no_effect_gets_a_notice(load):
    sub = "teardown = 'parallel'\nenv.LOG = 1\n" + TASK
    first, second = load({MAIN: INCLUDE, SUB: sub, LOCAL: "env.LOG = 2"}).notices
    assert first.startswith(f"{SUB}:1: only the main manifest's `teardown` counts")
    assert second == f"{LOCAL}: {SUB} sets LOG again for its components"


ERRORS = {
    f"{MAIN}:2: include: sub does not exist": {MAIN: "\n" + INCLUDE},
    f"{MAIN}:1: include: {SUB} does not exist": {MAIN: INCLUDE, "sub/other": ""},
    "globs are not expanded": {MAIN: "include = 'services/*'"},
    "include: /dev/null is not a file": {MAIN: "include = '/dev/null'"},
    f"{MAIN}:1: include: expected text": {MAIN: "include = [1]"},
    f"{LOCAL}:1: include: sub does not exist": {MAIN: TASK, LOCAL: INCLUDE},
    f"{LOCAL}: is not a file": {MAIN: TASK, f"{LOCAL}/x": ""},
    f"{SUB}:1: include: the includes form a cycle: {MAIN} -> {SUB} -> {MAIN}": {
        SUB: "include = '..'"
    },
    "nest deeper than the limit": {
        SUB: "include = '../0.toml'",
        **{f"{n}.toml": f"include = '{n + 1}.toml'" for n in range(40)},
    },
    f"{MAIN}:2: component.a: is already declared in {SUB}:1": {MAIN: INCLUDE + TASK, SUB: TASK},
    f"P is already declared, in the ports of 'a' ({SUB}:3)": {
        MAIN: INCLUDE + "component.b.ports = 'P'",
        SUB: TASK + "ports = 'P'",
    },
    f"{SUB}: has no components": {SUB: "# cut", SUB_LOCAL: TASK},
    f"{MAIN}: has no components": {MAIN: "", LOCAL: TASK},
    f"{SUB}:1: not valid TOML": {SUB: "[component"},
    f"{SUB}:1: nope: unknown key": {SUB: "nope = 1\n" + TASK},
    f"{SUB}:1: component: expected a table": {SUB: "component = 1"},
    f"{SUB}:1: env.A: ${{U}} is not defined": {SUB: "env.A = '${U}'\n" + TASK},
    f"{SUB}:1: env_file: sub/.env does not exist": {SUB: "env_file = '.env'\n" + TASK},
    f"{SUB_LOCAL}:1: env.A: ${{U}}": {SUB: "env.B = 1\n" + TASK, SUB_LOCAL: "env.A = '${U}'"},
    f"{SUB}:3: component.a.timeout": {SUB: TASK + "timeout = 'x'", LOCAL: "component.a.up = 'y'"},
    f"{LOCAL}:2: component.a.timeout": {SUB: TASK, LOCAL: "[component.a]\ntimeout = 'x'"},
    f"{LOCAL}:1: component.a: expected a table": {SUB: TASK, LOCAL: "component.a = false"},
    f"{LOCAL}:1: component.aa: there is no such component to override; did you mean 'a'": {
        SUB: TASK,
        LOCAL: "component.aa.autostart = false",
    },
}


@pytest.mark.parametrize("message", ERRORS)
def test_an_error_names_the_file_that_holds_the_value(load, message):
    with pytest.raises(ManifestError) as refusal:
        load({MAIN: INCLUDE} | ERRORS[message])
    [error] = refusal.value.errors
    assert message in str(error)


@pytest.mark.parametrize("name", [LOCAL, SUB, SUB_LOCAL])
def test_a_file_of_a_user_who_is_not_trusted_is_refused(load, name):
    require(os.geteuid() == 0, "needs root")
    load({MAIN: INCLUDE, LOCAL: "", SUB: TASK, SUB_LOCAL: ""})
    os.chown(name, 54321, -1)
    with pytest.raises(ManifestError, match=f"{name}:? belongs to another user"):
        load({})
    os.chown(MAIN, 54321, -1)  # which only -f can name
    assert load({}).components
