"""The web stack until it serves: revl, a sequential script, and supervisord."""

import os
import shutil
import subprocess
import sys
import time
import tomllib
from pathlib import Path
from typing import NamedTuple

import by_hand
import psutil
from measuring import interleaved, ratios, show, timed
from sandbox import EXAMPLES, REVL, scratch


class Part(NamedTuple):
    needs: tuple[str, ...]
    command: str
    probe: str = ""  # of a service


_TABLES = tomllib.loads((EXAMPLES / "web-stack/revl.toml").read_text())["component"]
_HEALTH = 'curl -sf --noproxy "*" http://127.0.0.1:${}/health'.format
PARTS = {
    "db": Part((), f"{by_hand.INITIALISE} && {by_hand.SERVE}", by_hand.IS_READY),
    "setup": Part(("db",), _TABLES["db"]["with"]["setup"]),
    "redis": Part(
        (),
        'exec redis-server --bind 127.0.0.1 --port $REDIS_PORT --save ""',
        "redis-cli -p $REDIS_PORT ping",
    ),
    "app": Part(("setup", "redis"), _TABLES["app"]["run"], _HEALTH("APP_PORT")),
    "nginx": Part(("app",), "{up} && {run}".format(**_TABLES["nginx"]), _HEALTH("WEB_PORT")),
}
_WAIT = "until {}; do sleep 0.01; done".format
_QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def clean_start(box):
    """Returns the variables that revl would have set."""
    for name in ("pgdata", "scratch"):
        shutil.rmtree(box.folder / name, ignore_errors=True)
    (box.folder / "scratch").mkdir()
    env = {name: by_hand.free_port() for name in ("REDIS_PORT", "APP_PORT", "WEB_PORT")}
    env["REDIS_URL"] = f"redis://default:none@127.0.0.1:{env['REDIS_PORT']}/0"
    return box.env | env | by_hand.database_variables() | {"SCRATCH": str(box.folder / "scratch")}


def in_sequence(box):
    options, services = {"shell": True, "cwd": box.folder, "env": clean_start(box), **_QUIET}, []
    began = time.perf_counter()
    for part in PARTS.values():
        if part.probe:
            services.append(subprocess.Popen(part.command, **options))
        subprocess.run(_WAIT(part.probe) if part.probe else part.command, check=True, **options)
    seconds = time.perf_counter() - began
    for process in reversed(services):
        process.terminate()
        process.wait()
    return seconds


def under_supervisord(box, program):
    """It has no dependencies, so each program first polls for marker files, as its users do."""
    env, marks = clean_start(box), box.folder / "scratch"
    config = [f"[supervisord]\nnodaemon=true\nlogfile={marks}/log\npidfile={marks}/pid\n"]
    config.append(f"childlogdir={marks}\n")
    for name, part in PARTS.items():
        lines, done = [_WAIT(f"[ -e {marks}/{n} ]") for n in part.needs], f"touch {marks}/{name}"
        ready = f"({_WAIT(part.probe)}; {done}) &"
        lines += [ready, part.command] if part.probe else [f"{part.command} && {done}"]
        (marks / f"{name}.sh").write_text("\n".join(lines))
        config.append(f"[program:{name}]\ncommand=sh {marks}/{name}.sh\nstartsecs=0\n")
        config.append("autorestart=false\n")
    (marks / "supervisord.conf").write_text("".join(config))
    began = time.perf_counter()
    command = [program, "-c", marks / "supervisord.conf"]
    with subprocess.Popen(command, cwd=box.folder, env=env, **_QUIET) as daemon:
        while not os.path.exists(marks / "nginx"):
            time.sleep(0.002)
        seconds = time.perf_counter() - began
        daemon.terminate()
    return seconds


def bench_web(rounds):
    supervisord = Path(sys.executable).with_name("supervisord")
    with scratch() as box:
        box.copy_example("web-stack")

        def measure():
            shutil.rmtree(box.base / "cache", ignore_errors=True)
            seconds = {}
            for name in ("cold", "warm"):
                seconds[name] = timed(box, [*REVL, "boot"])
                box.revl("teardown", "--delete-data", "--yes")  # the peers start with none too
            seconds["sequential_script"] = in_sequence(box)
            if supervisord.exists():
                seconds["supervisord"] = under_supervisord(box, supervisord)
            return seconds

        seconds = interleaved(rounds, measure)
        box.revl("boot")
        supervisor = psutil.Process(box.status().supervisor)
        time.sleep(2)
        switches = sum(supervisor.num_ctx_switches())
        time.sleep(10)
        pairs = [(ours, other) for ours in ("cold", "warm") for other in list(seconds)[2:]]
        show(
            "The web stack until it serves (s)",
            **seconds,
            **ratios(seconds, *pairs),
            idle_supervisor_MB=supervisor.memory_info().rss / 2**20,
            its_wakeups_in_10_s=sum(supervisor.num_ctx_switches()) - switches,
        )
        box.revl("teardown")
