"""The web stack until it serves: revl, a sequential script, supervisord, and the critical path."""

import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
from measuring import FLOOR, interleaved, show, timed
from sandbox import REVL, scratch

from revl.host.accounts import find_account
from revl.host.ports import Ports
from revl.manifest.loader import load_manifest
from revl.manifest.scope import Scope
from revl.manifest.templates import expand


def answers(url):
    port, path = url.removeprefix("http://127.0.0.1:").split("/", 1)
    with socket.socket() as client:
        if client.connect_ex(("127.0.0.1", int(port))):
            return False
        client.sendall(f"GET /{path} HTTP/1.0\r\n\r\n".encode())
        return b" 200 " in b"".join(iter(lambda: client.recv(65536), b""))[:20]


def poll(condition):
    while not condition():
        time.sleep(0.002)


class ByHand:
    """The manifest's commands one after the other, each timed, with no revl running."""

    def __init__(self, box):
        self.box = box
        self.manifest = load_manifest(str(box.folder / "revl.toml"), box.env)
        ports = Ports().allocate(self.manifest.settings.ports, {}, False)
        self.fixed = {name: str(port) for name, port in ports.items()}
        self.outputs, self.services, self.finish = {}, [], {}

    def start(self, component, command, **extra):
        scope = Scope(self.manifest.settings, self.box.env, self.fixed)
        env = {**scope.variables(component, self.outputs), **extra}
        account = find_account(expand(component.user, env.get))
        who = {"user": account.uid, "group": account.gid} if account else {}
        cwd = self.box.folder / expand(component.cwd, env.get)
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        return subprocess.Popen(command, shell=True, env=env, cwd=cwd, **who, **quiet), env

    def bring_up(self, component):
        began = time.perf_counter()
        written = self.box.base / "outputs"
        for step in component.steps:
            written.write_text("")
            assert self.start(component, step.up, REVL_OUTPUT=str(written))[0].wait() == 0
            self.outputs.update(line.split("=", 1) for line in written.read_text().splitlines())
        if component.run:
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notices:
                notices.bind(f"\0revl-bench-{os.getpid()}")
                address = f"@revl-bench-{os.getpid()}"
                process, env = self.start(component, component.run, NOTIFY_SOCKET=address)
                self.services.append((process, component.stop_signal))
                if component.ready.kind == "notify":
                    poll(lambda: b"READY=1" in notices.recv(4096))
                else:
                    poll(lambda: answers(expand(component.ready.target, env.get)))
        took = time.perf_counter() - began
        self.finish[component.name] = took + max(map(self.finish.get, component.needs), default=0)
        return took

    def measure(self):
        total = sum(map(self.bring_up, self.manifest.components.values()))
        for process, stop_signal in reversed(self.services):
            process.send_signal(signal.Signals[f"SIG{stop_signal}"])
            process.wait()
        shutil.rmtree(self.outputs["SCRATCH"])
        return {"critical_path": max(self.finish.values()), "sequential_script": total}


def under_supervisord(box):
    """It has no dependencies, so each program first polls for marker files, as its users do."""
    by_hand = ByHand(box)
    marks = box.base / "marks"
    shutil.rmtree(marks, ignore_errors=True)
    marks.mkdir()
    config = [f"[supervisord]\nnodaemon=true\nlogfile={marks}/log\npidfile={marks}/pid\n"]
    config.append(f"childlogdir={marks}\n")
    for name, component in by_hand.manifest.components.items():
        script = marks / f"{name}.sh"
        script.write_text(_script(by_hand, component, marks))
        config.append(f"[program:{name}]\ncommand=sh {script}\nstartsecs=0\nautorestart=false\n")
        config.append(f"stopsignal={component.stop_signal}\n")
    (marks / "supervisord.conf").write_text("".join(config))
    command = [Path(sys.executable).with_name("supervisord"), "-c", marks / "supervisord.conf"]
    began = time.perf_counter()
    env = box.env | by_hand.fixed
    with subprocess.Popen(command, cwd=box.folder, env=env, stdout=subprocess.DEVNULL) as daemon:
        poll(lambda: all((marks / name).exists() for name in by_hand.manifest.components))
        seconds = time.perf_counter() - began
        daemon.terminate()
    for folder in (box.base / "tmp").iterdir():
        shutil.rmtree(folder)
    return seconds


def _script(by_hand, component, marks):
    wait = "until {}; do sleep 0.01; done".format
    reload = f'set -a; for f in {marks}/*.env; do [ ! -e "$f" ] || . "$f"; done'
    lines = ["set -e", *(wait(f"[ -e {marks}/{need} ]") for need in component.needs), reload]
    lines += [f'{name}="{value}"' for name, value in by_hand.manifest.settings.env.items()]
    lines += [f"REVL_OUTPUT={marks}/{component.name}.env", f'cd "{component.cwd or "."}"']
    is_other = component.user and os.geteuid() == 0
    shell = f'setpriv --reuid "{component.user}" ' * bool(is_other) + "sh -c "
    lines += [shell + shlex.quote(step.up) for step in component.steps]
    done = f"touch {marks}/{component.name}"
    if not component.run:
        return "\n".join([*lines, done])
    probe = {
        "postgres": '"$PG_BIN/pg_isready" -q',
        "redis": 'redis-cli -p "$REDIS_PORT" ping',
    }.get(component.name, f'curl -sf --noproxy "*" "{component.ready.target}"')
    return "\n".join(
        [*lines, f"({wait(probe)}; {done}) &", "exec " + shell + shlex.quote(component.run)]
    )


def bench_web(rounds):
    has_supervisord = Path(sys.executable).with_name("supervisord").exists()
    with scratch() as box:
        box.copy_example("web-stack")
        box.edit("/tmp/revl-web-stack", f"{box.base}/tmp/revl-web-stack")

        def measure():
            shutil.rmtree(box.state, ignore_errors=True)
            seconds = {"floor": timed(box, FLOOR), "revl": timed(box, [*REVL, "boot"])}
            box.revl("teardown")
            seconds |= ByHand(box).measure()
            return seconds | ({"supervisord": under_supervisord(box)} if has_supervisord else {})

        seconds = interleaved(rounds, measure)
        box.revl("boot")
        supervisor = psutil.Process(box.status().supervisor)
        time.sleep(2)
        switches = sum(supervisor.num_ctx_switches())
        time.sleep(10)
        show(
            "The web stack until it serves (s)",
            **seconds,
            floors_over_the_critical_path=(seconds["revl"] - seconds["critical_path"])
            / seconds["floor"],
            idle_supervisor_MB=supervisor.memory_info().rss / 2**20,
            its_wakeups_in_10_s=sum(supervisor.num_ctx_switches()) - switches,
        )
        box.revl("teardown")
