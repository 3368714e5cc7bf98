"""`restore_on_undo`, on real files."""

import gc
import os
import random
import shutil
import signal
import stat
import subprocess
import sys
import tempfile
import threading
import tracemalloc
from contextlib import suppress
from pathlib import Path

import anyio
import psutil
import pytest
from sandbox import until

import revl

pytestmark = pytest.mark.anyio


@pytest.fixture
def copies(tmp_path, monkeypatch):
    (folder := tmp_path / "copies").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


@pytest.fixture
def root(tmp_path, copies):
    return populate(tmp_path / "root")


def populate(root):
    (root / "d/empty").mkdir(parents=True)
    for name in ("a", "d/b", "d/script"):
        (root / name).write_text(f"old {name}")
    (root / "d/script").chmod(0o751)
    (root / "d").chmod(0o750)
    (root / "hard").hardlink_to(root / "d/b")
    for name, target in {"link": "a", "far": "link", "dl": "d", "broken": "nothing"}.items():
        (root / name).symlink_to(target)
    (root / "loop").symlink_to("loop")
    os.mkfifo(root / "d/pipe")
    return root


def tree(root):
    """Kinds, modes, contents, times of files, and which names are one file."""
    found, first_names = {}, {}
    for folder, folders, files in os.walk(root):
        folders.sort()
        for path in (root / folder / name for name in sorted(folders + files)):
            status, content = path.lstat(), None
            if stat.S_ISREG(status.st_mode):
                same_as = first_names.setdefault(status.st_ino, path.name)
                content = path.read_bytes(), status.st_mtime_ns, same_as
            elif path.is_symlink():
                content = os.readlink(path)
            found[str(path.relative_to(root))] = oct(status.st_mode), content
    return found


def change(root, script, *paths, **options):
    def run():
        revl.restore_on_undo(*(root / path for path in paths), **options)
        subprocess.run(script, shell=True, cwd=root, check=True)

    return revl.call(run)


async def collected(is_done):
    """A worker thread holds on to its last job for a moment."""
    with anyio.fail_after(10):
        while not is_done():
            await anyio.sleep(0.01)
            gc.collect()


CHANGES = {
    "echo new > a": ["a"],
    "echo 'NEW a' | head -c 5 > a": ["a"],
    "rm a": ["a"],
    "chmod 400 d/script": ["d/script"],
    "echo new > t; mv t d/script": ["d/script"],
    "echo new > new": ["new"],
    "mkdir -p x/y; echo new > x/y/z": ["x/y/z"],
    "mkdir x; echo new > x/../a": ["x/../a"],
    "echo new > far": ["far"],
    "echo new > broken": ["broken"],
    "ln -sfn d link": ["link"],
    "rm loop": ["loop"],
    "echo new > dl/b": ["dl/b"],
    "echo new > hard": ["hard"],
    "rm hard": ["hard"],
    "echo new > t; mv t hard": ["hard"],
    "ln -f hard a": ["a"],
    "rm -r d": ["d/"],
    "rm -r dl/*": ["dl"],
    "mv d e": ["d", "e"],
    "rm -r d; echo new > d": ["d"],
    "rm a; mkdir -p a/b; touch a/b/c; chmod 500 a/b": ["a"],
    "rm -r d/*; rmdir d": ["d/b", "d/script", "d/pipe", "d/empty"],
    "rm -r *; touch new": ["."],
    "touch d/empty/new": ["d/empty/.."],
}


@pytest.mark.parametrize("script", CHANGES)
def test_each_kind_of_change_is_undone_and_leaves_no_copies(script, root, copies):
    before = tree(root)
    report = anyio.run(lambda: revl.emit([change(root, script, *CHANGES[script])], root=root))
    assert tree(root) != before
    anyio.run(report.undo)
    assert tree(root) == before
    assert list(copies.iterdir()) == []


async def test_a_relative_path_starts_from_the_current_folder_without_a_root(root, monkeypatch):
    def write():
        revl.restore_on_undo("b")
        Path("b").write_text("new")

    monkeypatch.chdir(root)
    before = tree(root)
    calls = [revl.call(os.chdir, "d"), revl.call(write)]
    with pytest.raises(revl.EmitError, match="ZeroDivisionError"):
        await revl.emit([*calls, revl.call(divmod, 1, 0)])
    assert tree(root) == before


async def test_a_link_can_be_saved_without_what_it_points_to(root, copies):
    report = await revl.emit([change(root, "rm dl", "dl", follow_symlinks=False)], root=root)
    assert list(copies.iterdir()) == []
    await report.undo()
    assert os.readlink(root / "dl") == "d"


