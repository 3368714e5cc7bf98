"""Searching a small and a full log, and what following a stack of 200 services costs."""

import resource
import subprocess
import threading
import time
from datetime import datetime

from measuring import interleaved, show, timed
from sandbox import REVL, scratch

from revl.client.feed.log_feed import LogFeed
from revl.client.feed.state_feed import Feed
from revl.client.target import Target
from revl.host.output.log_reader import LogReader
from revl.host.output.logs import Log

LINE = b"INFO request %d served in 12 ms for user 4711 at /api/items\n"
SECONDS = 3


def bench_log_search(rounds):
    for title, count in (("100 lines", 100), ("240,000 lines, 20 MB in two files", 240_000)):
        with scratch() as box:
            box.write('[component.api]\nup = "true"').revl("boot")
            log = Log(box.location.logs, "api")
            for number in range(count):
                if number == count - 50:
                    since = datetime.now().isoformat()
                log.write(LINE % number if number % 1000 else b"ERROR timeout after 30 s\n")
            flags = {
                "everything": [],
                "--json": ["--json"],
                "--grep ERROR": ["--grep", "ERROR"],
                "--grep 'ERROR|WARN'": ["--grep", "ERROR|WARN"],
                "--grep ERROR --tail 10": ["--grep", "ERROR", "--tail", "10"],
                "--since, the last 50 lines": ["--since", since],
            }
            seconds = interleaved(
                rounds,
                lambda flags=flags: {k: timed(box, [*REVL, "logs", *v]) for k, v in flags.items()},
            )
        show(f"revl logs, {title} (s)", **seconds)


def percent_of_a_core():
    before = sum(resource.getrusage(resource.RUSAGE_SELF)[:2])
    time.sleep(SECONDS)
    return 100 * (sum(resource.getrusage(resource.RUSAGE_SELF)[:2]) - before) / SECONDS


def bench_feeds(_):
    with scratch() as box:
        quiet = '[component.quiet]\nrun = "seq 2000; exec sleep 1000"\nreplicas = 199\n'
        box.write(quiet + '[component.flood]\nrun = "yes flood"\nautostart = false').revl("boot")
        target, figures, sizes = Target(box.location), {}, [0]
        began = time.perf_counter()
        LogReader(target.location.logs).read_last(1000)
        figures["ms_to_the_last_1,000_lines"] = 1000 * (time.perf_counter() - began)
        began = time.perf_counter()
        next(updates := iter(state := Feed(target)))
        figures["ms_to_the_first_update"] = 1000 * (time.perf_counter() - began)
        next(batches := iter(logs := LogFeed(target)))
        threads = [
            threading.Thread(target=lambda: all(updates)),
            threading.Thread(target=lambda: sizes.extend(len(batch.lines) for batch in batches)),
        ]
        for thread in threads:
            thread.start()
        time.sleep(1)
        figures["percent_of_a_core,_idle"] = percent_of_a_core()
        box.revl("boot", "flood", stdout=subprocess.DEVNULL)
        time.sleep(1)
        figures["percent_of_a_core,_one_flooding"] = percent_of_a_core()
        state.close()
        logs.close()
        for thread in threads:
            thread.join()
        box.revl("teardown")
    show("Both feeds, with 200 services", **figures, lines_in_the_largest_batch=max(sizes))
