"""Save and restore the data of a live PostgreSQL, against pg_dump and pg_restore."""

import by_hand
from measuring import interleaved, ratios, show, timed
from sandbox import REVL, scratch

MANIFEST = "[component.db]\nuse = 'postgres'\nwith.database = 'shop'\n"
TABLE = """
CREATE TABLE t{n} (id bigint, customer int, code text, note text, price numeric, made timestamptz);
INSERT INTO t{n} SELECT n, n * 7919 % 50000, md5(n || '.{n}'), 'Order ' || n || ' of a customer',
    n % 10000 / 100.0, '2020-01-01'::timestamptz + n * interval '1 minute'
    FROM generate_series(1::bigint, 250000) n;
ALTER TABLE t{n} ADD PRIMARY KEY (id);
CREATE INDEX ON t{n} (customer);
CREATE INDEX ON t{n} (code);
VACUUM ANALYZE t{n};
"""  # 52 MB


def client(program, *arguments):
    return [f"{by_hand.BIN}/{program}", *arguments]


def boot_with(box, tables):
    """Returns the size of the database in MB."""
    box.write(MANIFEST).revl("boot")
    variables = box.revl("run", "-q", "--", "printenv", "DB_PORT", "DB_PASSWORD").stdout.split()
    box.env |= dict(zip(("PGPORT", "PGPASSWORD"), variables, strict=True))
    box.env |= {"PGHOST": "127.0.0.1", "PGUSER": "postgres", "PGDATABASE": "shop"}
    psql = client("psql", "-XAtq", "-v", "ON_ERROR_STOP=1")
    timed(box, psql, input="".join(TABLE.format(n=n) for n in range(tables)).encode())
    return int(box.revl("-c", "SELECT pg_database_size('shop')", program=psql).stdout) / 1e6


def save_and_restore(box):
    seconds = {
        "save": timed(box, [*REVL, "snapshot", "save", "one"]),
        "restore": timed(box, [*REVL, "snapshot", "restore", "one"]),
    }
    for name in ("one", "auto-1"):
        box.revl("snapshot", "delete", name)
    return seconds


def dump_and_restore(box):
    timed(box, client("createdb", "copy"))
    seconds = {
        "pg_dump": timed(box, client("pg_dump", "-Fc", "-f", "dump")),
        "pg_restore": timed(box, client("pg_restore", "-d", "copy", "dump")),
    }
    timed(box, client("dropdb", "copy"))
    return seconds


def supervisor_peak(box):
    with open(f"/proc/{box.status().supervisor}/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1024


def bench_snapshots(rounds):
    with scratch() as box:
        small = boot_with(box, tables=1)
        save_and_restore(box)
        memory = {f"supervisor's_peak_MB_with_{small:.0f}_MB": supervisor_peak(box)}
        box.revl("teardown")
    with scratch() as box:
        size = boot_with(box, tables=10)

        def measure():
            seconds = save_and_restore(box) | dump_and_restore(box)
            return seconds | {
                "revl": seconds["save"] + seconds["restore"],
                "both_of_those": seconds["pg_dump"] + seconds["pg_restore"],
            }

        seconds = interleaved(min(rounds, 3), measure)
        memory[f"supervisor's_peak_MB_with_{size:.0f}_MB"] = supervisor_peak(box)
        box.revl("teardown")
    pairs = ("save", "pg_dump"), ("restore", "pg_restore"), ("revl", "both_of_those")
    show(f"A database of {size:.0f} MB (s)", **seconds, **ratios(seconds, *pairs), **memory)
