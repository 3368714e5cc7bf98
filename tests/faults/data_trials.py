"""Does random things to a stack with PostgreSQL, and checks after each that no row is lost.

python tests/faults/data_trials.py --count 1000 --seed 0 --jobs 2

Each committed row must be in the data or in a snapshot, unless the user deleted it. Full disks
need the right to mount, which root has; without it they are left out, and the total says so.
"""

import argparse
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from killing import kill_all
from postgres_rows import query, rows_in
from sandbox import Sandbox, is_alive, until
from small_disk import filled, small_disk

from revl.host.files.folder_swap import once_settled
from revl.servers.data_folder import read_note

OPERATIONS = 5
WEIGHTS = {
    "boot": 2,
    "edit": 4,
    "migrate": 4,
    "fail": 2,
    "restart": 1,
    "run": 2,
    "private": 1,
    "teardown": 2,
    "save": 3,
    "restore": 5,
    "reset": 3,
    "delete_snapshot": 1,
    "delete_data": 1,
}
VICTIMS = ("client", "supervisor", "server", "all")
# Like a migration tool, it applies each migration once. Each but the first deletes every row.
MIGRATION = """
create table if not exists t (name text);
create table if not exists applied (number int primary key);
with new as (insert into applied values ({}) on conflict do nothing returning number)
delete from t where exists (select from new where number > 0);
"""
SCRATCH_ROW = ("psql", "-XAtq", "-c", "table t", "-c", "insert into t values ('scratch')")


