"""A sandbox with one server, `db`, of any kind in kinds/cases.toml, and a real client for it."""

import json
import os
import subprocess
import tomllib
from urllib.parse import unquote, urlsplit

import psutil
import pytest
from sandbox import ROOT, is_alive, require, until
from server_folders import left_by_servers, server_folders, shared_memory, shared_memory_of

from revl.core.errors import RevlError
from revl.manifest.loader import load_manifest
from revl.servers.programs import choose_program

_WRITTEN = tomllib.loads((ROOT / "tests/kinds/cases.toml").read_text())
CASES = {
    name: {**_WRITTEN.get(case.get("like"), {}), "use": name, **case}
    for name, case in _WRITTEN.items()
}
# `add` and `show` go by DB_URL alone, as an application does.
_PARTS_OF_THE_URL = """
decoded() { printf %b "$(printf %s "$1" | sed 's/%/\\\\x/g')"; }
rest=${DB_URL#*://} user= password= database=
case $rest in *@*) user=${rest%%@*} rest=${rest#*@} ;; esac
case $user in *:*) password=${user#*:} user=${user%%:*} ;; esac
case $rest in */*) database=${rest#*/} rest=${rest%%/*} ;; esac
export user=$(decoded "$user") password=$(decoded "$password") port=${rest#*:}
database=$(decoded "$database")
"""


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f'"{key}" = {toml(item)}' for key, item in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False)


def allow_fetching(box, shared_caches, uid=None):
    """Locks the manifest's packages, or skips the test if conda-forge is out of reach."""
    if os.environ.get("REVL_OFFLINE"):
        pytest.skip("needs conda-forge, and REVL_OFFLINE is set")
    uid = os.geteuid() if uid is None else uid
    (folder := shared_caches / str(uid)).mkdir(exist_ok=True)
    os.chown(folder, uid, -1)
    box.env |= {"REVL_OFFLINE": "", "REVL_CACHE_DIR": str(folder)}
    if "REVL_CHANNEL" in os.environ:
        box.env["REVL_CHANNEL"] = os.environ["REVL_CHANNEL"]
    done = box.revl("lock", code=None)
    require("is out of reach" not in done.stderr, "needs conda-forge, which is out of reach")
    assert done.returncode == 0, done


class Database:
    def __init__(self, box, name, version="", **options):
        """With no version to fetch, it skips the test if the server is not installed."""
        self.box, self.case, self._memory = box, CASES[name], set()
        self.use = f"{self.case['use']}@{version}" if version else self.case["use"]
        if "example" in self.case:
            box.copy_example(self.case["example"])
        box.env["CLIENTS"] = str(ROOT / "tests/kinds/wire_clients.py")
        for verb in self.case.keys() & {"add", "show"}:
            box.script(verb, "")
            (box.base / "bin" / verb).write_text(
                f"#!/usr/bin/env bash\n{_PARTS_OF_THE_URL}\n{self.case[verb]}\n"
            )
        self.declare(**options)
        server = load_manifest(str(box.folder / "revl.toml"), box.env).components["db"].server
        self.kind = server.kind
        if version:
            return
        try:
            self.program = choose_program("db", server, "", box.env, "/", os.devnull)
        except RevlError as error:
            require(False, str(error))

    def declare(self, more="", **options):
        options = self.case.get("with", {}) | options
        self.box.write(f'[component.db]\nuse = "{self.use}"\nwith = {toml(options)}\n{more}')

    def boot(self, *arguments, **options):
        """Returns all that it printed."""
        done = self.box.revl("boot", *arguments, **options)
        if not done.returncode:
            self.env = self.box.json("env")
            self.url = self.env["DB_URL"]
        return done.stdout + done.stderr

    @property
    def password(self):
        return unquote(urlsplit(self.url).password or "") or self.env.get("DB_PASSWORD", "")

    @property
    def status(self):
        return self.box.json("status", code=None)["components"]["db"]

    def client(self, *words, url=None):
        env = self.box.env | {"DB_URL": url or self.url}
        return subprocess.run(words, env=env, capture_output=True, text=True, timeout=60)

    def add(self, word):
        done = self.client("add", word)
        assert done.returncode == 0, done

    def words(self):
        done = self.client("show")
        assert done.returncode == 0, done
        return set(done.stdout.split())

    def kill(self):
        """The server and its workers, with no chance to tidy up."""
        leader = psutil.Process(self.status["pid"])
        self._memory |= shared_memory_of(leader.pid)
        workers = leader.children(recursive=True)
        leader.kill()
        until(lambda: not any(is_alive(process.pid) for process in (leader, *workers)))
        until(lambda: self.status["state"] != "up")

    def assert_gone(self):
        box = self.box
        assert server_folders(box) and left_by_servers(box) == []
        until(lambda: not box.processes(), "the end of every process")
        assert [*(box.base / "tmp").iterdir(), *box.state.glob("**/running/*")] == []
        assert self._memory & shared_memory() == set()
