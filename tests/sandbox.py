"""A scratch folder with a manifest, and the real `revl` command run in it."""

import itertools
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from revl.client.status import read_status
from revl.host.net.port_reservation import PortReservation
from revl.state.locations.location import Location

ROOT = Path(__file__).resolve().parent.parent
EXAMPLES = ROOT / "examples"
# Another build can be put under test, to see that a test fails without its fix.
REVL = [os.environ.get("REVL_UNDER_TEST") or str(Path(sys.executable).parent / "revl")]
PATIENCE = 40
_WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw")) % 24
_PORTS = range(12000 + 300 * _WORKER, 12300 + 300 * _WORKER)
_NEXT_PORTS = itertools.cycle(_PORTS)

# Programs that manifests can call. `note` records an event, `await` blocks until a file exists,
# and `serve` is a service that records its start and its stop.
_PROGRAMS = {
    "note": 'echo "$*" >> "$SANDBOX/events"',
    "await": 'for f; do until [ -e "$SANDBOX/$f" ]; do sleep 0.01; done; done',
    "serve": """trap 'note "stop $1"; exit 0' TERM; note "start $1"; echo serving
sleep 1000 & wait""",
}


def until(condition, what="the condition"):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"{what} never came"
        time.sleep(0.01)
    return value


def free_port():
    """One that stays free: no other worker has it, and neither revl nor the kernel picks it."""
    with tempfile.TemporaryDirectory() as state:  # a run that was killed leaves reservations
        reserved = PortReservation(f"{state}/none")._of_others()
    for port in itertools.islice(_NEXT_PORTS, len(_PORTS)):
        if port in reserved:
            continue
        with suppress(OSError), socket.socket() as trial:
            trial.bind(("127.0.0.1", port))
            return port
    pytest.fail(f"no port in {_PORTS} is free")


def require(is_there, reason):
    """Skips on a machine that lacks something, except in CI, which must have it."""
    if not is_there:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def is_alive(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


class Sandbox:
    def __init__(self, base):
        self.base = Path(base).resolve()
        self.folder = self.base / "project"
        self.state = self.base / "state"
        for folder in (self.folder, self.base / "bin", self.base / "tmp"):
            folder.mkdir(parents=True)
        for name, script in _PROGRAMS.items():
            self.script(name, script)
        not_a_users = ("REVL_", "NO_COLOR", "PYTHONUNBUFFERED", "PYTHONDONTWRITEBYTECODE")
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(not_a_users)}
        programs = (self.base / "bin", Path(REVL[0]).parent, Path(sys.executable).parent)
        self.env |= {
            "PATH": ":".join([*map(str, programs), os.environ["PATH"]]),
            "REVL_STATE_DIR": str(self.state),
            "REVL_CACHE_DIR": str(self.base / "cache"),
            "REVL_OFFLINE": "1",
            "XDG_DATA_HOME": str(self.base / "share"),
            "SANDBOX": str(self.base),
            "TMPDIR": str(self.base / "tmp"),
        }
        self.clients = []

    @property
    def location(self):
        return Location(str(self.folder / "revl.toml"), "", str(self.state))

    def script(self, name, text):
        (self.base / "bin" / name).write_text(f"#!/bin/sh\n{text}\n")
        (self.base / "bin" / name).chmod(0o755)

    def write(self, text, name="revl.toml"):
        (self.folder / name).write_text(text, encoding="utf-8")
        return self

    def edit(self, old, new):
        text = (self.folder / "revl.toml").read_text()
        assert old in text
        self.write(text.replace(old, new))

    def copy_example(self, name):
        shutil.copytree(EXAMPLES / name, self.folder, dirs_exist_ok=True)

    def touch(self, name):
        (self.base / name).touch()

    def start(self, *arguments, program=REVL, env=None, cwd=None, **options):
        streams = {"stdin": subprocess.DEVNULL, "stdout": -1, "stderr": -1, "text": True}
        client = subprocess.Popen(
            [*program, *map(str, arguments)],
            cwd=cwd or self.folder,
            env=self.env | (env or {}),
            **streams | options,
        )
        self.clients.append(client)
        return client

    def finish(self, client, code=0, input=None):
        stdout, stderr = client.communicate(input, timeout=2 * PATIENCE)
        assert "Traceback" not in str(stderr) and "met an error" not in str(stderr), stderr
        assert code is None or client.returncode == code, f"{client.returncode}\n{stdout}{stderr}"
        return subprocess.CompletedProcess(client.args, client.returncode, stdout, stderr)

    def revl(self, *arguments, code=0, input=None, **options):
        options |= {} if input is None else {"stdin": subprocess.PIPE}
        return self.finish(self.start(*arguments, **options), code, input)

    def json(self, *arguments, **options):
        return json.loads(self.revl(*arguments, "--json", **options).stdout)

    def events(self):
        path = self.base / "events"
        return path.read_text().splitlines() if path.exists() else []

    def take_events(self):
        events = self.events()
        (self.base / "events").write_text("")
        return events

    def await_event(self, event, count=1):
        until(lambda: self.events().count(event) >= count, f"the event '{event}'")

    def status(self):
        return read_status(self.location)

    def record(self, name):
        return self.status().records.components[name]

    def pid(self, name):
        return self.record(name).service.pid

    def kill_supervisor(self):
        os.kill(until(lambda: self.status().supervisor, "a supervisor"), signal.SIGKILL)
        until(lambda: self.status().supervisor is None)

    def processes(self):
        """Those started here, told by their folder or environment: none of revl's own marks."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                is_here = Path(process.cwd().removesuffix(" (deleted)")).is_relative_to(self.base)
                if is_here or process.environ().get("SANDBOX") == str(self.base):
                    found.append(process)
        return found

    def assert_nothing_left(self):
        assert [process.cmdline() for process in self.processes()] == []
        assert self.status().state == "down"

    def close(self):
        for client in self.clients:
            client.kill()
            client.wait()
            for stream in filter(None, (client.stdin, client.stdout, client.stderr)):
                stream.close()
        for process in self.processes():
            with suppress(psutil.Error):
                process.kill()
        # A killed stack keeps its ports from all of this user's stacks, while its folder lasts.
        for reservation in self.state.glob("*/ports"):
            reservation.unlink(missing_ok=True)
        logs = list(self.state.glob("*/supervisor.log"))
        assert "".join(log.read_text() for log in logs) == ""


@contextmanager
def scratch():
    """A sandbox that other users can enter, and that is deleted afterwards."""
    with tempfile.TemporaryDirectory(prefix="revl-test.", dir="/tmp") as base:
        Path(base).chmod(0o755)
        box = Sandbox(base)
        try:
            yield box
        finally:
            box.close()
