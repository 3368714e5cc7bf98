"""`revl_db`, `revl_clean_stack`, `Stack.clone` and `Stack.reset`, with a real PostgreSQL."""

import glob
import os
import signal
import sys

import pytest
from sandbox import require, until
from server_folders import (
    left_by_servers,
    remove_what_servers_left,
    server_folders,
    watch_server_folders,
)

MANIFEST = """
[component.db]
use = "postgres"
with = { database = "shop", init = "psql -X -v ON_ERROR_STOP=1 -f init.sql", inputs = ["init.sql"] }
"""
# It writes a row, and holds its connection.
APPLICATION = """
[component.app]
needs = "db"
run = '''(echo "INSERT INTO t DEFAULT VALUES;"; sleep 1000) | psql -X "$DB_URL"'''
ready = { log = "INSERT" }
"""
INIT = """
CREATE TABLE t (id serial); INSERT INTO t DEFAULT VALUES;
CREATE ROLE boss; CREATE ROLE guest; ALTER DATABASE shop OWNER TO boss;
REVOKE ALL ON DATABASE shop FROM PUBLIC; GRANT CONNECT ON DATABASE shop TO guest;
ALTER DATABASE shop SET search_path = "a, b", public; COMMENT ON DATABASE shop IS 'it''s';
ALTER ROLE postgres IN DATABASE shop SET work_mem = '7MB';
"""
HELPERS = """
import os, subprocess, pytest, revl
from sandbox import until
def sql(url, text):
    return subprocess.check_output([os.environ["PSQL"], "-XAtqc", text, url], text=True).strip()
def add(url):
    return sql(url, "INSERT INTO t DEFAULT VALUES RETURNING id")
"""


@pytest.fixture
def project(open_box):
    programs = glob.glob("/usr/lib/postgresql/*/bin/psql")
    require(programs, "needs Debian's postgresql")
    box = open_box.write(MANIFEST).write(INIT, "init.sql")
    box.env |= {"PSQL": programs[0], "PYTHONPATH": os.path.dirname(os.path.dirname(__file__))}
    watch_server_folders(box)
    try:
        yield box
        until(lambda: not box.processes(), "the end of all processes")
        in_memory = (one.replace("/tmp/", "/dev/shm/") for one in server_folders(box))
        assert list(filter(os.path.lexists, in_memory)) == []
        assert left_by_servers(box) == list(box.state.glob("*private*")) == []
    finally:
        remove_what_servers_left(box)


def pytest_command(box, tests, *arguments):
    box.write(HELPERS + tests, "test_it.py")
    plugins = ["--disable-plugin-autoload", "-p", "revl.pytest_plugin", "-p", "xdist"]
    return [sys.executable, "-m", "pytest", "-q", *plugins, *arguments]


def run_pytest(box, tests, *arguments, code=0):
    return box.revl(program=pytest_command(box, tests, *arguments), code=code).stdout


def test_each_test_gets_the_database_as_it_was_set_up(project):
    tests = """
FACTS = '''SELECT datdba, datacl, shobj_description(oid, 'pg_database'),
    current_setting('work_mem'), current_setting('search_path')
    FROM pg_database WHERE datname = current_database()'''
left_open = []
@pytest.mark.parametrize("n", range(4))
def test_copy(revl_db, revl_stack, n):
    assert add(revl_db) == "2"
    facts = sql(revl_db, FACTS)
    assert facts == sql(os.environ["DB_URL"], FACTS) and "it's|7MB" in facts
    name = revl_db.rpartition("/")[2]
    sql(revl_db, f"DROP TABLE t; ALTER DATABASE {name} SET work_mem = '9MB'")
    left_open.append(subprocess.Popen([os.environ["PSQL"], "-Xq", revl_db], stdin=-1, stdout=-1))
    left_open[-1].stdin.write(f"BEGIN; ALTER DATABASE {name} IS_TEMPLATE 1; SELECT 1;\\n".encode())
    left_open[-1].stdin.flush()
    assert left_open[-1].stdout.readline()
    if n == 1:
        revl_stack.restart("db")
def test_only_spares_are_left(revl_stack):
    with revl_stack.clone("db") as url:
        names = "SELECT count(*) FROM pg_database WHERE datname LIKE 'revl_copy%'"
        until(lambda: sql(url, names) == "3")
@pytest.fixture
def filled(revl_db):
    add(revl_db)
@pytest.mark.parametrize("n", range(2))
def test_with_a_reset(filled, revl_db, revl_clean_stack, n):
    before = dict(revl_clean_stack.env)
    assert add(revl_db) == add(before["DB_URL"]) == "3"  # the application has written again
    if n:
        revl_clean_stack.reset()
        assert revl_clean_stack.env == before and add(revl_db) == "2"
def test_leaving_it_stopped(revl_stack):
    revl_stack.stop("db")
    with pytest.raises(revl.StackError, match="was not copied"):
        revl_stack.clone().__enter__()
def test_after_that(revl_clean_stack, revl_db):
    assert add(revl_db) == "2"
"""
    assert "9 passed" in run_pytest(project.write(MANIFEST + APPLICATION), tests)


