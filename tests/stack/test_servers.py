"""The built-in servers, beyond what tests/kinds asks of them all.

They are slow to initialise, so each test checks much in few boots, and takes Redis where it can.
"""

import glob
import os
import shutil
import subprocess
from pathlib import Path

import psutil
import pytest
from sandbox import until
from server_cases import Database, allow_fetching
from server_folders import remove_what_servers_left, server_folders, watch_server_folders

from revl.manifest.loader import load_manifest
from revl.manifest.syntax.values import shipped_kinds
from revl.servers.programs import choose_program

MIGRATE = (
    "note setup; for file in migrations/*; do w=$(cat $file); [ $w != bad ] && add $w || exit; done"
)
MIGRATED = {"setup": MIGRATE, "inputs": ["migrations"]}
# A server that starts at once and has nothing in memory, for what is the same for every kind.
FAKE = """
programs = ["sh"]
run = '''
trap '[ ! -e "$SANDBOX/cannot-save" ]; exit $?' TERM
echo $$ > "$SANDBOX/pid"; echo serving
sleep 1000 & wait
'''
ready = { log = "serving" }
"""


@pytest.fixture
def box(open_box):
    watch_server_folders(open_box)
    (open_box.folder / "migrations").mkdir()
    open_box.write("first", "migrations/1")
    yield open_box
    remove_what_servers_left(open_box)


def ask(box, *arguments):
    return box.revl("connect", "db", "--", *arguments).stdout.splitlines()


def entries(box):
    return list(box.base.glob("cache/entries/*"))


def use_fake(box, setup):
    box.write(FAKE, "fake.toml").write(f"""
        [component.db]
        use = "./fake.toml"
        with = {{ setup = '{setup}', inputs = ["migrations"] }}
    """)


def test_postgres_data_is_cached_only_while_it_is_new(box):
    db = Database(box, "postgres", **MIGRATED)
    db.boot()
    db.add("mine")
    shutil.copytree(box.folder, worktree := box.base / "worktree")
    for _ in range(2):
        done = box.revl("run", "--", "sh", "-c", "show && add theirs", cwd=worktree)
        assert done.stdout.split() == ["first"] and "restored" in done.stderr
    assert box.take_events() == ["setup"]

    box.kill_supervisor()
    box.write("bad", "migrations/2")
    said = db.boot(code=1)
    assert "db[setup]" in said and "`init`" in said and "revl reset db" in said
    box.write("second", "migrations/2")
    db.boot()
    assert db.words() == {"first", "mine", "second"}
    assert len(entries(box)) == 1

    session = box.start("connect", "db", "--", "-XAtq", stdin=subprocess.PIPE)
    print("BEGIN; CREATE TABLE t (); SELECT 1;", file=session.stdin, flush=True)
    assert session.stdout.readline() == "1\n"
    assert db.password not in str(psutil.Process(session.pid).cmdline())
    box.revl("teardown")
    assert "database system is shut down" in box.revl("logs").stdout.splitlines()[-1]
    box.finish(session, None)
    db.assert_gone()


def test_postgres_answers_as_in_docker_and_takes_edits_that_its_data_can(box):
    options = {"username": "ann", "database": "shop", "password": "one"}
    db = Database(box, "postgres", **options)
    box.env |= {"TZ": "Asia/Tokyo", "PGHOST": "/nowhere", "PGDATABASE": "other"}
    db.boot()
    queries = {
        "SELECT current_user, current_database()": "ann|shop",
        "SELECT lower('É'), 'É' ILIKE 'é'": "é|t",
        "CREATE EXTENSION pg_trgm; SELECT similarity('привет', 'ПРИВЕТ')": "1",
        "SELECT w FROM unnest('{Banana,apple}'::text[]) w ORDER BY w LIMIT 1": "apple",
        "SHOW timezone": "UTC",
    }
    assert ask(box, "-XAtq", *(f"--command={one}" for one in queries)) == list(queries.values())
    db.add("mine")

    for word in ("username", "database"):
        db.declare(**options | {word: "another"})
        assert "revl reset db" in db.boot(code=1)
        assert db.words() == {"mine"}
    old_url = db.url
    db.declare(**options | {"password": "two", "settings": {"max_connections": 17, "jit": False}})
    db.boot()
    assert (db.password, db.words()) == ("two", {"mine"})
    assert db.client("show", url=old_url).returncode
    assert ask(box, "-XAt", "-c", "SHOW max_connections", "-c", "SHOW jit") == ["17", "off"]


def test_a_locale_sets_the_order_of_new_data(box):
    Database(box, "postgres", locale="sv-SE", init="psql -XAtc \"SELECT 'z' < 'ä'\" > answer")
    box.revl("run", "true")
    assert (box.folder / "answer").read_text() == "t\n"


