"""The trace reader, against a model of processes that writes what strace would."""

import os
import posixpath
import shutil
import subprocess
import sys
import tracemalloc
from random import Random

import pytest
from sandbox import require

from revl.verify.tracing.accesses import FILTER_OPTIONS, Access, accesses_of
from revl.verify.tracing.footprint import TraceFile
from revl.verify.tracing.syscalls import FORMAT_OPTIONS, Reader

ODD = [
    b"a b",
    b'"q"',
    b"<x>",
    b"new\nline",
    b"\xff\xfe",
    "é".encode(),
    b"\\x41",
    b") = 3",
    b"O_CREAT",
]


def hexed(path):
    return "".join(f"\\x{byte:02x}" for byte in path)


class Process:
    def __init__(self, pid, folder):
        self.pid, self.folder, self.rest = pid, folder, None


def simulate(random, length):
    """The lines of a trace, and the accesses that it stands for."""
    lines, expected = [f'1 0.1 chdir("{hexed(b"/start")}") = 0'], [(Access.ENTER, "/start")]
    live, pids = [Process(1, [b"/start"])], iter(range(2, 10**6))
    for _ in range(length):
        process = random.choice(live)
        if process.rest:
            lines.append(f"{process.pid} 0.1 {process.rest}")
            process.rest = None
            continue
        cwd = process.folder[0]
        given = random.choice([b"", b"./", b"../", b"/top/"]) + random.choice(ODD)
        path = posixpath.normpath(posixpath.join(cwd, given))
        quoted, result, access = f'"{hexed(given)}"', "0", None
        action = random.choice(["read", "miss", "mkdir", "at", "chdir", "fchdir", "fork", "exit"])
        # A change of folder that races with a thread's call has no one right answer.
        is_calm = not any(other.rest for other in live if other.folder is process.folder)
        if action == "read":
            call, access = f"openat(AT_FDCWD<{hexed(cwd)}>, {quoted}, O_RDONLY", Access.READ
            result = f"3<{hexed(path)}>"
        elif action == "miss":
            call, result = f"access({quoted}, F_OK", "-1 ENOENT (No such file or directory)"
            expected.append((Access.LOOK, os.fsdecode(path)))
            access = Access.MISS
        elif action == "mkdir":
            call, access = f"mkdir({quoted}, 0777", Access.MKDIR
        elif action == "at":
            call, access = f"unlinkat(4<{hexed(b'/other')}>, {quoted}, 0", Access.WRITE
            path = posixpath.normpath(posixpath.join(b"/other", given))
        elif action in ("chdir", "fchdir") and is_calm:
            call = f"chdir({quoted}" if action == "chdir" else f"fchdir(5<{hexed(path)}>"
            access, process.folder[0] = Access.ENTER if action == "chdir" else None, path
        elif action == "fork" and len(live) < 6:
            is_thread = random.random() < 0.3
            live.append(Process(next(pids), process.folder if is_thread else [cwd]))
            call, result = f"clone(flags={'CLONE_FS' if is_thread else 'SIGCHLD'}", live[-1].pid
        elif action == "exit" and len(live) > 1:
            live.remove(process)
            lines.append(f"{process.pid} 0.1 +++ exited with 0 +++")
            continue
        else:
            continue
        expected += [(access, os.fsdecode(path))] if access else []
        has_threads = sum(other.folder is process.folder for other in live) > 1
        if random.random() < 0.5 and not has_threads:
            lines.append(f"{process.pid} 0.1 {call} <unfinished ...>")
            process.rest = f"<... {call.partition('(')[0]} resumed>) = {result}"
        else:
            lines.append(f"{process.pid}  0.1 {call})   = {result}")
    return lines + [f"{one.pid} 0.1 {one.rest}" for one in live if one.rest], expected


def accesses(lines):
    reader = Reader()
    calls = [call for line in lines for call in reader.feed(line)] + list(reader.finish())
    return [access for call in calls for access in accesses_of(call)]


@pytest.mark.parametrize("seed", range(4))
def test_odd_paths_interleaved_calls_and_changes_of_folder(seed):
    random = Random(seed)
    for _ in range(50):
        lines, expected = simulate(random, 120)
        assert sorted(accesses(lines), key=str) == sorted(expected, key=str)


def test_a_trace_that_is_cut_anywhere_invents_nothing():
    random = Random(0)
    for _ in range(200):
        lines, expected = simulate(random, 40)
        text = "\n".join(lines)
        cut = text[: random.randrange(len(text))].split("\n")
        assert {path for _, path in accesses(cut)} <= {path for _, path in expected}


def test_a_call_that_never_returns_still_counts():
    start = f'7 0.1 openat(AT_FDCWD<{hexed(b"/w")}>, "{hexed(b"fifo")}", O_RDONLY <unfinished ...>'
    for ending in ([], ["7 0.2 <... openat resumed>) = ?"], ["7 0.2 +++ killed by SIGKILL +++"]):
        assert accesses([start, *ending]) == [(Access.READ, "/w/fifo")]


def test_a_longer_trace_takes_no_more_memory(tmp_path):
    def peak(forks):
        with open(tmp_path / "trace", "w") as trace:
            trace.write(f'1 0.1 chdir("{hexed(b"/w")}") = 0\n')
            for pid in range(2, forks):
                trace.write("1 0.1 vfork( <unfinished ...>\n")
                trace.write(f'{pid} 0.1 mkdir("{hexed(b"%d" % (pid % 50))}", 0777) = 0\n')
                trace.write(f"1 0.1 <... vfork resumed>) = {pid}\n")
                trace.write(f"{pid} 0.1 +++ exited with 0 +++\n")
        file = TraceFile(str(tmp_path / "trace"))
        tracemalloc.start()
        file.finish()
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert len(file.footprint[Access.MKDIR]) == 50
        return most

    peak(100)  # which loads the codecs
    assert peak(5000) < 1.5 * peak(500)


def test_the_real_strace_agrees_with_the_model(tmp_path):
    require(shutil.which("strace"), "strace is not installed")
    program = f"""
import os, socket, subprocess, threading
os.chdir({str(tmp_path)!r})
for name in {ODD!r}:
    os.mkdir(name)
    thread = threading.Thread(target=os.chdir, args=(name,))
    thread.start(), thread.join()
    subprocess.run(["mkdir", "child"])
    socket.socket(socket.AF_UNIX).bind("socket")
    os.chdir("..")
server = socket.create_server(("127.0.0.1", 0))
socket.create_connection(server.getsockname())
print(server.getsockname()[1])
"""
    file = TraceFile(str(tmp_path / "trace"))
    options = (*FORMAT_OPTIONS, *FILTER_OPTIONS, "-o", tmp_path / "trace")
    port = int(subprocess.check_output(["strace", *options, sys.executable, "-B", "-c", program]))
    file.finish()
    folders = {os.path.join(tmp_path, os.fsdecode(name)) for name in ODD}
    assert set(file.footprint[Access.MKDIR]) == folders | {f"{one}/child" for one in folders}
    assert set(file.footprint[Access.BIND]) == {f"{one}/socket" for one in folders}
    assert f"port {port}" in file.footprint[Access.CONNECT]
