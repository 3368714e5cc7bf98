"""Start PostgreSQL with 30 migrations of 3,000 rows each, run one query, and stop."""

import json
import shutil

import by_hand
import peers
from measuring import interleaved, ratios, show, timed
from sandbox import REVL, scratch

MIGRATION = """
CREATE TABLE t{n} (id serial PRIMARY KEY, name text, made timestamptz DEFAULT now());
INSERT INTO t{n} (name) SELECT md5(n::text) FROM generate_series(1, 3000) n;
CREATE INDEX ON t{n} (name);
"""
PSQL = f'{by_hand.BIN}/psql "$DB_URL" -XAtq -v ON_ERROR_STOP=1'
MIGRATE = f"for file in migrations/*; do {PSQL} -f $file || exit; done"
QUERY = f'test "$({PSQL} -c "SELECT count(*) FROM t29")" = 3000'

BUILT_IN = f"[component.db]\nuse = 'postgres'\nwith.setup = '{MIGRATE}'\n"
WRITTEN_OUT = f"""
[component.db]
up = {json.dumps(by_hand.INITIALISE)}
down = "rm -rf pgdata"
run = {json.dumps(by_hand.SERVE)}
ready = {{ log = "{by_hand.READY_LINE}" }}
stop_signal = "INT"
[component.migrate]
needs = "db"
up = '{MIGRATE}'
"""
# The server changes the output, so each run restores it from wireit's cache and starts clean.
SCRIPTS = {
    "data": {
        "command": f"{by_hand.INITIALISE} && {{ ({by_hand.SERVE}) & "
        f"until {by_hand.IS_READY}; do sleep 0.01; done; "
        f"({MIGRATE}) && kill -INT $! && wait $!; }}",
        "files": ["migrations/**"],
        "output": ["pgdata/**"],
    },
    "db": peers.service(by_hand.SERVE, by_hand.READY_LINE, ["data"]),
    "query": {"command": QUERY, "dependencies": ["db"]},
}


def bench_database(rounds):
    with scratch() as new, scratch() as old, scratch() as other:
        for box in (new, old, other):
            (box.folder / "migrations").mkdir()
            for n in range(30):
                box.write(MIGRATION.format(n=n), f"migrations/{n:02}.sql")
        new.write(BUILT_IN + "with.inputs = ['migrations']").write(BUILT_IN, "uncached.toml")
        old.write(WRITTEN_OUT).env |= by_hand.database_variables()
        other.env |= by_hand.database_variables()
        wireit, query = peers.wireit(other, SCRIPTS, "query"), ["--", "sh", "-c", QUERY]

        def measure():
            shutil.rmtree(new.base / "cache", ignore_errors=True)
            return {
                "without_the_cache": timed(new, [*REVL, "run", "-f", "uncached.toml", *query]),
                "cold": timed(new, [*REVL, "run", *query]),
                "0.1.0": timed(old, [*peers.first_release(), "run", *query]),
                "warm": timed(new, [*REVL, "run", *query]),
                **{name: timed(other, command) for name, command in wireit.items()},
            }

        seconds = interleaved(rounds, measure)
    pairs = [("warm", name) for name in (*wireit, "0.1.0")] + [("cold", "without_the_cache")]
    show("One query on a migrated PostgreSQL (s)", **seconds, **ratios(seconds, *pairs))