class Sequence:
    def __init__(self, box, seed, is_disk_small):
        self.box, self.random, self.is_disk_small = box, random.Random(seed), is_disk_small
        self.counts, self.history = Counter(), []
        self.name, self.keys, self.migration = "db", {}, 0
        self.committed = set()  # and not deleted by the user
        self.expected = set()  # in the data itself; None while a change of data is under way
        self.fault, self.is_failing = "", False
        self._read = {}

    def play(self):
        self._write_files()
        self.box.revl("boot")
        self._check()
        for _ in range(OPERATIONS):
            [operation] = self.random.choices(list(WEIGHTS), list(WEIGHTS.values()))
            if operation in ("restore", "delete_snapshot") and not self._snapshots():
                operation = "save"
            faults = [f"kill_{victim}" for victim in VICTIMS] + ["full_disk"] * 2 + [""] * 7
            self.fault = self.random.choice(faults)
            if self.fault == "full_disk" and not self.is_disk_small:
                self.fault = ""
            self.counts[operation] += 1
            getattr(self, operation)()
            self._check()
        self._boot_for_sure()
        self._check()
        self.box.revl("teardown", "--all")
        self.box.assert_nothing_left()

    def boot(self):
        self._revl("boot")

    def edit(self):
        key, values = self.random.choice(
            [
                ("data", ['"named"', '"../disk/named"', "false", None]),
                ("data", ['"named"', '"../disk/named"']),
                ("password", ['"secret"', '"other"', None]),
                ("settings", ["{ max_connections = 20 }", None]),
                ("name", ["db", "renamed"]),
            ]
        )
        value = self.random.choice(values)
        self.history.append(f"{key} = {value}")
        if key == "name":
            self.name = value
        else:
            self.keys[key] = value
        if key in ("name", "data"):
            self.expected = None
        self._write_files()
        self._revl("boot")

    def migrate(self):
        self.migration = self.random.choice([n for n in range(3) if n != self.migration])
        self.history.append(f"migration {self.migration}")
        self.expected = None
        self._write_files()
        self._revl("boot")

    def fail(self):
        """Rows are typed in while a migration stands failed, and then it is mended."""
        self._boot_for_sure()
        for attempt in range(self.random.randint(1, 2)):
            self.history.append("revl boot --no-rollback, with a failing migration")
            self.box.write(f"select no_such_column_{attempt};", "migration.sql")
            self.box.revl("boot", "--no-rollback", code=1)
            self.is_failing = True
            self._check()
        self.is_failing = False
        self.migrate()

    def restart(self):
        if self._instance():
            self._revl("restart", self.name)
        else:
            self._revl("boot")

    def run(self):
        is_clean = not self._instance() and not self._has_named_folder()
        done = self._revl("run", "-q", "--", *self._scratch_row())
        assert not (done and is_clean and done.stdout), "a run's data was not clean"

    def private(self):
        if done := self._revl("run", "--private", "-q", "--", *self._scratch_row()):
            assert not done.stdout, "a private stack's data was not clean"

    def teardown(self):
        self._revl("teardown")

    def save(self):
        name = self.random.choice(["one", "two"])
        self._give_up(lambda folder: folder.parent.name.partition(".")[0] == name)
        self._revl("snapshot", "save", name, "--yes", may_refuse=True)

    def restore(self):
        folder = self.random.choice(self._snapshots())
        rows, name = self._rows_of(folder), folder.parent.name.partition(".")[0]
        self.expected = None
        if self._revl("snapshot", "restore", name, may_refuse=True) and self._url():
            assert self._live_rows() == rows, "a restore gave other rows"

    def reset(self):
        self.expected = None
        if self._revl("reset", "--yes", may_refuse=True) and self._url():
            assert not self._live_rows(), "a reset left rows"

    def delete_snapshot(self):
        name = self.random.choice(self._snapshots()).parent.name.partition(".")[0]
        self._give_up(lambda folder: folder.parent.name.partition(".")[0] == name)
        self._revl("snapshot", "delete", name)

    def delete_data(self):
        self._give_up(lambda folder: not folder.name.startswith("named"))
        self.expected = None
        if not self._revl("teardown", "--delete-data", "--yes"):
            self.box.revl("teardown", "--delete-data", "--yes")
        assert all(folder.name.startswith("named") for folder in self._folders())

    def _revl(self, *arguments, may_refuse=False):
        """Gives its output if it succeeded and nothing disturbed it."""
        box, fault = self.box, self.fault
        self.history.append(f"revl {' '.join(arguments)}  {fault}")
        if not fault:
            done = box.revl(*arguments, code=None)
            refusals = ("no server with data", "no data to save", "no such server", "`revl boot`")
            is_refused = may_refuse and any(text in done.stderr for text in refusals)
            assert is_refused or not done.returncode, done.stderr
            if arguments == ("boot",):
                self._accept_data()
            return None if done.returncode else done
        self.counts[fault] += 1
        if fault == "full_disk":
            room = self.random.choice([0, 2**13, 2**16, 2**20, 2**23, 2**25])
            with filled(box.base / "disk", but_for=room):
                self.history.append(f"room {room}: " + box.revl(*arguments, code=None).stderr)
        else:
            client = box.start(*arguments)
            with suppress(subprocess.TimeoutExpired):
                client.wait(self.random.uniform(0.03, 0.25))
            self.counts["kills_in_mid_command"] += client.poll() is None
            self._kill(fault.removeprefix("kill_"), client)
            self.history.append(box.finish(client, code=None).stderr)
        self._recover()
        return None

    def _kill(self, victim, client):
        pid = None
        if victim == "all":
            kill_all(self.box)
        elif victim == "client":
            client.kill()
        elif victim == "supervisor":
            pid = self.box.status().supervisor
        elif (record := self._record()) and record.instance:  # read once, as a boot is under way
            pid = record.service.pid
        if pid and any(process.pid == pid for process in self.box.processes()):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
            until(lambda: not is_alive(pid))

    def _recover(self):
        """The next command must finish the job."""
        if self.random.random() < 0.3:
            self.history.append("revl teardown")
            self.box.revl("teardown", "--all")
        else:
            self._boot_for_sure()

    def _boot_for_sure(self):
        self.history.append("revl boot")

        def has_booted():
            done = self.box.revl("boot", code=None)
            # The supervisor may still be ending a run whose client was killed.
            assert not done.returncode or "`revl run` has started" in done.stderr, done.stderr
            return not done.returncode

        until(has_booted, "a boot")
        self._accept_data()

    def _accept_data(self):
        if self.expected is None:
            self.expected = set()

    def _check(self):
        """Then commits one more row, if lasting data is up."""
        found = set().union(*map(self._rows_of, self._folders()))
        assert self.committed <= found, f"lost {self.committed - found}"
        instance = self._instance()
        if not (self._url() and instance.is_lasting):
            return
        rows = self._live_rows()
        assert (self.expected or set()) <= rows, f"the data lacks {self.expected - rows}"
        self.counts["rows"] += 1
        self.counts["rows_after_a_failure"] += read_note(instance.data).has_setup_failed
        row = f"row{self.counts['rows']}"
        self.history.append(f"insert {row}")
        if not rows:  # a first `setup` may have been cut off
            query(
                self._url(),
                "set client_min_messages = error; create table if not exists t (name text)",
            )
        query(self._url(), f"insert into t values ('{row}')")
        self.committed.add(row)
        if self.expected is not None:
            self.expected = rows | {row}

    def _give_up(self, is_doomed):
        """The user deletes these folders, and so the rows that are nowhere else."""
        kept = (folder for folder in self._folders() if not is_doomed(folder))
        self.committed &= set().union(*map(self._rows_of, kept))

    def _folders(self):
        """Where lasting rows may be: not in a draft, nor in what is being deleted."""
        base = self.box.base
        patterns = [
            "project/named*",
            "disk/named*",
            "disk/data/*/servers/*/data*",
            "disk/data/*/snapshots/*/*",
        ]
        found = (folder for pattern in patterns for folder in sorted(base.glob(pattern)))
        return [
            folder
            for folder in found
            if (folder / "PG_VERSION").exists()
            and not any(part.endswith((".revl-new", ".revl-old")) for part in folder.parts)
        ]

    def _snapshots(self):
        found = (folder for folder in self._folders() if folder.parent.parent.name == "snapshots")
        return [one for one in found if once_settled(str(one.parent)) == str(one.parent)]

    def _rows_of(self, folder):
        if self._url() and self._instance().data == str(folder):
            return self._live_rows()
        seen = (folder / "global/pg_control").stat()
        key = (seen.st_dev, seen.st_ino, seen.st_ctime_ns)
        if key not in self._read:
            self._read[key] = rows_in(folder, self.box.base)
        return self._read[key]

    def _live_rows(self):
        has_table = query(self._url(), "select 1 from pg_tables where tablename = 't'")
        return query(self._url(), "table t") if has_table else set()

    def _record(self):
        return next(iter(self.box.status().records.components.values()), None)

    def _instance(self):
        record = self._record()
        return record and record.instance

    def _url(self):
        record = self._record()
        if record and (record.is_up or self.is_failing):
            return record.outputs()[f"REVL_{record.name.upper()}_URL"]
        return None

    def _has_named_folder(self):
        return "named" in (self.keys.get("data") or "")

    def _scratch_row(self):
        return ("sh", "-c", f'exec "$@" "${self.name.upper()}_URL"', "sh", *SCRATCH_ROW)

    def _write_files(self):
        keys = "".join(f"{key} = {value}\n" for key, value in self.keys.items() if value)
        self.box.write(MIGRATION.format(self.migration), "migration.sql").write(
            f'[component.{self.name}]\nuse = "postgres"\n[component.{self.name}.with]\n{keys}'
            'setup = "psql -Xq -1 -v ON_ERROR_STOP=1 -f migration.sql"\n'
            'inputs = ["migration.sql"]\n'
        )


