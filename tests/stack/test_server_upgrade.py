"""Servers that release 0.2.0 has started, and that are still up when a newer revl takes over."""

import glob
import shutil
import subprocess
import sys
from urllib.parse import urlsplit

import pytest
from killing import kill_all
from sandbox import ROOT, require

RELEASE = "2520a75"
# What writes a row, and what prints it, given the server's URL in $1.
MARIADB = """set -- $(echo "$1" | tr :@/ '   ')
MYSQL_PWD=$3 mariadb --no-defaults -N -h "$4" -P "$5" -u "$2" "$6" -e"""
CLIENTS = {
    "postgres": ('psql "$1" -XAtc "create table t as select 7"', 'psql "$1" -XAtc "table t"'),
    "redis": ('redis-cli -u "$1" set row 7', 'redis-cli -u "$1" get row'),
    "mariadb": (f'{MARIADB} "create table t as select 7"', f'{MARIADB} "select * from t"'),
}


@pytest.fixture(scope="session")
def old_revl(tmp_path_factory):
    archive = subprocess.run(["git", "archive", RELEASE, "src"], cwd=ROOT, capture_output=True)
    require(not archive.returncode, "the history of the repository is absent")
    folder = tmp_path_factory.mktemp("release")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return {"program": [sys.executable, "-m", "revl"], "env": {"PYTHONPATH": str(folder / "src")}}


class OldStack:
    def __init__(self, box, old_revl, servers):
        """`servers` has the kind and the `data` of each."""
        self.box, self.kinds = box, {name: kind for name, (kind, _) in servers.items()}
        for kind in self.kinds.values():
            program = {"postgres": "psql", "redis": "redis-server", "mariadb": "mariadb"}[kind]
            require(shutil.which(program), f"{kind} is not installed")
        box.write(
            "".join(
                f'[component.{name}]\nuse = "{kind}"\nwith = {{ {data} }}\n'
                for name, (kind, data) in servers.items()
            )
        )
        assert "0.2.0" in box.revl("--version", **old_revl).stdout
        # Two MariaDB servers that initialise at once delete each other's temporary tables.
        box.revl("boot", "--jobs", "1", **old_revl)
        self.passwords = {}
        for name, url in self._urls(**old_revl).items():
            self.passwords[name] = urlsplit(url).password
            self._client(name, url, 0)

    def _urls(self, **options):
        variables = [f"{name.upper()}_URL" for name in self.kinds]
        found = self.box.revl("run", "-q", "--", "printenv", *variables, **options).stdout.split()
        return dict(zip(self.kinds, found, strict=True))

    def _client(self, name, url, which):
        command = ["sh", "-c", CLIENTS[self.kinds[name]][which], "sh", url]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    def assert_rows_last(self):
        for _ in range(2):
            self.box.revl("boot")
            for name, url in self._urls().items():
                assert self._client(name, url, 1) == "7\n", name
                assert urlsplit(url).password == self.passwords[name], name
            self.box.revl("teardown")
        self.box.assert_nothing_left()
        assert not glob.glob(f"{self.box.folder}/*.in-use")


@pytest.mark.parametrize("first", ["boot", "teardown", "restart", "kill"])
def test_rows_and_passwords_last(open_box, old_revl, first):
    servers = {kind: (kind, "") for kind in CLIENTS}
    servers |= {f"{kind}_named": (kind, f'data = "{kind}"') for kind in CLIENTS}
    stack = OldStack(open_box, old_revl, servers)
    if first == "kill":
        for name in ("redis", "redis_named"):  # 0.2.0 had it write nothing until it stopped
            url = stack._urls(**old_revl)[name]
            subprocess.run(["redis-cli", "-u", url, "save"], check=True, capture_output=True)
        kill_all(open_box)
    else:
        open_box.revl(first, *(servers if first == "restart" else ()))
    stack.assert_rows_last()


def test_a_kill_of_the_old_supervisor_loses_nothing_that_is_only_in_memory(open_box, old_revl):
    stack = OldStack(open_box, old_revl, {"db": ("redis", "")})
    open_box.kill_supervisor()
    stack.assert_rows_last()


@pytest.mark.parametrize("edit", ["data = false", 'data = "taken"', "kind", "removal"])
def test_an_edit_in_the_first_boot_loses_nothing(open_box, old_revl, edit):
    box, stack = open_box, OldStack(open_box, old_revl, {"db": ("redis", "")})
    manifest = (box.folder / "revl.toml").read_text()
    (box.folder / "taken").mkdir()
    box.touch("project/taken/other")
    if edit == "kind":
        box.edit("redis", "postgres")
        assert "revl teardown db" in box.revl("boot", code=1).stderr
    elif edit == "removal":
        assert "stays in" in box.write('[component.other]\nup = "true"').revl("boot").stderr
    else:
        box.edit("{  }", f"{{ {edit} }}")
        assert f"stays in {box.state}" in box.revl("boot").stderr
    box.revl("teardown")
    box.write(manifest)
    stack.assert_rows_last()


def test_deleting_its_data_asks_first(open_box, old_revl):
    stack = OldStack(open_box, old_revl, {"db": ("redis", "")})
    assert "the data of db" in open_box.revl("teardown", "--delete-data", code=1).stderr
    stack.assert_rows_last()
