"""Kills revl at a chosen instant, recovers, and checks every promise.

python tests/faults/trials.py --trials 1000 --web 50 --containers 100
"""

import argparse
import contextlib
import json
import random
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import psutil

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from sandbox import REVL, Sandbox, is_alive, until
from server_folders import left_by_servers, remove_what_servers_left, watch_server_folders

from revl.state.journal.records import Phase, State

DOOMED = [sys.executable, str(Path(__file__).with_name("doomed.py"))]


def step(label, idempotent, check="true"):
    """Its effect is a file that bears its label."""
    capability = label.replace("[", "/").rstrip("]")
    return (
        f'up = \'note "up {label}"; touch "$WORLD/{label}"; sleep 0.01\'\n'
        f'down = \'{check} && note "{label}" && sleep 0.01 && rm -f "$WORLD/{label}"\'\n'
        f"idempotent = {str(idempotent).lower()}\nwrites = '{capability}'\n"
    )


STACK = f"""
[component.world]
up = 'echo "WORLD=$TMPDIR/world" >> "$REVL_OUTPUT"; mkdir -p "$TMPDIR/world"'
down = 'note world; ! test -e "$WORLD" || rmdir "$WORLD"'
outputs = "WORLD"
idempotent = true
[component.migrate]
needs = "world"
env = {{ LEVEL = "1" }}
up = 'sleep 0.01; note "migrate $LEVEL"'
idempotent = true
[component.idle]
run = 'exec sleep 1000'
[component.db]
needs = "migrate"
run = '''
(setsid env -i sleep 1000 >&- 2>&- &)
(trap '' TERM; exec setsid sleep 1000) &
echo $$ > pid; echo go; exec sleep 1000
'''
ready = {{ log = "go" }}
stop_timeout = 0.1
[component.rows]
needs = "db"
{step("rows", True, check="kill -0 $(cat pid)")}
[component.once]
needs = "world"
{step("once", False)}
[component.daemon]
up = '(setsid sleep 1000 &)'
[component.list]
needs = "world"
[[component.list.step]]
{step("list[0]", False)}
[[component.list.step]]
{step("list[1]", True)}
"""
NOT_IDEMPOTENT = ("once", "list[0]", "inserted")
LABELS = {*NOT_IDEMPOTENT, "world", "rows", "list[1]"}
LAST_STEP = step("list[1]", True)

SUPERVISOR, CLIENT, BOTH = "supervisor", "client", "supervisor and client"
EVERYTHING = "supervisor and keeper"  # and the client: every process of revl
CONTAINER = "a foreground boot as PID 1"
UNSHARE = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]


class Edit(NamedTuple):
    old: str
    new: str
    may_undo: frozenset = frozenset()
    restarts: frozenset = frozenset()


EDITS = {
    "redo": Edit('note "up list[0]"', 'true; note "up list[0]"', frozenset({"list[0]", "list[1]"})),
    "insert": Edit(LAST_STEP, f"{step('inserted', False)}[[component.list.step]]\n{LAST_STEP}"),
    "refresh": Edit('LEVEL = "1"', 'LEVEL = "2"', restarts=frozenset({"db"})),
}
# About how many points each passes, and how many seconds it takes.
LENGTHS = {
    "boot": (55, 0.2),
    "teardown": (50, 0.15),
    "run": (105, 0.35),
    "redo": (30, 0.08),
    "insert": (12, 0.03),
    "refresh": (22, 0.15),
}


class Outcome(NamedTuple):
    action: str
    victim: str  # empty if the command ended before its point of death came
    instant: str
    recovery: str
    verdict: str


def steps_in(records):
    """Each step's label here, revl's name for it, which an insertion shifts, and its record."""
    for entry in records.components.values():
        for position, record in entry.steps.items():
            name = entry.declaration.step_label(position)
            noted = re.search('note "up (.*?)"', str(entry.declaration.steps[position].up))
            yield noted[1] if noted else name, name, record


def recorded_as_undone(records):
    """The labels whose `down` must not run from here on."""
    return LABELS - {label for label, _, one in steps_in(records) if one.phase is not Phase.UNDONE}


def live_services(box):
    components = box.status().records.components
    pids = {name: one.service.pid for name, one in components.items()}
    return {name: pid for name, pid in pids.items() if pid and is_alive(pid)}


def doom(box, point, victim=SUPERVISOR):
    """Count the points from here on, and have the victim die at this one."""
    (box.base / "points").write_text("")
    (box.base / "doom").write_text(f"{point or 'never'}{' all' * (victim == EVERYTHING)}")


