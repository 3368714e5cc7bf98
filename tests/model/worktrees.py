"""A project whose commands are Python functions, in folders that the real operations boot."""

import os
import shutil
from pathlib import Path

from fake_host import Host

from revl.decisions.debts import Policy
from revl.manifest.model import Component, Manifest, Settings, Step
from revl.manifest.variables.environment import Caller
from revl.protocol import Boot, Teardown
from revl.state.locations.location import Location
from revl.supervisor.operations.rehearsal import rehearse

RESULTS = ("deps", "deps.lock", "build/app", "report")
SOURCES = {
    "lock": "1",
    "conf/a": "1",
    "src/a.py": "1",
    "src/deep/b.py": "1",
    "src/notes.txt": "1",
    "version": "1",
}


def remove(path):
    shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def picture(folder, *patterns):
    """The names, modes and contents of what these globs match."""
    return [
        (
            str(path.relative_to(folder)),
            path.lstat().st_mode,
            os.readlink(path) if path.is_symlink() else path.is_file() and path.read_text(),
        )
        for path in sorted({path for pattern in patterns for path in folder.glob(pattern)})
    ]


def install(folder, variables):
    uninstall(folder, variables)
    read = [variables.get(name) for name in ("MODE", "NODE_ENV", "VERSION", "PORT", "REVL_STACK")]
    put(folder / "deps/lib/tool", repr([picture(folder, "lock", "conf/**/*"), read]))
    (folder / "deps/lib/tool").chmod(0o750)
    (folder / "deps/link").symlink_to("lib/tool")
    put(folder / "deps.lock", (folder / "lock").read_text())


def uninstall(folder, variables):
    remove(folder / "deps")
    remove(folder / "deps.lock")


def build(folder, variables):
    put(folder / "build/app", repr(picture(folder, "src/**/*.py", "deps/**/*")))


def report(folder, variables):
    put(folder / "report", (folder / "build/app").read_text())


def version(folder, variables):
    Path(variables["REVL_OUTPUT"]).write_text(f"VERSION={(folder / 'version').read_text()}\n")


COMMANDS = {command.__name__: command for command in (install, uninstall, build, report, version)}


class Worktree:
    def __init__(self, base, name, nursery, has_down=False, idempotent=True, is_private=False):
        self.folder, self.cache = Path(base) / name, Path(base) / "cache"
        self.has_down, self.idempotent = has_down, idempotent
        self.mode, self.node_env, self.ran, self.is_private = "a", "a", [], is_private
        self.failing, self.meddle = "", lambda command, run: run()
        if not self.folder.exists():
            for path, text in SOURCES.items():
                put(self.folder / path, text)
        location = Location(
            f"{self.folder}/revl.toml", "private" if is_private else "", f"{base}/state"
        )
        location.record()
        self.host = Host(location, nursery, self._behave)

    async def _behave(self, process):
        folder, command = Path(process.launch.cwd), process.command
        self.ran.append(command)
        self.meddle(command, lambda: COMMANDS[command](folder, process.launch.variables))
        if command == self.failing:  # with all its paths there, and one of them wrong
            spoilt = {"install": "deps/lib/tool", "build": "build/app", "report": "report"}
            put(folder / spoilt[command], "half")
        process.exit(int(command == self.failing))

    def manifest(self):
        deps = Step(
            "install",
            down="uninstall" if self.has_down else None,
            idempotent=self.idempotent,
            inputs=("lock", "conf"),
            creates=("deps", "deps.lock"),
            cache=True,
        )
        app = Step("build", inputs=("src/**/*.py",), creates=("build/app",), cache=True)
        components = [
            Component("version", steps=(Step("version", outputs=("VERSION",)),), ports=("PORT",)),
            Component("deps", needs=("version",), steps=(deps,), env={"MODE": self.mode}),
            Component("app", needs=("deps",), steps=(app, Step("report", creates=("report",)))),
        ]
        settings = Settings(
            str(self.folder), ports=["PORT"], outputs=["VERSION"], is_private=self.is_private
        )
        return Manifest(settings, {one.name: one for one in components})

    def request(self, fresh=False):
        caller = Caller({"NODE_ENV": self.node_env}, 0o22, 1024, str(self.cache), 1 << 30)
        return Boot(self.manifest(), caller, fresh=fresh)

    async def boot(self, fresh=False):
        self.ran, self.told = [], []
        self.host.tell = self.told.append
        return await self.host.ask(self.request(fresh))

    async def foretell(self):
        """The commands of a dry run."""
        host, request = self.host, self.request()
        actions, _ = await rehearse(request, host.location, host.records(), host.identity, False)
        return [line for action in actions for line in action.commands]

    async def tear_down(self):
        assert (await self.host.ask(Teardown((), Policy()))).is_success

    def results(self):
        return picture(self.folder, *RESULTS, "deps/**/*")
