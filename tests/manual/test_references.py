"""Holds the docs and the examples to the product."""

import json
import re
import subprocess
import tomllib

import jsonschema
import pytest
import typer
from sandbox import EXAMPLES, REVL, ROOT

from revl.cli.parsing.parameters import COMMANDS
from revl.cli.parsing.typer_app import build_app

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *EXAMPLES.glob("*/*.md")]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


MANIFESTS = {
    f"{p.name}-{n}": text for p in sorted(PAGES) for n, text in enumerate(blocks(p, "toml"))
}
MANIFESTS |= {path.parent.name: path.read_text() for path in sorted(EXAMPLES.glob("*/revl.toml"))}


@pytest.fixture(scope="module")
def schema():
    return json.loads(subprocess.check_output([*REVL, "schema"]))


@pytest.mark.parametrize("name", MANIFESTS)
def test_each_manifest_passes_the_schema(name, schema):
    jsonschema.validate(tomllib.loads(MANIFESTS[name]), schema)


def test_every_key_is_described_in_the_schema_and_the_reference(schema):
    reference = "".join(
        (ROOT / f"docs/{page}.md").read_text() for page in ("manifest", "databases")
    )
    for table in (schema, *schema["$defs"].values()):
        for key, value in table["properties"].items():
            assert value["description"]
            assert re.search(rf"[`\[]{key}\b", reference), key


@pytest.mark.parametrize("name", COMMANDS)
def test_every_option_is_in_the_reference_and_help_has_an_example(name):
    command = typer.main.get_command(build_app()).commands[name]
    reference = (ROOT / "docs/commands.md").read_text()
    assert re.search(rf"\n\| (`\w+`, )*`{name}\b", reference) and f"revl {name}" in command.epilog
    for option in (p for p in command.params if p.opts[0].startswith("-")):
        assert any(re.search(rf"[`\[ ]{flag}\b", reference) for flag in option.opts), option.opts


def test_links_lead_somewhere():
    for page in PAGES:
        for link in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text()):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {link}"
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else ()
            slugs = [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
            assert not anchor or anchor in slugs, f"{page.name}: {link}"
