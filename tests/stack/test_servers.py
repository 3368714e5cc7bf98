"""The built-in servers. They are slow to initialise, so each test checks much in few boots."""

import glob
import os
import shutil
import socket
import subprocess
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import psutil
import pytest
from ordinary_user import become_ordinary
from sandbox import is_alive, require, until
from server_folders import (
    left_by_servers,
    remove_what_servers_left,
    server_folders,
    watch_server_folders,
)

from revl.manifest.kinds.server_kinds import SERVERS
from revl.manifest.loader import load_manifest

PSQL = max(glob.glob("/usr/lib/postgresql/*/bin/psql"), default="psql")


class Kind(NamedTuple):
    """Shell lines that keep a set of words in the server, and what it logs in a clean stop."""

    program: str
    client: str  # which has $user, $password, $port and $database
    create: str
    add: str
    show: str
    stopped: str


SQL = (
    'ask "CREATE TABLE IF NOT EXISTS words (word varchar(20))"',
    "ask \"INSERT INTO words VALUES ('$1')\"",
    'ask "SELECT DISTINCT word FROM words"',
)
KINDS = {
    "postgres": Kind(
        PSQL,
        f"PGPASSWORD=$password {PSQL} -XAtqw -h 127.0.0.1 -p $port -U $user -d $database -c",
        *SQL,
        "database system is shut down",
    ),
    "redis": Kind(
        "redis-server",
        "env ${password:+REDISCLI_AUTH=$password} redis-cli -e -p $port -n $database",
        "ask PING",
        'ask SADD words "$1"',
        "ask SMEMBERS words",
        "ready to exit",
    ),
    "mariadb": Kind(
        "/usr/sbin/mariadbd",
        "MYSQL_PWD=$password mariadb --no-defaults -N -h 127.0.0.1 -P $port -u $user $database -e",
        *SQL,
        "mariadbd: Shutdown complete",
    ),
}
MIGRATE = 'note setup; create && for file in migrations/*; do add "$(cat $file)" || exit; done'


@pytest.fixture
def box(open_box):
    watch_server_folders(open_box)
    yield open_box
    remove_what_servers_left(open_box)


def prepare(box, name, is_ordinary=False, options=""):
    kind = KINDS[name]
    require(shutil.which(kind.program), f"needs Debian's server of {name}")
    parse = 'IFS=":/@" read -r _ _ _ user password _ port database <<END\n$DB_URL\nEND'
    box.script("ask", f'{parse}\n{kind.client} "$@"')
    box.script("create", kind.create)
    box.script("add", f'[ "$1" != bad ] && {kind.add} > /dev/null')
    box.script("show", kind.show)
    box.script("migrate", MIGRATE)
    (box.folder / "migrations").mkdir()
    box.write("first", "migrations/1").write(f"""
        [component.db]
        use = "{name}"
        with = {{ setup = "migrate", inputs = ["migrations"]{options} }}
    """)
    box.take_events()
    if is_ordinary:
        become_ordinary(box)


def url_of(box):
    return box.json("env")["DB_URL"]


def pid_of(box):
    return box.json("status", code=None)["components"]["db"]["pid"]


def client(box, url, *words, code=0):
    done = subprocess.run(words, env=box.env | {"DB_URL": url}, capture_output=True, text=True)
    assert bool(done.returncode) == bool(code), done
    return sorted(done.stdout.split())


def assert_gone(box):
    assert server_folders(box) and left_by_servers(box) == []
    assert box.processes() == list((box.base / "tmp").iterdir()) == []


