"""Chains of services, readiness, and what the supervisor costs."""

import os
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import peers
import psutil
from measuring import interleaved, ratios, show, timed
from sandbox import REVL, scratch, until

# It notes the time just before it becomes ready, and its dependant prints the time of its start.
SERVER = """
import os, socket, sys, time
kind, name, delay = sys.argv[1:]
port = int(os.environ["P" + name])
family = socket.AF_UNIX if kind in ("unix", "notify") else socket.AF_INET
server = socket.socket(family, socket.SOCK_DGRAM if kind == "notify" else socket.SOCK_STREAM)
if family == socket.AF_INET:
    server.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
if kind in ("tcp", "http", "unix"):
    server.bind(name + ".sock" if kind == "unix" else ("127.0.0.1", port))
time.sleep(float(delay))
ready = time.time()
if kind == "log":
    os.write(1, b"ready\\n")
elif kind == "file":
    open(name + ".file", "w").close()
elif kind == "notify":
    server.sendto(b"READY=1", os.environ["NOTIFY_SOCKET"].replace("@", "\\0"))
else:
    server.listen()
if kind == "http":
    with server.accept()[0] as client:
        client.recv(4096)
        client.sendall(b"HTTP/1.0 200 OK\\r\\n\\r\\n")
time.sleep(0.05)
open(name + ".ready", "w").write(repr(ready))
time.sleep(1000)
"""
PROBES = {
    "notify": "true",
    "log": "'ready'",
    "tcp": "'${PNAME}'",
    "unix": "'NAME.sock'",
    "http": "'http://127.0.0.1:${PNAME}/'",
    "file": "'NAME.file'",
}


def served(kind, name, delay):
    return f"""
        [component.{name}]
        ports = "P{name}"
        run = "{sys.executable} -S server.py {kind} {name} {delay}"
        ready = {{ {kind} = {PROBES[kind].replace("NAME", name)}, timeout = 100 }}
        [component.after-{name}]
        needs = "{name}"
        up = "/bin/date +%s.%N"
    """


def latencies(kind, delays):
    with scratch() as box:
        box.write(SERVER, "server.py")
        box.write("".join(served(kind, f"s{n}", delay) for n, delay in enumerate(delays)))
        box.revl("run", "sleep", "0.2")
        started = dict(line.split("|") for line in box.revl("logs").stdout.splitlines())
        started = {name.strip(): text for name, text in started.items()}
        return [
            1000 * (float(started[f"after-s{n}"]) - float((box.folder / f"s{n}.ready").read_text()))
            for n in range(len(delays))
        ]


def bare_latency(delay):
    """The least that it can take: this process reads the line, and starts the dependant itself."""
    with scratch() as box:
        box.write(SERVER, "server.py")
        server = box.start(
            "-S", "server.py", "log", "s", delay, program=[sys.executable], env={"Ps": "0"}
        )
        reader, writer = os.pipe()
        server.stdout.readline()
        actions = [(os.POSIX_SPAWN_DUP2, writer, 1)]
        os.waitpid(
            os.posix_spawn("/bin/date", ["date", "+%s.%N"], box.env, file_actions=actions), 0
        )
        started = float(os.read(reader, 100))
        os.close(reader)
        os.close(writer)
        ready = box.folder / "s.ready"
        return 1000 * (started - float(until(lambda: ready.exists() and ready.read_text())))


def bench_readiness(rounds):
    """Delays are spread a little, so that none stays in step with the pauses of a probe."""
    figures = {}
    for kind in PROBES:
        short = [latencies(kind, [0.05 + n * 0.0013])[0] for n in range(2 * rounds + 1)]
        longer = [[delay + n * 0.0537 for n in range(2 * rounds + 1)] for delay in (1, 10)]
        samples = [short, *(latencies(kind, delays) for delays in longer)]
        figures[kind] = "  ".join(f"{statistics.median(sample):5.1f}" for sample in samples)
    figures["without_revl,_after_1_s"] = statistics.median(
        map(bare_latency, [1] * (2 * rounds + 1))
    )
    show("From ready to the dependant's own clock, after 0.05, 1 and 10 s (ms)", **figures)