def test_lasting_data_is_refused(project):
    tests = """
def test_copy(revl_db): pass
def test_clean(revl_clean_stack): pass
"""
    project.revl("boot")
    output = run_pytest(project, tests, "-orevl_shared=true", code=1)
    assert "2 errors" in output and output.count("\nrevl: db has lasting data") == 2
    assert project.json("reset", "--yes")["ports"].keys() == {"DB_PORT"}
    project.revl("teardown")
    project.edit("with = {", 'with = { data = "pg",')
    assert run_pytest(project, tests, "-orevl_shared=true", code=1).count("\nrevl: db has la") == 2


def test_sharing_the_throwaway_data_of_a_run(project):
    tests = """
@pytest.mark.parametrize("n", range(2))
def test_it(revl_clean_stack, request, n):
    assert add(os.environ["DB_URL"]) == add(request.getfixturevalue("revl_db")) == "2"
"""
    command = pytest_command(project, tests, "-orevl_shared=true")
    assert "2 passed" in project.revl("run", "--", *command).stdout
    command = pytest_command(project, tests)
    assert "without `revl run`" in project.revl("run", "--", *command, code=1).stdout


def test_choosing_the_server(project):
    tests = """
def test_it(revl_stack):
    with pytest.raises(revl.StackError, match="task has no database .* choose db or other"):
        revl_stack.clone("task").__enter__()
    with pytest.raises(revl.StackError, match="db and other .* choose one with .*revl_db_server"):
        revl_stack.clone().__enter__()
    with pytest.warns(match="did not run the steps of task again"):
        revl_stack.reset("db")
def test_chosen(revl_db):
    assert f":{os.environ['OTHER_PORT']}/" in revl_db and add(revl_db) == "2"
"""
    task = "[component.task]\nneeds = 'db'\nup = 'true'"
    project.write(MANIFEST + MANIFEST.replace(".db", ".other") + task)
    assert "2 passed" in run_pytest(project, tests, "-orevl_db_server=other")
    tests = "def test_copy(revl_db): pass\ndef test_clean(revl_clean_stack): pass"
    output = run_pytest(project.write("component.a.up = 'true'"), tests, code=1)
    assert "has no database that revl can copy" in output and "no data to reset" in output


def test_a_killed_worker_and_a_killed_run_leave_nothing(project):
    tests = """
@pytest.mark.parametrize("n", range(2))
def test_it(revl_db, n):
    assert add(revl_db) == "2"
    os.system(f"note {os.getpid()}")
    until(lambda: os.getppid() != PARENT)
PARENT = os.getppid()
"""
    run = project.start(program=pytest_command(project, tests, "-n2", "--max-worker-restart=0"))
    until(lambda: len(project.events()) == 2)
    for pid in (run.pid, *map(int, project.events())):
        os.kill(pid, signal.SIGKILL)
    run.wait()
    until(lambda: not project.processes(), "the end of all processes")
    assert list(project.state.rglob("PG_VERSION")) == []
