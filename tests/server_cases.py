"""A sandbox with one server, `db`, of any kind in kinds/cases.toml, and a real client for it."""

import json
import os
import subprocess
import tomllib
from pathlib import Path
from urllib.parse import unquote, urlsplit

import psutil
from sandbox import ROOT, is_alive, require, until
from server_folders import left_by_servers, server_folders, shared_memory, shared_memory_of

from revl.core.errors import RevlError
from revl.manifest.loader import load_manifest
from revl.servers.programs import choose_program

CONDA_TOOLS = Path(os.environ.get("CONDA_TOOLS") or ROOT / ".conda-tools")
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


class Database:
    def __init__(self, box, name, **options):
        """Skips the test if the server is not installed."""
        self.box, self.case, self._memory = box, CASES[name], set()
        if "example" in self.case:
            box.copy_example(self.case["example"])
        if "conda" in self.case:
            own, _, rest = box.env["PATH"].partition(":")
            box.env["PATH"] = f"{own}:{rest}:{CONDA_TOOLS / self.case['conda']}/bin"
        box.env["CLIENTS"] = str(ROOT / "tests/kinds/wire_clients.py")
        for verb in ("add", "show"):
            box.script(verb, "")
            (box.base / "bin" / verb).write_text(
                f"#!/usr/bin/env bash\n{_PARTS_OF_THE_URL}\n{self.case[verb]}\n"
            )
        self.declare(**options)
        server = load_manifest(str(box.folder / "revl.toml"), box.env).components["db"].server
        self.kind = server.kind
        try:
            self.program = choose_program("db", server, "", box.env, "/", os.devnull)
        except RevlError as error:
            require(False, str(error))

    def declare(self, more="", **options):
        self.box.write(
            f'[component.db]\nuse = "{self.case["use"]}"\nwith = {toml(options)}\n{more}'
        )

    def boot(self, *arguments, **options):
        """Returns all that it printed."""
        done = self.box.revl("boot", *arguments, **options)
        if not done.returncode:
            self.url = self.box.json("env")["DB_URL"]
        return done.stdout + done.stderr

    @property
    def password(self):
        return unquote(urlsplit(self.url).password or "")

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
