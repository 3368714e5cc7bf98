"""How soon a save is followed, and what a watch costs while nothing is saved."""

import random
import statistics
import time

import psutil
from measuring import show, timed
from sandbox import REVL, scratch, until

SERVICE = """
[component.api]
run = "/bin/date +%s.%N >> ../starts; exec sleep 1000"
"""
WATCH = 'watch = ["src/**/*.py"]'
IDLE_SECONDS = 10


def fill(box, files):
    for number in range(files):
        path = box.folder / f"src/package{number // 400}/part{number // 20}/module{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()


def milliseconds_to_restart(box, name):
    def starts():
        return (box.base / "starts").read_text().split()

    before, path = len(starts()), box.folder / name
    time.sleep(random.uniform(0.2, 0.3))  # out of step with the watcher
    saved = time.time()
    path.parent.mkdir(exist_ok=True)
    path.write_text(str(saved))
    return 1000 * (float(until(lambda: starts()[before:])[0]) - saved)


def bench_watch_latency(rounds):
    """A different file each time, as saves of one in step with its starts would be a loop."""
    for files in (400, 20_000):
        with scratch() as box:
            fill(box, files)
            box.write(SERVICE + WATCH).revl("boot")
            names = (f"src/package0/part{n // 20}/module{n}.py" for n in range(4 * rounds))
            edits = [milliseconds_to_restart(box, name) for name in names]
            folders = [milliseconds_to_restart(box, f"src/new{n}/a.py") for n in range(3)]
            box.revl("teardown")
        show(
            f"From a save to the new process's own clock, with {files} files watched (ms)",
            median=statistics.median(edits),
            slowest=max(edits),
            in_a_new_folder=statistics.median(folders),
        )


def bench_watch_idle(_):
    def usage(process):
        threads = (psutil.Process(thread.id) for thread in process.threads())
        wakeups = sum(thread.num_ctx_switches().voluntary for thread in threads)
        return wakeups, process.num_ctx_switches().voluntary, sum(process.cpu_times()[:2])

    for title, key in (("without a watch", ""), ("watching 20,000 files in 1,051 folders", WATCH)):
        with scratch() as box:
            fill(box, 20_000)
            boot = timed(box.write(SERVICE + key), [*REVL, "boot"])
            supervisor = psutil.Process(box.status().supervisor)
            time.sleep(1)
            before = usage(supervisor)
            time.sleep(IDLE_SECONDS)
            pairs = zip(before, usage(supervisor), strict=True)
            wakeups, of_loop, cpu = ((after - earlier) / IDLE_SECONDS for earlier, after in pairs)
            megabytes = supervisor.memory_info().rss / 2**20
            box.revl("teardown")
        show(
            f"An idle supervisor, {title}",
            wakeups_a_second=wakeups,
            of_which_the_event_loop=of_loop,
            percent_of_a_core=100 * cpu,
            supervisor_MB=megabytes,
            seconds_to_boot=boot,
        )