async def test_a_folder_goes_though_the_later_of_two_overlapping_calls_made_it(root):
    before, made = tree(root), threading.Event()

    @revl.emission(writes="{key}", idempotent=True, undo=True)
    def write(key):
        path = f"x/y/{key}"
        assert key == "second" or made.wait(30)
        revl.restore_on_undo(root / path)
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).touch()
        made.set()

    report = await revl.emit([revl.call(write, n) for n in ("first", "second")], root=root)
    await report.undo()
    assert tree(root) == before


async def test_a_made_folder_stays_if_it_holds_anothers_file(root):
    report = await revl.emit([change(root, "mkdir x; touch x/ours x/theirs", "x/ours")], root=root)
    await report.undo()
    assert os.listdir(root / "x") == ["theirs"]


@pytest.mark.parametrize(
    ("script", "paths", "later"),
    [
        ("echo new > d/b", ["d"], "echo theirs > d/empty/added"),
        ("mkdir x", ["x"], "echo theirs > x/added"),
        ("echo new > x", ["x"], "echo theirs >> x"),
        ("echo new > a", ["a"], "cp -p a t; echo NEW > a; touch -r t a; rm t"),
        ("echo new > a", ["far"], "chmod 600 a"),
        ("echo new > a", ["a"], "rm a"),
        ("rm a", ["a"], "echo theirs > a"),
        ("mv a x", ["a", "x"], "echo theirs > a"),
    ],
)
def test_an_undo_that_would_destroy_a_later_change_stays_owed(root, script, paths, later):
    before = tree(root)
    report = anyio.run(revl.emit, [change(root, script, *paths)])
    subprocess.run(later, shell=True, cwd=root, check=True)
    changed = tree(root)
    for _ in range(2):
        with pytest.raises(revl.EmitError, match="has changed since the call"):
            anyio.run(report.undo)
    assert tree(root) == changed and report.owed == [0]
    anyio.run(lambda: report.undo(force=True))
    assert tree(root) == before


async def test_an_undo_goes_ahead_once_the_later_change_is_out_of_the_way(root):
    def write_twice():
        for text in ("one", "two"):
            revl.restore_on_undo(root / "d")
            (root / "d/script").write_text(text)

    before = tree(root)
    report = await revl.emit([revl.call(write_twice)])
    (root / "d/added").touch()
    with pytest.raises(revl.EmitError, match="d/added has changed"):
        await report.undo()
    (root / "d/added").unlink()
    await report.undo()
    assert tree(root) == before


async def test_nothing_is_restored_through_a_new_link_and_a_retry_succeeds(root):
    before = tree(root)
    report = await revl.emit([change(root, "echo new > d/b", "d/b")], root=root)
    (root / "d").rename(root / "moved")
    (root / "d").symlink_to(".")
    with pytest.raises(revl.EmitError, match="is now a link"):
        await report.undo()
    (root / "d").unlink()
    (root / "moved").rename(root / "d")
    await report.undo()
    assert tree(root) == before


async def test_the_temporary_folder_can_be_inside_what_is_saved(root, tmp_path):
    before = tree(tmp_path)
    report = await revl.emit([change(root, "rm a", ".."), change(root, "rm hard", "..")], root=root)
    await report.undo()
    assert tree(tmp_path) == before


async def test_a_large_file_is_not_held_in_memory_and_its_copy_goes_with_the_report(root, copies):
    os.truncate(root / "a", 20_000_000)
    calls = [change(root, "printf N | dd of=a bs=1 seek=19999999 conv=notrunc", "a")]
    tracemalloc.start()
    try:
        await (await revl.emit(calls, root=root)).undo()
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
    finally:
        tracemalloc.stop()
    assert (root / "a").read_bytes()[-1] == 0
    report = await revl.emit(calls, root=root)
    assert list(copies.iterdir())
    del report
    await collected(lambda: not list(copies.iterdir()))


def test_copies_go_when_the_program_ends(root, copies):
    source = (
        "import anyio, revl\nkept = anyio.run(revl.emit, [revl.call(revl.restore_on_undo, 'a')])"
    )
    source += "\nimport os; assert os.listdir(os.environ['TMPDIR'])"
    environment = os.environ | {"TMPDIR": str(copies)}
    subprocess.run([sys.executable, "-c", source], cwd=root, env=environment, check=True)
    assert list(copies.iterdir()) == []


@pytest.mark.parametrize("declared", ["a", "."])
@pytest.mark.parametrize("spelling", ["a", "./a", "root/a"])
async def test_a_relative_path_is_read_as_the_declaration_covers_it(
    root, monkeypatch, spelling, declared
):
    @revl.emission(writes="{path:path}", undo=True)
    def write(path):
        revl.restore_on_undo(spelling)
        (root / "a").write_text("new")

    monkeypatch.chdir(root.parent)
    before = tree(root)
    report = await revl.emit([revl.call(write, declared)], root="root")
    Path("a").write_text("another's")
    await report.undo()
    assert tree(root) == before and Path("a").read_text() == "another's"


