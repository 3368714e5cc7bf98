"""Follows a page of the manual from top to bottom, in a shell on a terminal."""

import os
import pty
import re
import select
import shutil
import sys
import time

from sandbox import PATIENCE

DEBUGGER = "(Pdb) "
QUESTION = "Go on? [y/N] "
LEAVE = "\x1d"
PROMPT = r"<status (\d+)>"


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
            elif line.startswith(QUESTION):
                self.expect(re.escape(QUESTION))
                self.type(f"{line.removeprefix(QUESTION)}\n")
            elif line != "...":
                self.expect(as_pattern(line))
        if command.startswith("revl attach"):
            self.type(LEAVE)
        said, (_, _, status) = self.expect(PROMPT), command.partition("# exits ")
        assert said[1] == (status or "0"), f"{command}\n{said.string}"


def as_pattern(line):
    """Times and ports differ from run to run, and `...` stands for any text."""
    return re.sub(r"\d+\\\.\d+(?=s)|\d{5}", "[0-9.]+", re.escape(line)).replace(r"\.\.\.", ".*")


def apply_diff(path, diff):
    lines = diff.splitlines(keepends=True)
    old, new = ("".join(line[1:] for line in lines if line[0] != other) for other in "+-")
    assert path.read_text().count(old) == 1, diff
    path.write_text(path.read_text().replace(old, new))


def blocks_in(page):
    """The language, the file to save it as, and the text of each example."""
    return re.findall(r"(?ms)^```(\w*)(?: file=(\S+))?\n(.*?)^```", page.read_text())


def follow_page(blocks, box):
    """A manifest without a file name is booted by itself, in a copy of the folder as it began."""
    start = shutil.copytree(box.folder, box.base / "start")
    shell = Shell(box)
    try:
        for number, (language, name, text) in enumerate(blocks):
            if language == "diff":
                apply_diff(box.folder / name, text)
            elif name:
                (box.folder / name).parent.mkdir(parents=True, exist_ok=True)
                box.write(text, name)
            elif language == "console":
                for entry in re.split(r"(?m)^\$ ", text)[1:]:
                    shell.follow(*entry.splitlines())
            elif language == "sh":
                for line in text.splitlines():
                    shell.follow(line)
            elif language == "toml":
                folder = shutil.copytree(start, box.base / f"example-{number}")
                (folder / "revl.toml").write_text(text)
                box.revl("run", "true", cwd=folder)
            else:
                assert language == "python", f"nothing runs this example:\n{text}"
                box.revl("-c", text, program=[sys.executable])
        shell.type("exit\n")
        shell.process.wait(PATIENCE)
    finally:
        os.close(shell.master)
        box.revl("teardown", "--all", "--force", code=None)
