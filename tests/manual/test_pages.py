"""Runs every example of the manual. Those of docs/agents.md have a test of their own."""

import json
import os
import shutil

import pytest
from page_runner import blocks_in, follow_page
from sandbox import ROOT, require
from server_cases import allow_fetching
from server_folders import left_by_servers, remove_what_servers_left, watch_server_folders

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PAGES = [page for page in PAGES if blocks_in(page) and page.name != "agents.md"]

# What a page takes the reader's project to have.
PROJECTS = {
    "daily": {"schema.sql": ""},
    "recipes": {"requirements.txt": ""},
    "python": {"revl.toml": "[component.web]\nrun = 'serve web'"},
    "reuse": {
        "package.json": json.dumps({"scripts": {"prepare": "mkdir -p node_modules/left-pad"}}),
        "package-lock.json": json.dumps({"lockfileVersion": 3, "packages": {"": {}}}),
        "generate-client.sh": '#!/bin/sh\necho "${API_PORT:?}" > client.js',
    },
}
NEEDS = {"reuse": ["npm"], "recipes": ["redis-server", "psql"], "testing": ["strace", "psql"]}
# Docker needs an engine, so a script stands in for it.
DOCKER = 'note "docker $1"; [ $1 != start ] || { echo Ready to accept connections; sleep 1000; }'


@pytest.mark.timeout(600)
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_page_works_as_written(page, open_box, shared_caches):
    box, blocks = open_box, blocks_in(page)
    for program in ("curl", "git", *NEEDS.get(page.stem, ())):
        require(shutil.which(program), f"needs {program}")
    if any("postgres@17" in text or "postgres:17" in text for _, _, text in blocks):
        allow_fetching(box.write("component.db.use = 'postgres@17'"), shared_caches)
        for name in ("revl.toml", "revl.lock"):
            (box.folder / name).unlink()
    for name, text in PROJECTS.get(page.stem, {}).items():
        (box.write(text, name).folder / name).chmod(0o755)
    box.script("docker", DOCKER)
    box.env |= {"PAGER": "cat", "GIT_CONFIG_GLOBAL": os.devnull, "npm_config_offline": "true"}
    for role in ("AUTHOR", "COMMITTER"):
        box.env |= {f"GIT_{role}_NAME": "test", f"GIT_{role}_EMAIL": "test@example.org"}
    watch_server_folders(box)
    try:
        follow_page([block for block in blocks if not is_run_by_ci(block)], box)
        assert [*box.processes(), *left_by_servers(box)] == []
    finally:
        remove_what_servers_left(box)
    if page.stem == "tutorial":
        assert (box.folder / "reply.txt").read_text() == "My notes\nbuy milk\ncall Ada\n"
        assert not (box.folder / "uploads").exists()
    if page.stem == "recipes":
        assert box.events() == ["docker create", "docker start", "docker rm"]


def is_run_by_ci(block):
    """The README's two commands, one of which runs this suite."""
    return all(line.startswith("python3 -m venv .venv") for line in block[2].splitlines())
