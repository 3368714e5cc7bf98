"""A user's own kind gets the checks and the error lines of a manifest, and a JSON Schema."""

import json
import tomllib
from pathlib import Path

import jsonschema
import pytest
from sandbox import EXAMPLES

from revl.manifest.loader import load_manifest
from revl.manifest.syntax.errors import ManifestError
from revl.manifest.syntax.values import KINDS_FOLDER

WHOLE = 'programs = ["sh"]\nrun = "exec sleep 9"\nready = { tcp = "${port}" }\n'
# A fourth line, and what is said of it. An editor can tell the first kind of mistake too.
MISSHAPEN = {
    'compannions = ["x"]': "companions",
    'stop_signal = "NOPE"': "stop_signal",
    "in_memory = 1": "true or false",
    'based_on = "reddis"': "redis",
    'based_on = "redis@7"': "takes no version",
}
MISTAKEN = {
    'url = "x://${prot}"': "${prot} is not defined",
    'fixed = ["port"]': "can only list",
    "settings = { a = 1 }": "without `setting`",
    'recover = "true"': "without `lock_file`",
    'wrappers = { "a ../b" = "true" }': "'../b' is not the name of a program",
    'based_on = "own.toml"': "leads back to this file",
    'based_on = "absent.toml"': "there is no file",
}


def load(box, kind, options=""):
    box.write(kind, "own.toml").write(f'[component.db]\nuse = "./own.toml"\nwith = {{ {options} }}')
    return load_manifest(str(box.folder / "revl.toml"), {})


@pytest.mark.parametrize(("line", "said"), (MISSHAPEN | MISTAKEN).items())
def test_an_error_names_its_line(box, line, said):
    with pytest.raises(ManifestError) as refusal:
        load(box, WHOLE + line)
    [error] = refusal.value.errors
    assert error.file.endswith("own.toml") and (error.line, error.source) == (4, line)
    assert said in str(error)


def test_a_boot_reports_every_error_and_runs_nothing(box):
    box.write('programs = ["sh"]\nready = { log = "(" }', "own.toml")
    box.write("[component.a]\nuse = './own.toml'\n[component.b]\nuse = './own.toml'")
    said = box.revl("boot", code=2).stderr
    assert said.count("own.toml:2: ready.log") == said.count("a kind needs `run`") == 1
    box.edit("own.toml", "absent.toml")
    assert "revl.toml:2" in box.revl("boot", code=2).stderr
    box.assert_nothing_left()


@pytest.mark.parametrize(
    ("kind", "options", "said"),
    [
        (WHOLE, 'database = "x"', "own has no database"),
        (WHOLE, "settings = { a = 1 }", "own has no settings"),
        ('based_on = "mariadb"', 'settings = { Bind_Address = "x" }', "is set by revl"),
    ],
)
def test_with_takes_only_what_the_kind_has(box, kind, options, said):
    with pytest.raises(ManifestError, match=f"revl.toml:3: .*{said}"):
        load(box, kind, options)


def test_a_kind_takes_what_it_lacks_from_its_base(box):
    (box.folder / "team").mkdir()
    box.write('based_on = "redis"\nfolders = ["bin"]\nsettings = { hz = 5 }', "team/base.toml")
    manifest = load(box, 'based_on = "team/base.toml"\ndatabase = 2\nsettings = { x = false }')
    kind = manifest.components["db"].server.kind
    assert (kind.name, kind.database, kind.client) == ("own", "2", "redis-cli")
    assert kind.settings == {"appendonly": "yes", "hz": "5", "x": "no"}
    assert kind.folders == (str(box.folder / "team/bin"),)
    assert {"own.toml", "base.toml"} <= {Path(path).name for path in manifest.sources}


def test_the_schema_accepts_every_kind_and_refuses_mistakes(box):
    schema = json.loads(box.revl("schema", "--kind").stdout)
    jsonschema.Draft202012Validator.check_schema(schema)
    validator = jsonschema.Draft202012Validator(schema)
    for path in (*Path(KINDS_FOLDER).glob("*.toml"), *EXAMPLES.glob("*/kinds/*.toml")):
        validator.validate(tomllib.loads(path.read_text()))
    validator.validate(tomllib.loads(WHOLE))
    for text in ('programs = ["sh"]', *(WHOLE + line for line in MISSHAPEN)):
        assert not validator.is_valid(tomllib.loads(text)), text
    box.revl("schema", "--kind", "--local", code=2)
