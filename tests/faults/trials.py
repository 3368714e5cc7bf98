"""Kills revl at a chosen instant, recovers, and checks every promise.

python tests/faults/trials.py --trials 1000 --web 50
"""

import argparse
import contextlib
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from sandbox import Sandbox, until

from revl.state.records import Phase

DOOMED = [sys.executable, str(Path(__file__).with_name("doomed.py"))]


def step(label, idempotent, check="true"):
    """Its effect is a file that bears its label."""
    capability = label.replace("[", "/").rstrip("]")
    return (
        f"up = 'touch \"$WORLD/{label}\"; sleep 0.01'\n"
        f'down = \'{check} && note "{label}" && sleep 0.01 && rm -f "$WORLD/{label}"\'\n'
        f"idempotent = {str(idempotent).lower()}\nwrites = '{capability}'\n"
    )


STACK = f"""
[component.world]
up = 'echo "WORLD=$TMPDIR/world" >> "$REVL_OUTPUT"; mkdir -p "$TMPDIR/world"'
down = 'note world; ! test -e "$WORLD" || rmdir "$WORLD"'
outputs = "WORLD"
idempotent = true
[component.db]
needs = "world"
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
NOT_IDEMPOTENT = ("once", "list[0]")


def recorded_as_undone(records):
    """The labels whose `down` must not run from here on."""
    labels = {"world", "rows", "once", "list[0]", "list[1]"}
    for entry in records.components.values():
        standing = (n for n, step in entry.steps.items() if step.phase is not Phase.UNDONE)
        labels -= set(map(entry.declaration.step_label, standing))
    return labels


def doom(box, point):
    """Count the points from here on, and have the supervisor die at this one."""
    (box.base / "points").write_text("")
    (box.base / "doom").write_text(str(point or "never"))


def strike(box, rng, command, point, span):
    """Run the command and kill something. Returns what was killed, and where."""
    if point:
        doom(box, point)
        box.revl(*command, program=DOOMED, code=None)
        passed = (box.base / "points").read_text().splitlines()
        doom(box, 0)
        return f"supervisor {passed[point - 1]}" if len(passed) >= point else "nothing"
    client = box.start(*command)
    until(lambda: client.poll() is not None or box.status().state == "changing")
    time.sleep(rng.random() * span)
    victim = rng.choice(["supervisor", "supervisor", "client", "both"])
    if victim != "supervisor":
        client.kill()
    if victim != "client" and (supervisor := box.status().supervisor):
        with contextlib.suppress(ProcessLookupError):
            os.kill(supervisor, signal.SIGKILL)
    box.finish(client, None)
    return f"{victim} at a random instant"


def trial(box, seed, point=None, action=None, is_web=False):
    rng = random.Random(seed)
    action = action or rng.choice(["boot", "boot", "teardown", "teardown", "run"])
    if point is None and rng.random() < 0.6:
        point = rng.randint(1, {"run": 100}.get(action, 50))
    if is_web:
        box.copy_example("web-stack")
        box.edit("/tmp/revl-web-stack", f"{box.base}/tmp/revl-web-stack")
    else:
        box.write(STACK)
    command = ["run", "true"] if action == "run" else [action]
    span = (1.0 if is_web and action != "teardown" else 0.15) * (2 if action == "run" else 1)
    with subprocess.Popen(["sleep", "1000"], cwd="/") as bystander:
        try:
            if action == "teardown":
                # The supervisor that boots also tears down, so it is the one that is doomed.
                doom(box, 0)
                box.revl("boot", program=DOOMED)
            struck = strike(box, rng, command, point, span)
            outcome = recover(box, rng, is_web)
            assert bystander.poll() is None, "a bystander was signalled"
        finally:
            bystander.kill()
    return struck, outcome


def recover(box, rng, is_web):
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
    assert all(after[label] <= 1 for label in NOT_IDEMPOTENT), "a `down` ran twice"
    effects = list((box.base / "tmp").glob("*" if is_web else "**/*"))
    unreported = {"scratch" if is_web else path.name for path in effects} - left.keys()
    assert not unreported, f"{unreported} remain, and are not reported"
    if left and box.revl("teardown", "--force", code=None).returncode:
        box.revl("teardown", "--forget")  # only a missing output can stop --force
    box.assert_nothing_left()
    return "in doubt, and reported" if left else "clean"


def _one(job):
    """A run can end before its point of death comes. That is no trial, so another is made."""
    seed, is_web = job
    while (outcome := _attempt(seed, is_web))[0] == "nothing":
        seed += 1_000_000
    return outcome


def _attempt(seed, is_web):
    base = Path(tempfile.mkdtemp(prefix="revl-trial.", dir="/tmp"))
    base.chmod(0o755)
    box = Sandbox(base)
    try:
        try:
            outcome = trial(box, seed, is_web=is_web)
        finally:
            box.close()
    except AssertionError as error:
        print(f"seed {seed} failed, and is kept in {base}: {error}", flush=True)
        return "", "FAILED"
    shutil.rmtree(base)
    return outcome


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--web", type=int, default=50, help="how many of them use the web stack")
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    jobs = [(options.first_seed + n, n < options.web) for n in range(options.trials)]
    with ProcessPoolExecutor() as pool:
        results = list(pool.map(_one, jobs))
    for column in zip(*results, strict=True):
        for what, count in Counter(column).most_common():
            print(f"{count:>6}  {what}")
        print()
    return any(outcome == "FAILED" for _, outcome in results)


if __name__ == "__main__":
    sys.exit(main())
