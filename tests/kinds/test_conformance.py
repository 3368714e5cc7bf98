"""What every kind of server must do. A new kind, or a version of one, is a table in cases.toml."""

import os
import subprocess
from pathlib import Path
from urllib.parse import quote, urlsplit

import psutil
import pytest
from ordinary_user import become_ordinary
from server_cases import CASES, Database
from server_folders import remove_what_servers_left, watch_server_folders

from revl.manifest.syntax.values import KINDS_FOLDER

SHIPPED = [path.stem for path in Path(KINDS_FOLDER).glob("*.toml")]


@pytest.fixture
def box(open_box):
    watch_server_folders(open_box)
    yield open_box
    remove_what_servers_left(open_box)


def assert_strangers_are_refused(db):
    url = urlsplit(db.url)
    for user in (url.username, *map(quote, db.case.get("strangers", ()))):
        for login in (f"{user}@", f"{user}:wrong@"):
            stranger = url._replace(netloc=f"{login}{url.hostname}:{url.port}").geturl()
            assert db.client("show", url=stranger).returncode, f"{stranger} got in"


def assert_password_is_hidden(db):
    commands = (" ".join(one.info["cmdline"] or ()) for one in psutil.process_iter(["cmdline"]))
    assert not [command for command in commands if db.password in command]
    assert db.password not in db.box.revl("logs").stdout
    search = ["grep", "-rqFf-", db.box.base / "cache"]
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


@pytest.mark.timeout(300)
@pytest.mark.parametrize("user", ["root", "ordinary"])
@pytest.mark.parametrize("name", sorted({*SHIPPED, *CASES}))
def test_a_kind_conforms(box, name, user):
    """Root has the default credentials and place, and the ordinary user has awkward ones."""
    assert name in CASES, f"{name} needs a table in cases.toml"
    if user == "root" and os.geteuid():
        pytest.skip("needs root")
    options = {"init": "note init", "setup": "note setup"}
    if user == "ordinary":
        options |= CASES[name].get("odd", {}) | {"data": "it's $my/data"}
    db = Database(box, name, **options)
    box.folder.chmod(0o700)  # a server that refuses root has a user who cannot enter it
    if user == "ordinary" and not os.geteuid():
        become_ordinary(box)

    assert db.program.version in db.boot()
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
    bare = db.case.get("bare", "show")
    db.declare(**options | {"setup": f'note setup; {bare} > "$SANDBOX/seen"'})
    db.boot()
    assert (db.words(), db.password) == ({"first"}, password)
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

    db.kill()
    box.revl("teardown")
    db.assert_gone()