def strike_at_point(box, command, victim, point):
    """Returns where it struck, or nothing if the command ended first."""
    doom(box, point, victim)
    box.revl(*command, program=DOOMED, code=None)
    passed = (box.base / "points").read_text().splitlines()
    doom(box, 0)
    return passed[point - 1] if len(passed) >= point else ""


def strike_after(box, command, victim, seconds):
    client = box.start(*command)
    until(lambda: client.poll() is not None or box.status().state == "changing")
    time.sleep(seconds)
    doomed = []
    with contextlib.suppress(psutil.NoSuchProcess):
        if victim != CLIENT and (pid := box.status().supervisor):
            supervisor = psutil.Process(pid)
            supervisor.suspend()  # so that it does not see the others die
            doomed = [supervisor.parent(), supervisor] if victim == EVERYTHING else [supervisor]
    if victim != SUPERVISOR:
        client.kill()
    for process in filter(None, doomed):
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    box.finish(client, None)
    return "a random instant"


def kill_container(box, rng, recovery):
    """Once the stack is up, so nothing may be cut off, or in doubt."""
    outer = box.write(STACK).start("boot", "--foreground", program=[*UNSHARE, *REVL])
    until(lambda: box.status().state == "up")
    time.sleep(rng.random() * 0.05)
    [first_process] = psutil.Process(outer.pid).children()
    first_process.kill()
    box.finish(outer, None)
    assert not LABELS.intersection(box.events()), "a `down` ran as the namespace died"
    states = {record.state for record in box.status().records.components.values()}
    assert states == {State.UP}, "a teardown began as the namespace died"
    if recovery == "boot":
        box.revl("boot")
        check_none_repeated(box.events())
    assert not recover_by_teardown(box, rng, is_web=False), "in doubt, though nothing was running"
    return Outcome("foreground", CONTAINER, "a random instant", recovery, "clean")


def trial(box, seed, point=None, action=None, victim=None, recovery=None, is_web=False):
    """With point 0, the kill comes at a random instant."""
    rng = random.Random(seed)
    action = action or rng.choice(
        ["boot", "boot", "teardown", "teardown", "run", *(() if is_web else EDITS)]
    )
    recovery = recovery or rng.choice(["boot", "teardown"])
    if victim == CONTAINER:
        return kill_container(box, rng, recovery)
    points, span = LENGTHS[action]
    if point is None and rng.random() < 0.6:
        point = rng.randint(1, points)
    victim = victim or rng.choice(
        [SUPERVISOR, SUPERVISOR, EVERYTHING, *(() if point else (CLIENT, BOTH))]
    )
    if is_web:
        box.copy_example("web-stack")
        watch_server_folders(box)
        span *= 1 if action == "teardown" else 5
    else:
        box.write(STACK)
    command = {"run": ["run", "true"], "teardown": ["teardown"]}.get(action, ["boot", "--yes"])
    with subprocess.Popen(["sleep", "1000"], cwd="/") as bystander:
        try:
            if action not in ("boot", "run"):
                # The supervisor that boots also makes the change, so it is the one that is doomed.
                doom(box, 0)
                box.revl("boot", program=DOOMED)
            pids = live_services(box)
            if action in EDITS:
                box.edit(*EDITS[action][:2])
            if point:
                instant = strike_at_point(box, command, victim, point)
            else:
                instant = strike_after(box, command, victim, rng.random() * span)
            is_in_doubt = recovery == "boot" and recover_by_boot(box, action, victim, pids, is_web)
            is_in_doubt |= recover_by_teardown(box, rng, is_web)
            assert bystander.poll() is None, "a bystander was signalled"
        finally:
            bystander.kill()
    assert not (is_in_doubt and victim == SUPERVISOR), "in doubt, though the keeper lived"
    verdict = "in doubt, and reported" if is_in_doubt else "clean"
    return Outcome(action, victim if instant else "", instant, recovery, verdict)


def check_none_repeated(events):
    for label in NOT_IDEMPOTENT:
        own = [event for event in events if event in (f"up {label}", label)]
        assert own == ([f"up {label}", label] * len(own))[: len(own)], f"repeated: {own}"


