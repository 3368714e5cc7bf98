"""Tests that each write to a clean database of 30 tables: `revl_db` and pytest-postgresql."""

import json
import os
import statistics
import sys

import by_hand
import peers
from measuring import interleaved, ratios, show, timed
from sandbox import scratch

TABLE = "CREATE TABLE t{} (id serial PRIMARY KEY, name text, made timestamptz DEFAULT now());\n"
MANIFEST = """
[component.db]
use = "postgres"
with = { init = "psql -Xq -v ON_ERROR_STOP=1 -f schema.sql", inputs = ["schema.sql"] }
"""
TESTS = """
import pytest

@pytest.mark.parametrize("n", range(200))
def test_it(postgresql, n):
    for table in (n % 30, (n + 1) % 30):
        added = postgresql.execute(f"INSERT INTO t{table} (name) VALUES ('x') RETURNING id")
        assert added.fetchall() == [(1,)]
    postgresql.commit()
"""
WITH_REVL = """
import psycopg, pytest

@pytest.fixture
def postgresql(revl_db):
    with psycopg.connect(revl_db) as connection:
        yield connection
"""
# The schema is loaded once, into the template that it copies for each test.
WITH_THE_PEER = f"""
from pathlib import Path
from pytest_postgresql import factories

server = factories.postgresql_proc(executable="{by_hand.BIN}/pg_ctl", load=[Path("schema.sql")])
postgresql = factories.postgresql("server")
"""
WAITS = """
import json, time, psycopg, pytest

waits = {"revl_db": [], "revl_clean_stack": []}

@pytest.mark.parametrize("fixture", ["revl_db"] * 60 + ["revl_clean_stack"] * 10)
def test_it(revl_stack, request, fixture):
    began = time.perf_counter()
    given = request.getfixturevalue(fixture)
    waits[fixture].append((got := time.perf_counter()) - began)
    with psycopg.connect(given if fixture == "revl_db" else given.env["DB_URL"]) as connection:
        assert connection.execute("INSERT INTO t0 DEFAULT VALUES RETURNING id").fetchone() == (1,)
    time.sleep(max(0, got + 0.05 - time.perf_counter()))

def teardown_module():
    with open("waits.json", "w") as stream:
        json.dump(waits, stream)
"""
PYTEST = [sys.executable, "-m", "pytest", "-q", "--disable-plugin-autoload"]
REVLS = [*PYTEST, "-p", "revl.pytest_plugin"]
PEERS = [*PYTEST, "-p", "pytest_postgresql.plugin"]


def prepare(box, conftest):
    box.write("".join(map(TABLE.format, range(30))), "schema.sql")
    box.write(TESTS, "test_it.py").write(conftest, "conftest.py")
    box.env["PYTHONPATH"] = str(peers.pytest_postgresql())
    return box


def without_root(box, command):
    """PostgreSQL refuses root, and pytest-postgresql does not change the user for it."""
    if os.geteuid():
        return command
    for folder in (box.folder, box.base / "tmp"):
        folder.chmod(0o777)
    box.env |= {"USER": "nobody", "LOGNAME": "nobody"}
    return ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups", *command]


def bench_clean_data(rounds):
    with scratch() as own, scratch() as other:
        prepare(own, WITH_REVL).write(MANIFEST).write(WAITS, "test_waits.py")
        peer = without_root(prepare(other, WITH_THE_PEER), PEERS)

        def measure():
            return {
                "revl_db": timed(own, [*REVLS, "test_it.py"]),
                "pytest-postgresql": timed(other, peer),
            }

        def measure_waits():
            timed(own, [*REVLS, "test_waits.py"])
            waits = json.loads((own.folder / "waits.json").read_text())
            first, *later = (1000 * seconds for seconds in waits["revl_db"])
            return {
                "the_first_revl_db": first,
                "a_later_one,_median": statistics.median(later),
                "a_later_one,_mean": statistics.mean(later),
                "a_later_one,_longest": max(later),
                "stack.reset(),_median": 1000 * statistics.median(waits["revl_clean_stack"]),
            }

        seconds = interleaved(rounds, measure)
        show("200 tests, the whole pytest run (s)", **seconds, **ratios(seconds, tuple(seconds)))
        show("The wait, with tests of 50 ms (ms)", **interleaved(rounds, measure_waits))
