"""What every kind of server must do. A new kind is a table in cases.toml."""

import os
import subprocess
from pathlib import Path
from urllib.parse import quote, urlsplit

import library_clients
import psutil
import pytest
import sandbox
from ordinary_user import NOBODY, become_ordinary
from server_cases import CASES, Database, allow_fetching
from server_folders import remove_what_servers_left, watch_server_folders

from revl.manifest.syntax.values import KINDS_FOLDER

SHIPPED = [path.stem for path in Path(KINDS_FOLDER).glob("*.toml")]


@pytest.fixture
def box(open_box):
    watch_server_folders(open_box)
    yield open_box
    remove_what_servers_left(open_box)


class LibraryDatabase(Database):
    """Uses the kind's client library, if its case names one."""

    def through_library(self, word=None, env=None):
        return getattr(library_clients, self.case["library"])(env or self.env, word)

    def add(self, word):
        if "library" in self.case:
            self.through_library(word)
        else:
            super().add(word)

    def words(self):
        return self.through_library() if "library" in self.case else super().words()

    def assert_refuses(self, user, password):
        url = urlsplit(self.url)
        if url.username:
            login = quote(user, safe="") + (f":{quote(password, safe='')}" if password else "")
            url = url._replace(netloc=f"{login}@{url.hostname}:{url.port}")
        env = self.env | {"DB_URL": url.geturl(), "DB_USER": user, "DB_PASSWORD": password}
        for word in (None, "stranger"):
            if "library" in self.case:
                with pytest.raises(Exception):  # noqa: B017, as each library has its own
                    self.through_library(word, env)
            else:
                assert self.client("show", url=env["DB_URL"]).returncode


def assert_strangers_are_refused(db):
    for user in (db.env["DB_USER"], *db.case.get("strangers", ())):
        for password in ("", "wrong", user):
            db.assert_refuses(user, password)


def assert_password_is_hidden(db):
    commands = (" ".join(one.info["cmdline"] or ()) for one in psutil.process_iter(["cmdline"]))
    assert not [command for command in commands if db.password in command]
    assert db.password not in db.box.revl("logs").stdout
    search = ["grep", "-rqFf-", "--exclude-dir=packages", db.box.env["REVL_CACHE_DIR"]]
    assert subprocess.run(search, input=db.password.encode()).returncode == 1


def assert_only_loopback(db):
    leader = psutil.Process(db.status["pid"])
    addresses = [one.laddr for one in leader.net_connections("all") if one.laddr]
    assert addresses
    for worker in leader.children(recursive=True):
        try:
            addresses += [one.laddr for one in worker.net_connections("all") if one.laddr]
        except psutil.NoSuchProcess:
            continue
    for address in addresses:
        if isinstance(address, str):
            assert Path(address).parent.stat().st_mode & 0o077 == 0
        else:
            assert address.ip in ("127.0.0.1", "::1")


def assert_edits_of_the_password_arrive(db, options):
    old = db.password
    db.declare(**options | {"password": "another-one"})
    db.boot()
    assert (db.words(), db.password) == ({"fourth"}, "another-one")
    db.assert_refuses(db.env["DB_USER"], old)
    if db.case.get("needs_password"):
        db.declare(**options | {"password": ""})
        assert db.case["needs_password"] in db.boot(code=1)
        db.declare(**options)
    else:
        db.declare(**options | {"password": ""})
    db.boot()
    assert db.words() == {"fourth"}


def servers():
    """An installed one has no version here."""
    for name in sorted({*SHIPPED, *CASES}):
        case = CASES.get(name, {})
        if case.get("installed", "matrix" not in case):
            yield pytest.param(name, "", id=name)
        if version := case.get("fetched"):
            yield pytest.param(name, version, id=f"{name}@{version}-default")
        for version in case.get("matrix", ()):
            yield pytest.param(name, version, id=f"{name}@{version}", marks=pytest.mark.matrix)


@pytest.mark.timeout(1200)
@pytest.mark.parametrize("user", ["root", "ordinary"])
@pytest.mark.parametrize(("name", "version"), list(servers()))
def test_a_kind_conforms(box, name, version, user, shared_caches, monkeypatch):
    """Root has the default credentials and place, and the ordinary user has awkward ones."""
    assert name in CASES, f"{name} needs a table in cases.toml"
    if user == "root" and os.geteuid():
        pytest.skip("needs root")
    options = {"init": "note init", "setup": "note setup"}
    if user == "ordinary":
        options |= CASES[name].get("odd", {}) | {"data": "it's $my/data"}
    db = LibraryDatabase(box, name, version, **options)
    box.folder.chmod(0o700)  # a server that refuses root has a user who cannot enter it
    if user == "ordinary" and not os.geteuid():
        become_ordinary(box)
    if version:
        uid = NOBODY if user == "ordinary" and not os.geteuid() else None
        allow_fetching(box, shared_caches, uid)
        monkeypatch.setattr(sandbox, "PATIENCE", 200)  # for a download, or a start of OpenSearch

    assert f"{db.kind.name} {version or db.program.version}" in db.boot("--locked")
    assert box.take_events() == ["init", "setup"]
    db.add("first")
    password = db.password
    if db.kind.has_password:
        assert password == options["password"] if "password" in options else len(password) >= 32
        assert_strangers_are_refused(db)
        assert_password_is_hidden(db)
    assert_only_loopback(db)

    box.revl("teardown")
    db.assert_gone()
    bare = db.case.get("bare", "true")
    db.declare(**options | {"setup": f'note setup; {bare} > "$SANDBOX/seen"'})
    db.boot()
    assert (db.words(), db.password) == ({"first"}, password)
    if db.kind.client:
        assert (box.base / "seen").read_text().split() == ["first"]
    assert box.take_events() == ["setup"]
    db.declare(**options)
    db.boot()

    box.revl("snapshot", "save", "one")
    db.add("second")
    assert db.words() == {"first", "second"}
    box.revl("snapshot", "restore", "one")
    assert db.words() == {"first"}

    db.add("third")
    db.kill()
    db.boot()
    assert db.words() == (set() if db.case.get("forgets") else {"first", "third"})

    box.take_events()
    box.revl("reset", "--yes")
    assert box.take_events() == ["init", "setup"]
    db.add("fourth")
    assert db.words() == {"fourth"}

    if db.kind.has_password:
        assert_edits_of_the_password_arrive(db, options)

    db.kill()
    box.revl("teardown")
    db.assert_gone()