def assert_private(box, url):
    password = urlsplit(url).password
    assert len(password) >= 32
    for wrong in ("", "0" * len(password)):
        client(box, url.replace(password, wrong), "show", code=1)
    assert not [p for p in psutil.process_iter(["cmdline"]) if password in str(p.info)]
    assert (
        subprocess.run(["grep", "-rqFf-", box.base / "cache"], input=password.encode()).returncode
        == 1
    )
    assert password not in box.revl("logs").stdout
    sockets = psutil.Process(pid_of(box)).net_connections("all")
    for address in (one.laddr for one in sockets if one.laddr):
        if isinstance(address, str):
            assert Path(address).parent.stat().st_mode & 0o077 == 0
        else:
            assert address.ip == "127.0.0.1"


@pytest.mark.parametrize(
    ("name", "is_ordinary"), [("postgres", False), ("redis", True), ("mariadb", False)]
)
def test_throwaway_data_lasts_as_long_as_its_stack_and_never_reaches_the_next(
    box, name, is_ordinary
):
    prepare(box, name, is_ordinary)
    box.revl("boot")
    url = url_of(box)
    client(box, url, "add", "mine")
    assert_private(box, url)

    worktree = box.base / "worktree"
    shutil.copytree(box.folder, worktree)
    for _ in range(2):
        done = box.revl("run", "--", "sh", "-c", "show && add theirs", cwd=worktree)
        assert done.stdout.split() == ["first"] and "restored" in done.stderr
    assert box.take_events() == ["setup"]
    assert len(os.listdir(box.base / "cache/entries")) == 1

    box.revl("restart", "db")
    pid = pid_of(box)
    supervisor = psutil.Process(box.json("status")["supervisor"])
    supervisor.kill()
    until(lambda: not is_alive(supervisor.pid))
    box.write("bad", "migrations/2")
    assert "db[setup]" in box.revl("boot", code=1).stderr
    assert client(box, url, "show") == ["first", "mine"]
    box.write("second", "migrations/2").revl("boot")
    assert pid_of(box) == pid
    box.edit("with =", 'env = { ADDED = "1" }\nwith =')
    box.revl("boot")
    assert pid_of(box) != pid
    assert client(box, url, "show") == ["first", "mine", "second"]
    assert len(os.listdir(box.base / "cache/entries")) == 1, "data that was used is never stored"

    stops = box.revl("logs").stdout.count(KINDS[name].stopped)
    with socket.create_connection(("127.0.0.1", urlsplit(url).port)):
        box.revl("teardown")
    assert box.revl("logs").stdout.count(KINDS[name].stopped) == stops + 1
    assert_gone(box)


@pytest.mark.parametrize(
    ("name", "is_ordinary"),
    [("postgres", False), ("postgres", True), ("redis", False), ("mariadb", True)],
)
def test_data_that_lasts(box, name, is_ordinary):
    data = box.folder / "it's $my/data"
    prepare(box, name, is_ordinary, ', data = "it\'s $my/data"')
    box.folder.chmod(0o700)  # under root, PostgreSQL's user cannot enter it
    box.revl("boot")
    client(box, url_of(box), "add", "mine")
    assert "another stack is using" in box.revl("boot", "--name", "other", code=1).stderr
    assert os.path.exists(f"{data}.in-use")
    if name == "redis":  # a copy of the checkout has the link too
        shutil.copytree(box.folder, box.base / "copy", symlinks=True)
        box.revl("run", "--", "true", cwd=box.base / "copy")
    box.revl("teardown")

    box.write("second", "migrations/2").edit("with =", 'stop_timeout = "20s"\nwith =')
    assert sorted(box.revl("run", "show").stdout.split()) == ["first", "mine", "second"]
    assert box.events() == ["setup"] * (3 if name == "redis" else 2)

    file, start, said = {
        "postgres": ("PG_VERSION", b"11", "incompatible"),
        "redis": ("dump.rdb", b"REDIS0099", "version 99"),
        "mariadb": ("ib_logfile0", b"Next", "InnoDB"),
    }[name]
    with (data / file).open("r+b") as stream:
        stream.write(start)
    before = (data / file).read_bytes()
    assert said in box.revl("boot", code=1).stderr
    assert (data / file).read_bytes() == before
    assert os.listdir(data.parent) == ["data"]
    assert_gone(box)