def test_postgres_recovers_from_what_kills_and_cleaners_leave(box):
    db = Database(box, "postgres", data=".data/db")
    (draft := box.folder / ".data/db.revl-new").mkdir(parents=True)
    (draft / "PG_VERSION").write_text("half")
    db.boot()
    assert not draft.exists()
    db.add("mine")

    for folder in server_folders(box):
        shutil.rmtree(folder)
    db.add("more")
    db.kill()
    lock = box.folder / ".data/db/postmaster.pid"
    bystander = box.start(
        "1000", program=["sleep"], user=lock.stat().st_uid if not os.geteuid() else None
    )
    lock.write_text(f"{bystander.pid}\n" + lock.read_text().partition("\n")[2])
    db.boot()
    assert db.words() == {"mine", "more"} and bystander.poll() is None
    bystander.kill()
    bystander.wait()

    db.kill()
    box.revl("teardown")
    db.assert_gone()


def test_path_chooses_the_version_of_new_data_and_old_data_keeps_its_own(box, shared_caches):
    db = Database(box, "postgres")
    major = db.program.version.partition(".")[0]
    if major == "17":
        pytest.skip("needs another version than 17 as well")
    box.edit('"postgres"', '"postgres@17"')
    allow_fetching(box, shared_caches)
    found = box.revl("run", "--private", "--", "sh", "-c", 'echo "$REVL_DB_BIN"')
    newer = found.stdout.strip()
    db.declare()
    db.boot()
    db.add("mine")
    box.revl("teardown")

    db.declare(f'env = {{ PATH = "{newer}:${{PATH}}" }}')
    assert f"postgres {major}." in db.boot()
    box.edit('"postgres"', '"postgres@17"')
    said = db.boot(code=1)
    assert f'use = "postgres@{major}"' in said and "revl reset db" in said
    assert db.words() == {"mine"}
    box.edit('"postgres@17"', '"postgres"')
    assert "postgres 17." in box.revl("run", "--private", "true").stderr


def test_mariadb_answers_as_in_docker_and_opens_the_data_of_0_2_0(box):
    db = Database(box, "mariadb", data="old", settings={"max_connections": 17})
    installer = ["mariadb-install-db", "--no-defaults", f"--datadir={box.folder}/old"]
    flags = ["--auth-root-authentication-method=normal", "--skip-test-db", "--skip-name-resolve"]
    subprocess.run(
        [*installer, *flags, "--innodb-log-file-size=8M"], check=True, capture_output=True
    )
    (box.base / ".my.cnf").write_text("[client]\nport = 1\nuser = another\n")
    box.env |= {"TZ": "Asia/Tokyo", "HOME": str(box.base)}
    db.boot()
    assert db.url.startswith("mysql://root:") and db.url.endswith("/app")
    queries = {
        "SELECT @@system_time_zone, @@max_connections, database()": "UTC\t17\tapp",
        "SET time_zone = 'Europe/Paris'; SELECT from_unixtime(0)": "1970-01-01 01:00:00",
        "CREATE TABLE t (w text); INSERT INTO t VALUES ('É🙂'); SELECT lower(w) FROM t": "é🙂",
    }
    assert ask(box, "-Ne", ";".join(queries)) == list(queries.values())
    db.declare(data="old", password="", setup="mysqldump $DB_NAME > dump.sql")
    db.boot()
    assert "É🙂" in (box.folder / "dump.sql").read_text()
    assert db.password == ""
    db.add("mine")


def test_mariadb_fails_to_boot_without_the_database_that_was_asked_for(box):
    db = Database(box, "mariadb", data=False, database="x" * 65)
    assert "Incorrect database name" in db.boot(code=1)
    db.assert_gone()


def test_rows_outlast_a_restart_of_a_need_and_a_move_to_a_named_folder(box):
    db = Database(box, "redis")
    rest = "needs = 'task'\n[component.task]\nup = 'note task'"
    db.declare(rest)
    db.boot()
    db.add("mine")
    box.revl("restart", "task")
    assert db.words() == {"mine"}
    db.declare(rest, data="kept")
    assert "has moved" in db.boot()
    assert db.words() == {"mine"}
    assert "another stack is using" in db.boot("--name", "other", code=1)
    shutil.copytree(box.folder, box.base / "copy", symlinks=True)  # with the link that says so
    assert box.revl("run", "show", cwd=box.base / "copy").stdout == "mine\n"


def test_a_folder_of_other_files_is_refused(box):
    db = Database(box, "postgres", data="migrations")
    assert "holds no data of postgres" in db.boot(code=1)
    assert sorted(os.listdir(box.folder)) == ["migrations", "revl.toml"]
    assert os.listdir(box.folder / "migrations") == ["1"]