def bench_probe_cost(_):
    def percent(kind):
        with scratch() as box:
            client = box.write(SERVER, "server.py").write(served(kind, "s", 60)).start("boot")
            supervisor = psutil.Process(until(lambda: box.status().supervisor))
            supervisor.cpu_percent()
            box.finish(client)
            share = supervisor.cpu_percent()
            box.revl("teardown")
        return share

    with ThreadPoolExecutor(len(PROBES)) as pool:
        figures = dict(zip(PROBES, pool.map(percent, PROBES), strict=True))
    show("The supervisor, over the minute that a service takes (% of a core)", **figures)


def bench_services(rounds):
    command, old = "echo ready; exec sleep 1000", peers.first_release()
    for size in (1, 10, 50):
        needs = {f"s{n}": [f"s{n - 1}"] * bool(n) for n in range(size)}
        with scratch() as box:
            table = "[component.{}]\nneeds = {}\nrun = '{}'\nready = {{ log = 'ready' }}\n"
            box.write("".join(table.format(*item, command) for item in needs.items()))
            scripts = {name: peers.service(command, "ready", needs[name]) for name in needs}
            last = {"command": "true", "dependencies": [f"s{size - 1}"]}
            wireit = peers.wireit(box, scripts | {"last": last}, "last")
            commands = {
                "revl": [*REVL, "run", "--", "true"],
                "0.1.0": [*old, "run", "--state-dir", box.base / "old", "--", "true"],
                **wireit,
            }
            seconds = interleaved(
                rounds, lambda box=box, all=commands: {k: timed(box, v) for k, v in all.items()}
            )
        over = ratios(seconds, *(("revl", other) for other in commands if other != "revl"))
        show(f"Run `true` on a chain of {size} services (s)", **seconds, **over)


def bench_flood(rounds):
    quiet = "".join(f"[component.s{n}]\nrun = 'sleep 1000'\n" for n in range(199))
    with scratch() as box:
        box.write(quiet + "[component.loud]\nrun = 'await go; exec yes some line of a log'")
        box.revl("boot")
        supervisor = psutil.Process(box.status().supervisor)

        def status():
            return interleaved(2 * rounds, lambda: {"": timed(box, [*REVL, "status"])})[""]

        idle = status()
        box.touch("go")
        flooded = status()
        time.sleep(5)
        megabytes = supervisor.memory_info().rss / 2**20
        teardown = timed(box, [*REVL, "teardown"])
    show(
        "200 services, one printing as fast as it can (s)",
        status_when_idle=idle,
        status_in_the_flood=flooded,
        ratio=flooded / idle,
        teardown=teardown,
        supervisor_MB=megabytes,
    )


def bench_restarts(_):
    with scratch() as box:
        text = "[component.s{}]\nrun = 'sleep 1000; true'\nrestart = 'always'\n"
        box.write("".join(map(text.format, range(200)))).revl("boot")
        supervisor = psutil.Process(box.status().supervisor)

        def usage():
            time.sleep(0.5)
            processes = supervisor.children(recursive=True)
            zombies = sum(process.status() == psutil.STATUS_ZOMBIE for process in processes)
            counts = (supervisor.num_fds(), supervisor.num_threads(), len(processes), zombies)
            return "{} descriptors, {} threads, {} processes, {} zombies".format(*counts)

        def has_restarted(times):
            status = box.status()
            counts = {one.service.restarts for one in status.records.components.values()}
            return counts == {times} and status.state == "up"

        before = usage()
        for times in range(1, 6):
            for record in box.status().records.components.values():
                psutil.Process(record.service.pid).kill()
            until(lambda times=times: has_restarted(times))
        show("1,000 restarts: 200 services, killed five times", before=before, after=usage())
        box.revl("teardown")