def test_postgres_stops_with_a_transaction_open_and_refuses_a_folder_of_other_files(box):
    prepare(box, "postgres", options=', data = "migrations"')
    assert "holds no data of postgres" in box.revl("boot", code=1).stderr
    assert sorted(os.listdir(box.folder)) == ["migrations", "revl.toml"]
    assert os.listdir(box.folder / "migrations") == ["1"]

    box.write("[component.db]\nuse = 'postgres'").revl("boot")
    session = box.start(url_of(box), "-XAtq", program=[PSQL], stdin=subprocess.PIPE)
    print("BEGIN; CREATE TABLE t (); SELECT 1;", file=session.stdin, flush=True)
    assert session.stdout.readline() == "1\n"
    box.revl("teardown")
    assert KINDS["postgres"].stopped in box.revl("logs").stdout
    box.finish(session, None)
    assert_gone(box)


def test_keys_beside_use_win_and_what_needs_it_gets_its_variables(box):
    prepare(box, "redis")
    box.write("""
        [component.db]
        use = "redis"
        ports = ["EXTRA"]
        ready = { command = "ask PING && note probed" }
        stop = "note stopped; ask SHUTDOWN"
        [component.app]
        needs = "db"
        up = 'add app && test "$DB_PORT" != "$EXTRA" && note app'
    """)
    assert "requirepass" in box.revl("plan", "--commands").stdout
    assert box.revl("run", "show").stdout == "app\n"
    assert box.events() == ["probed", "app", "stopped"]
    assert_gone(box)


@pytest.mark.parametrize("key", ['stop = "ask SHUTDOWN NOSAVE"', 'stop_signal = "KILL"'])
def test_a_server_that_may_not_save_is_not_stopped_for_the_cache(box, key):
    prepare(box, "redis")
    box.edit("with =", f"{key}\nwith =")
    assert box.revl("run", "show").stdout == "first\n"
    assert not list(box.base.glob("cache/entries/*"))


def test_another_version_of_the_server_has_its_own_entry(box):
    prepare(box, "redis")
    (box.base / "bin/redis-server").symlink_to("installed")
    for version in (1, 1, 2):
        box.script("installed", f'exec {shutil.which("redis-server")} "$@"  # {version}')
        box.revl("run", "true")
    assert box.events() == ["setup", "setup"]


def test_a_missing_server_names_its_package(box):
    if glob.glob("/opt/homebrew/opt/redis*") + glob.glob("/usr/local/opt/redis*"):
        pytest.skip("Homebrew's Redis is found without PATH")
    box.write("[component.db]\nuse = 'redis'")
    env = {"PATH": str(box.base / "bin"), "CONDA_PREFIX": "", "HOMEBREW_PREFIX": ""}
    assert "redis-server in Debian" in box.revl("boot", code=1, env=env).stderr
    box.assert_nothing_left()


@pytest.mark.parametrize("name", SERVERS)
def test_homebrews_and_condas_programs_are_found_off_path(box, name):
    kind = SERVERS[name]

    def install(folder):
        (box.base / folder).mkdir(parents=True)
        for program in filter(None, (kind.programs[0], kind.companion)):
            (box.base / folder / program).touch(0o755)
        return str(box.base / folder / kind.programs[0])

    def found(**env):
        manifest = load_manifest(str(box.folder / "revl.toml"), {"PATH": "", **env})
        return manifest.components["db"].server.program

    box.write(f"[component.db]\nuse = '{name}'")
    brew = {"HOMEBREW_PREFIX": str(box.base / "brew")}
    install(f"brew/opt/{kind.formulas[0]}@9/bin")
    assert install(f"brew/opt/{kind.formulas[0]}@16/bin") == found(**brew)
    assert install("conda/bin") == found(**brew, CONDA_PREFIX=str(box.base / "conda"))