def test_redis_is_set_up_after_each_start_as_that_may_live_in_memory(box):
    setup = "add seed && redis-cli CONFIG SET maxmemory 5000000 && redis-cli ACL SETUSER reader"
    db = Database(box, "redis", data=False, setup=setup, inputs=["migrations"])
    db.boot()
    db.kill()
    db.boot()
    assert db.words() == {"seed"}
    assert ask(box, "CONFIG", "GET", "maxmemory") == ["maxmemory", "5000000"]
    assert ask(box, "ACL", "USERS") == ["default", "reader"]
    box.revl("teardown")
    assert entries(box) == []
    db.assert_gone()


def test_redis_keeps_its_keys_as_its_append_only_file_goes_off_and_on(box):
    db = Database(box, "redis", settings={"notify-keyspace-events": "", "save": "60 1"})
    db.boot()
    assert ask(box, "CONFIG", "GET", "save") == ["save", "60 1"]
    db.add("first")
    for word, is_on in (("second", False), ("third", True)):
        db.declare(settings={"appendonly": is_on})
        db.boot()
        db.add(word)
    db.kill()
    db.boot()
    assert db.words() == {"first", "second", "third"}


@pytest.mark.parametrize("name", ["redis", "memcached"])
def test_an_empty_password_asks_for_none(box, name):
    settings = {"memcached": {"disable-evictions": True, "lock-memory": False, "threads": 1}}
    Database(box, name, password="", settings=settings.get(name, {}))
    done = box.revl("run", "--", "sh", "-c", 'add mine && show && echo "$DB_URL"')
    word, url = done.stdout.split()
    assert word == "mine" and url.startswith(f"{name}://127.0.0.1:")


def test_init_runs_only_on_new_data(box):
    db = Database(box, "redis", init="add half; false", setup="note setup")
    assert "db[init]" in db.boot(code=1)
    db.declare(init="note init; add first", setup="note setup")
    db.boot()
    assert (box.take_events(), db.words()) == (["init", "setup"], {"first"})
    db.declare(init="note edited", setup="note setup")
    assert "only on new data" in db.boot()
    assert "edited" not in box.events() and db.words() == {"first"}


def test_a_server_that_ends_during_setup_fails_the_boot(box):
    use_fake(box, "note setup; await go")
    boot = box.start("boot")
    box.await_event("setup")
    psutil.Process(int((box.base / "pid").read_text())).kill()
    until(lambda: not box.status().is_running(box.record("db")))
    box.touch("go")
    box.finish(boot, 1)
    assert entries(box) == []


def test_a_server_that_cannot_save_fails_a_boot_and_a_teardown(box):
    use_fake(box, "true")
    box.touch("cannot-save")
    assert "did not stop cleanly" in box.revl("boot", code=1).stderr
    assert entries(box) == []
    box.revl("boot")
    assert "did not stop cleanly" in box.revl("teardown", code=1).stderr


def test_progress_names_a_slow_setup(box):
    use_fake(box, "await go")
    boot = box.start("boot", stderr=subprocess.STDOUT)
    assert any("running `setup`" in line for line in boot.stdout)
    box.touch("go")
    box.finish(boot)


def test_a_server_with_a_stop_of_the_users_is_not_cached(box):
    use_fake(box, "true")
    box.edit("with =", 'stop_signal = "KILL"\nwith =')
    box.revl("run", "true")
    assert entries(box) == []


def test_another_build_of_the_server_has_its_own_entry(box):
    use_fake(box, "note setup")
    box.write(FAKE.replace('"sh"', '"fake"'), "fake.toml")
    for build in (1, 1, 2):
        box.script("fake", f"# {build}")
        box.revl("run", "true")
    assert box.events() == ["setup", "setup"]


def test_a_watch_ignores_a_servers_data(box):
    db = Database(box, "redis")
    app = '[component.app]\nneeds = "db"\nrun = "exec serve app"\nwatch = ["."]'
    db.declare(app, data="kept/db")
    db.boot()
    db.add("mine")
    ask(box, "SAVE")
    box.write("", "source")
    box.await_event("start app", 2)
    log = box.revl("logs", "app").stdout
    assert "source" in log and "kept" not in log


def test_keys_beside_use_win_and_what_needs_it_gets_its_variables(box):
    db = Database(box, "redis")
    db.declare("""
        ports = ["EXTRA"]
        ready = { command = "show && note probed" }
        stop = 'note stopped; REDISCLI_AUTH=$DB_PASSWORD redis-cli -p $DB_PORT SHUTDOWN'
        [component.app]
        needs = "db"
        up = 'add app && test "$DB_PORT" != "$EXTRA" && note app'
    """)
    assert box.revl("run", "show").stdout == "app\n"
    assert box.events() == ["probed", "app", "stopped"]
    db.assert_gone()


