"""The tutorial and the page on databases, followed from start to end in a shell on a terminal."""

import glob
import os
import pty
import re
import select
import shutil
import subprocess
import time

from sandbox import PATIENCE, ROOT, require
from server_folders import left_by_servers, remove_what_servers_left, watch_server_folders

DEBUGGER = "(Pdb) "
LEAVE = "\x1d"
PROMPT = r"<status (\d+)>"
FAILING = {"revl boot uploads": "1"}


class Shell:
    def __init__(self, box):
        self.master, slave = pty.openpty()
        self.unread = ""
        self.process = box.start(
            program=["bash", "--norc", "--noediting"],
            env={"PS1": "<status $?>", "TERM": "dumb", "HISTFILE": "", "COLUMNS": "200"},
            preexec_fn=lambda: os.login_tty(slave),
        )
        os.close(slave)
        self.expect(PROMPT)

    def type(self, text):
        os.write(self.master, text.encode())

    def expect(self, pattern):
        """Wait for a match, which must come before the shell's next prompt."""
        deadline = time.monotonic() + PATIENCE
        while not (match := re.search(pattern, self.unread)):
            is_late = re.search(PROMPT, self.unread) or time.monotonic() > deadline
            assert not is_late, f"{pattern!r} never came:\n{self.unread}"
            if select.select([self.master], [], [], 0.1)[0]:
                self.unread += os.read(self.master, 1 << 16).decode(errors="replace")
        self.unread = self.unread[match.end() :]
        return match

    def follow(self, command, *shown):
        self.type(f"{command}\n")
        for line in shown:
            if line.startswith(DEBUGGER):
                self.expect(re.escape(DEBUGGER))
                self.type(f"{line.removeprefix(DEBUGGER)}\n")
            elif line != "...":
                self.expect(as_pattern(line))
        if command.startswith("revl attach"):
            self.type(LEAVE)
        assert self.expect(PROMPT)[1] == FAILING.get(command, "0"), command


def as_pattern(line):
    """Times and ports differ from run to run, and `...` stands for any text."""
    return re.sub(r"\d+\\\.\d+(?=s)|(?<==)\d+", "[0-9.]+", re.escape(line)).replace(r"\.\.\.", ".*")


def apply_diff(path, diff):
    lines = diff.splitlines(keepends=True)
    old, new = ("".join(line[1:] for line in lines if line[0] != other) for other in "+-")
    assert path.read_text().count(old) == 1, diff
    path.write_text(path.read_text().replace(old, new))


def follow_page(page, shell, project):
    for kind, name, text in re.findall(r"(?ms)^```(\w+)(?: file=(\S+))?\n(.*?)^```", page):
        if kind == "console":
            for entry in re.split(r"(?m)^\$ ", text)[1:]:
                shell.follow(*entry.splitlines())
        elif kind == "diff":
            apply_diff(project / name, text)
        else:
            (project / name).write_text(text)


def test_the_page_on_databases_works_as_written(open_box):
    require(glob.glob("/usr/lib/postgresql/*/bin/initdb"), "needs Debian's postgresql")
    require(shutil.which("curl") and shutil.which("git"), "needs curl and git")
    box, page = open_box, (ROOT / "docs/databases.md").read_text()
    before, _, after = page.partition("### Switching branches")
    box.env |= {"PAGER": "cat", "GIT_CONFIG_GLOBAL": os.devnull}
    git = "git config user.name Ada && git config user.email ada@example.org"
    subprocess.run(f"git init -qb main && {git}", shell=True, cwd=box.folder, check=True)
    shell = Shell(box)
    try:
        follow_page(before, shell, box.folder)
        shell.follow("git add . && git commit -qm Start")
        follow_page(after, shell, box.folder)
        shell.type("exit\n")
        shell.process.wait(PATIENCE)
    finally:
        os.close(shell.master)
        box.revl("teardown", "--all", "--force", code=None)


def test_the_tutorial_works_as_written(open_box):
    require(glob.glob("/usr/lib/postgresql/*/bin/initdb"), "needs Debian's postgresql")
    require(shutil.which("curl"), "needs curl")
    box, page = open_box, (ROOT / "docs/tutorial.md").read_text()
    project = box.folder / "notes"
    watch_server_folders(box)
    shell = Shell(box)
    try:
        follow_page(page, shell, project)
        assert (project / "reply.txt").read_text() == "My notes\nbuy milk\ncall Ada\n"
        assert not (project / "uploads").exists()
        box.revl("status", cwd=project, code=3)
        shell.type("exit\n")
        shell.process.wait(PATIENCE)
        assert [*box.processes(), *left_by_servers(box)] == []
    finally:
        os.close(shell.master)
        box.revl("teardown", "--all", "--force", code=None)
        remove_what_servers_left(box)