@pytest.mark.parametrize("declared", [{}, {"writes": "{path:path}"}, {"reads": "{other:path}"}])
async def test_a_relative_path_with_two_meanings_is_refused(root, monkeypatch, declared):
    monkeypatch.chdir(root.parent)
    save = revl.emission(**declared)(lambda path, other: revl.restore_on_undo(other))
    with pytest.raises(revl.EmitError, match=r"could mean .*/root/a or .*absolute path"):
        await revl.emit([revl.call(save, "d", "a")], root=root)


@pytest.mark.parametrize("expand", [os.path.expanduser, str])
async def test_a_tilde_is_restored_whether_or_not_the_tool_expands_it(root, monkeypatch, expand):
    def write(path):
        revl.restore_on_undo(path)
        (root / expand(path)).parent.mkdir(exist_ok=True)
        (root / expand(path)).write_text("new")

    monkeypatch.setenv("HOME", str(root / "d"))
    before = tree(root)
    report = await revl.emit([revl.call(write, "~/b")], root=root)
    assert tree(root) != before
    await report.undo()
    assert tree(root) == before


async def test_a_copy_outlives_the_report_if_its_undo_failed(root, copies, caplog):
    def fail_to_undo():
        revl.on_undo(lambda: 1 / 0)

    report = await revl.emit([change(root, "echo new > a", "a"), revl.call(fail_to_undo)])
    with suppress(revl.EmitError):
        await report.undo()
    del report
    await collected(lambda: "did not restore" in caplog.text)
    [folder] = copies.iterdir()
    assert Path(f"{folder}/files{root}/a").read_text() == "old a"
    assert f"did not restore {root}/a" in caplog.text and str(folder) in caplog.text


INTERRUPTED = """
import asyncio, os, pathlib, signal, sys, revl

def interrupt(*details):
    os.write(1, b"\\n")  # `print` raises if the next signal arrives inside it
    handle(*details)

def write():
    revl.restore_on_undo("a")
    pathlib.Path("a").write_text("new")
    print(flush=True)
    sys.stdin.read()

async def main():
    global handle
    handle = signal.signal(signal.SIGINT, interrupt)
    await revl.emit([revl.call(write)])

signal.signal(signal.SIGINT, signal.default_int_handler)
asyncio.run(main())
"""


@pytest.mark.parametrize("presses", [1, 2, 3])
def test_no_number_of_interrupts_loses_a_file_in_silence(root, copies, presses):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    environment = os.environ | {"TMPDIR": str(copies)}
    command = [sys.executable, "-c", INTERRUPTED]
    with subprocess.Popen(command, cwd=root, env=environment, text=True, **pipes) as child:
        child.stdout.readline()
        for _ in range(presses):
            # asyncio misses a signal just before it sleeps, and may drop a task if it is busy.
            until(lambda: psutil.Process(child.pid).status() == psutil.STATUS_SLEEPING)
            child.send_signal(signal.SIGINT)
            child.stdout.readline()
        _, said = child.communicate(timeout=30)
    if (root / "a").read_text() == "old a":
        assert list(copies.iterdir()) == []
    else:
        [folder] = copies.iterdir()
        assert presses > 1 and f"kept in {folder}/files" in said
        assert Path(f"{folder}/files{root}/a").read_text() == "old a"


def test_outside_emit_nothing_is_saved(root, copies):
    revl.restore_on_undo(root)
    assert list(copies.iterdir()) == []


def test_random_changes_are_all_undone(tmp_path, copies):
    def write(path, _):
        path.parent.mkdir(parents=True, exist_ok=True)
        if not path.is_fifo():
            path.write_text("new")

    def remove(path, _):
        shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()

    def link(path, other):
        path.symlink_to(other)

    def make(action, *paths):
        revl.restore_on_undo(*paths)
        with suppress(OSError):
            action(*paths)

    names = ["a", "hard", "link", "far", "dl", "broken", "d", "d/b", "dl/script", "x", "x/y/z"]
    for seed in range(120):
        rng, root = random.Random(seed), populate(tmp_path / str(seed))
        before = tree(root)
        actions = rng.choices([write, write, remove, link, os.replace, os.link], k=6)
        calls = [revl.call(make, a, *(root / n for n in rng.sample(names, 2))) for a in actions]
        anyio.run(anyio.run(revl.emit, calls).undo)
        assert tree(root) == before, seed