def test_ready_may_set_only_a_timeout_and_a_pid_file_is_refused(box):
    db = Database(box, "redis")
    db.declare('ready = { timeout = "3m" }')
    ready = load_manifest(str(box.folder / "revl.toml"), {}).components["db"].ready
    assert (ready.kind, ready.timeout) == ("log", 180)
    db.declare('pid_file = "pid"')
    assert "stays in the foreground" in db.boot(code=2)


def test_the_new_variables_yield_to_an_env_file_and_the_manifest(box):
    db = Database(box, "redis", username="ann", password="${SECRET}", database=3)
    box.write("SECRET=p@ss\n", ".env").edit("[component", 'env_file = ".env"\n[component')
    db.boot()
    env = box.json("env")
    assert env["DB_URL"] == f"redis://ann:p%40ss@127.0.0.1:{env['DB_PORT']}/3"
    names = ("DB_HOST", "DB_USER", "DB_PASSWORD", "DB_NAME")
    assert [env[name] for name in names] == ["127.0.0.1", "ann", "p@ss", "3"]
    box.write("SECRET=p@ss\nDB_HOST=mine\n", ".env")
    box.edit("[component", 'env = { DB_NAME = "too" }\n[component')
    db.boot()
    assert [box.json("env")[name] for name in names] == ["mine", "ann", "p@ss", "too"]
    assert ask(box, "ACL", "WHOAMI") == ["ann"]


def test_programs_off_path_come_first_for_setup_and_last_for_the_rest(box):
    use_fake(box, "tool; only-here")
    box.write('folders = ["tools"]\n' + FAKE.replace('"sh"', '"fake"'), "fake.toml")
    (tools := box.folder / "tools").mkdir()
    for name in ("fake", "tool", "only-here"):
        box.script(name, f"note servers {name}")
        (box.base / "bin" / name).rename(tools / name)
    box.script("tool", "note users tool")
    box.edit(
        "[component.db]", '[component.app]\nneeds = "db"\nup = "tool; only-here"\n[component.db]'
    )
    box.revl("run", "--", "sh", "-c", "tool; only-here")
    assert box.events()[:2] == ["servers tool", "servers only-here"]
    assert box.events()[2:] == ["users tool", "servers only-here"] * 2


def test_connect_says_why_it_cannot(box):
    db = Database(box, "redis")
    db.declare('[component.fake]\nuse = "./fake.toml"\n[component.task]\nup = "true"')
    box.write(FAKE, "fake.toml")
    assert "revl boot" in box.revl("connect", "db", code=1).stderr
    db.boot()
    assert "FAKE_PORT" in box.revl("connect", "fake", code=2).stderr
    assert "not a server" in box.revl("connect", "task", code=2).stderr
    box.revl("stop", "db")
    assert "db is not running" in box.revl("connect", "db", code=1).stderr


def test_a_missing_server_names_its_package(box):
    if glob.glob("/opt/homebrew/opt/redis*") + glob.glob("/usr/local/opt/redis*"):
        pytest.skip("Homebrew's Redis is found without PATH")
    box.write("[component.db]\nuse = 'redis'")
    env = {"PATH": str(box.base / "bin"), "CONDA_PREFIX": "", "HOMEBREW_PREFIX": ""}
    assert "redis-server in Debian" in box.revl("boot", code=1, env=env).stderr
    box.assert_nothing_left()


@pytest.mark.parametrize("name", shipped_kinds())
def test_homebrews_and_condas_programs_are_found_off_path(box, name):
    box.write(f"[component.db]\nuse = '{name}'")
    server = load_manifest(str(box.folder / "revl.toml"), {}).components["db"].server
    kind = server.kind

    def install(folder):
        (box.base / folder).mkdir(parents=True)
        for program in filter(None, (kind.programs[0], *kind.companions, kind.client)):
            (box.base / folder / program).write_text("#!/bin/sh\necho 1.0")
            (box.base / folder / program).chmod(0o755)
        return box.base / folder / kind.programs[0]

    def found(**env):
        return Path(choose_program("db", server, "", {"PATH": "", **env}, "/", os.devnull).path)

    if kind.formulas:
        brew = {"HOMEBREW_PREFIX": str(box.base / "brew")}
        install(f"brew/opt/{kind.formulas[0]}@9/bin")
        assert install(f"brew/opt/{kind.formulas[0]}@16/bin") == found(**brew)
    assert install("conda/bin") == found(CONDA_PREFIX=str(box.base / "conda"))