def trial(parent, seed):
    """Gives the count of each operation. The sequences in one `parent` share a cache."""
    base = Path(tempfile.mkdtemp(dir=parent))
    base.chmod(0o755)
    box = Sandbox(base)
    box.state = base / "disk/state"
    box.env |= {
        "REVL_STATE_DIR": str(box.state),
        "REVL_DATA_DIR": str(base / "disk/data"),
        "REVL_CACHE_DIR": str(Path(parent, "cache")),
    }
    with small_disk(base / "disk", "320m") as is_disk_small:
        sequence = Sequence(box, seed, is_disk_small)
        try:
            sequence.play()
        except Exception as error:
            raise AssertionError("\n  ".join([f"seed {seed}:", *sequence.history])) from error
        finally:
            box.start("teardown", "--all").communicate()
            kill_all(box)
            box.close()
    shutil.rmtree(base)
    return sequence.counts


def _attempt(parent, seed):
    try:
        return trial(parent, seed)
    except AssertionError:
        print(f"FAILED seed {seed}\n{traceback.format_exc()}", flush=True)
        return Counter(failed=1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=1000, help="how many sequences")
    parser.add_argument("--seed", type=int, default=0, help="that of the first sequence")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--unshared", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    # The mounts, and the shared memory of killed servers, then end with this process.
    unshare = ["unshare", "--mount", "--ipc"]
    if shutil.which("unshare") and not options.unshared:
        is_allowed = not subprocess.run([*unshare, "true"], capture_output=True).returncode
        if is_allowed:
            os.execvp("unshare", [*unshare, sys.executable, *sys.argv, "--unshared"])
    began, seeds = time.monotonic(), range(options.seed, options.seed + options.count)
    with tempfile.TemporaryDirectory(prefix="revl-trials.", dir="/tmp") as parent:
        os.chmod(parent, 0o755)
        with small_disk(Path(parent), "50%"), ProcessPoolExecutor(options.jobs) as pool:
            total = Counter()
            for done, counts in enumerate(pool.map(partial(_attempt, parent), seeds), 1):
                total += counts
                if done % 10 == 0:
                    print(
                        f"{done} done, {total['failed']} failed, {total['rows']} rows", flush=True
                    )
    words = [*WEIGHTS, *(f"kill_{victim}" for victim in VICTIMS), "kills_in_mid_command"]
    counts = ", ".join(
        f"{word} {total[word]}" for word in [*words, "full_disk", "rows", "rows_after_a_failure"]
    )
    seconds = time.monotonic() - began
    print(f"{options.count} sequences, {total['failed']} failed, in {seconds:.0f} s: {counts}")
    return bool(total["failed"])


if __name__ == "__main__":
    sys.exit(main())