def recover_by_boot(box, action, victim, pids, is_web):
    """Tell whether a doubt stopped it. `pids` are those from before the command."""
    is_rolled_back = victim in (CLIENT, BOTH)  # if the supervisor saw its client die
    if action == "boot" and not is_rolled_back:
        pids = live_services(box)
    # A server that was not up yet may stop, to discard unfinished data or to store it in the cache.
    unfinished = {
        name
        for name, record in box.status().records.components.items()
        if record.declaration.server and record.state is not State.UP
    }
    result = box.revl("boot", "--yes", "--json", code=None)
    kinds = {item["kind"] for item in json.loads(result.stdout)["left"]}
    events = box.events()
    check_none_repeated(events)
    if action in EDITS or (action == "boot" and not is_rolled_back):
        edit = EDITS.get(action, Edit("", ""))
        undone = LABELS.intersection(events) - edit.may_undo
        assert undone <= ({"inserted"} if is_rolled_back else set()), f"{undone} were undone"
        assert is_rolled_back or events.count("list[0]") <= 1, "it was redone twice"
        now = live_services(box)
        for name in pids.keys() - edit.restarts - unfinished:
            assert now.get(name) == pids[name], f"{name} has another pid"
    if result.returncode:
        assert "in doubt" in kinds and "failed" not in kinds, result.stderr
        return True
    assert box.status().state == "up"
    if not is_web:
        effects = {path.name for path in (box.base / "tmp/world").iterdir()}
        assert effects == LABELS - {"world"} - (set() if action == "insert" else {"inserted"})
        assert live_services(box).keys() == {"db", "idle"}
    if action == "redo":
        assert events.count("up list[0]") >= 2, "the edit was lost"
    if action == "refresh":
        assert "migrate 2" in events and box.pid("db") != pids["db"], "the refresh was lost"
    return False


def recover_by_teardown(box, rng, is_web):
    """Tell whether something was in doubt."""
    status = box.status()
    done = recorded_as_undone(status.records) if status.supervisor is None else set()
    before = Counter(box.events())
    result = box.revl("teardown", "--json", *["--parallel"] * (rng.random() < 0.3), code=None)
    report, after = json.loads(result.stdout), Counter(box.events())
    left = {item["name"]: item["kind"] for item in report["left"]}
    until(lambda: box.status().supervisor is None)
    assert box.processes() == [], "a process lives"
    assert result.returncode == (1 if left else 0), result.stderr
    assert "failed" not in left.values(), result.stderr
    assert all(after[label] == before[label] for label in done), "a finished `down` ran again"
    check_none_repeated(box.events())
    effects = list((box.base / "tmp").glob("*" if is_web else "**/*"))
    reported = {label for label, name, _ in steps_in(box.status().records) if name in left}
    unreported = {"scratch" if is_web else path.name for path in effects} - reported
    assert not unreported, f"{unreported} remain, and are not reported"
    if is_web and not any(name.startswith(("db[", "redis[")) for name in left):
        assert left_by_servers(box) == [], "a server's folder remains, and is not reported"
    if left and box.revl("teardown", "--force", code=None).returncode:
        box.revl("teardown", "--forget")  # only a missing output can stop --force
    box.assert_nothing_left()
    return bool(left)


def _one(job):
    """A run can end before its point of death comes. That is no trial, so another is made."""
    seed, is_web, victim = job
    while not (outcome := _attempt(seed, is_web, victim)).victim:
        seed += 1_000_000
    return outcome


def _attempt(seed, is_web, victim):
    base = Path(tempfile.mkdtemp(prefix="revl-trial.", dir="/tmp"))
    base.chmod(0o755)
    box = Sandbox(base)
    try:
        try:
            outcome = trial(box, seed, victim=victim, is_web=is_web)
        finally:
            if is_web:
                remove_what_servers_left(box)
            box.close()
    except AssertionError as error:
        print(f"seed {seed} failed, and is kept in {base}: {error}", flush=True)
        return Outcome(*["FAILED"] * len(Outcome._fields))
    shutil.rmtree(base)
    return outcome


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--web", type=int, default=50, help="how many of them use the web stack")
    parser.add_argument("--containers", type=int, default=0, help="and a pid namespace, as root")
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    others = options.trials - options.containers
    jobs = [
        (options.first_seed + n, n < options.web, CONTAINER if n >= others else None)
        for n in range(options.trials)
    ]
    with ProcessPoolExecutor() as pool:
        results = list(pool.map(_one, jobs))
    for column in zip(*results, strict=True):
        for what, count in Counter(column).most_common():
            print(f"{count:>6}  {what}")
        print()
    for victim in ("any victim", SUPERVISOR, CLIENT, BOTH, EVERYTHING, CONTAINER):
        if among := [one for one in results if victim in (one.victim, "any victim")]:
            doubts = sum(one.verdict.startswith("in doubt") for one in among)
            print(f"{doubts / len(among):>6.1%}  in doubt: {doubts} of {len(among)}, {victim}")
    return any(one.verdict == "FAILED" for one in results)


if __name__ == "__main__":
    sys.exit(main())
