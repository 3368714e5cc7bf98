"""Whatever happened before, a boot leaves the files that a fresh one would, or names an edited one.

Its dry run lists the commands that it then runs.

`REVL_TEST_SEEDS=5000 pytest tests/model` tries more histories than the suite does.
"""

import itertools
import os
import random
import shutil
import sys
import time
import traceback
from collections import Counter

import pytest
from virtual_clock import on_a_virtual_clock
from worktrees import RESULTS, Worktree, put, remove

from revl.manifest.model import Manifest, Settings

SEEDS = int(os.environ.get("REVL_TEST_SEEDS", 120)) // 10
MOVES = "edit edit disguise mode add rename remove variable delete replace fail meddle damage"
MOVES += " teardown teardown clean clean switch switch copy"
MOVES += " private private private output caller prune alter"


def copy_sources(source, folder):
    for name in ("lock", "version", "conf", "src"):
        remove(folder / name)
        (shutil.copytree if name in ("conf", "src") else shutil.copy)(source / name, folder / name)


async def fresh_results(tree, base, nursery):
    clean = Worktree(base, "clean", nursery)
    copy_sources(tree.folder, clean.folder)
    clean.mode, clean.node_env = tree.mode, tree.node_env
    assert (await clean.boot(fresh=True)).is_success and len(clean.ran) == 4
    await clean.tear_down()
    results = clean.results()
    for name in RESULTS:
        remove(clean.folder / name)
    return results


def flip(path):
    path.write_text("2" if path.read_text() == "1" else "1")


def meddling(chance, path):
    """An edit while a command runs, which is taken back at once, later or never."""
    when, victim = chance.choice(["during", "after"]), chance.choice(["install", "build"])

    def meddle(command, run):
        if command == victim:
            flip(path)
        run()
        if command == victim and when == "during":
            flip(path)

    return meddle


async def make_a_move(move, chance, tree, other):
    folder = tree.folder
    files = sorted(p for top in ("conf", "src") for p in (folder / top).rglob("*") if p.is_file())
    file = chance.choice([*files, folder / "lock"])
    new = folder / chance.choice(["conf/b", "conf/in/c", "src/c.py", "src/deep/er/d.py"])
    result = folder / chance.choice(RESULTS)
    if move in ("edit", "disguise"):
        before = file.stat()
        flip(file)
        if move == "disguise":
            os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    elif move == "mode":
        file.chmod(file.stat().st_mode ^ chance.choice([0o100, 0o004]))
    elif move == "add":
        put(new, "1")
    elif move == "rename" and file in files:
        new.parent.mkdir(parents=True, exist_ok=True)
        file.rename(new)
    elif move == "remove" and file in files:
        file.unlink()
    elif move == "variable":  # a live step with a `down` would rightly keep the old value
        await tree.tear_down()
        tree.mode = chance.choice("ab")
    elif move == "caller":
        tree.node_env = chance.choice("ab")
    elif move == "output":  # a live stack keeps the outputs that it has
        await tree.tear_down()
        flip(folder / "version")
    elif move == "prune":
        (folder / chance.choice(["deps/link", "deps/lib/tool"])).unlink(missing_ok=True)
    elif move == "alter" and (folder / "deps/lib/tool").exists():
        put(folder / "deps/lib/tool", "patched")
    elif move == "delete":
        remove(result)
    elif move == "replace":
        put(folder / "draft/x" if result.name == "deps" else folder / "draft", "other")
        remove(result)
        result.parent.mkdir(exist_ok=True)
        (folder / "draft").rename(result)
    elif move == "fail":
        tree.failing = chance.choice(["install", "build", "report"])
    elif move == "meddle":
        tree.meddle = meddling(chance, file)
    elif move == "damage":
        if stored := sorted(path for path in tree.cache.rglob("*") if path.is_file()):
            path = chance.choice(stored)
            path.unlink() if chance.random() < 0.3 else path.write_bytes(path.read_bytes()[:-1])
    elif move == "copy":
        await tree.tear_down()
        copy_sources(other.folder, folder)
    elif move in ("teardown", "clean"):
        await tree.tear_down()
        for name in RESULTS if move == "clean" else ():
            remove(folder / name)


async def boot_and_judge(tree, moves, base, nursery, seen):
    foretold, before = await tree.foretell(), tree.results()
    result = await tree.boot()
    story = (tree.folder.name, tree.is_private, moves, foretold, tree.ran, tree.told, vars(result))
    seen.update(result.reused.values())
    if any("is using" in failure.cause for failure in result.failures):
        assert tree.is_private, story
        seen["refusal"] += 1
        return
    assert result.is_success == (tree.failing not in tree.ran), story
    is_foreseeable = result.is_success and not {"meddle", "damage", "output", "copy"} & {*moves}
    if is_foreseeable and before and len(before) == len(tree.results()) and not tree.is_private:
        assert [f"up: {one}" for one in tree.ran] == [x for x in foretold if x[:3] == "up:"], story
        seen["dry run"] += 1
    tree.failing, tree.meddle = "", lambda command, run: run()
    if "meddle" in moves or not result.is_success:
        seen["failure"] += not result.is_success
        assert (await tree.boot()).is_success, story
    if any("was edited; `revl restart" in event.detail for event in tree.told):
        seen["edit"] += 1
    else:
        assert tree.results() == await fresh_results(tree, base / "oracle", nursery), story


async def live_through(seed, base, nursery):
    chance, seen = random.Random(seed), Counter()
    tree, other = (Worktree(base, name, nursery, has_down=seed % 2) for name in "AB")
    for _ in range(12):
        moves = chance.choices(MOVES.split(), k=chance.randint(1, 3))
        if "switch" in moves:
            tree, other = other, tree
        for move in sorted(moves, key="meddle".__eq__):
            await make_a_move(move, chance, tree, other)
        if "private" in moves:
            private = Worktree(base, tree.folder.name, nursery, seed % 2, is_private=True)
            private.mode, private.node_env = tree.mode, chance.choice([tree.node_env, "a"])
            await boot_and_judge(private, moves, base, nursery, seen)
            in_use = private.results() if tree.host.records().components else None
            await private.tear_down()
            assert in_use in (None, private.results()), "it undid what the other stack has up"
        await boot_and_judge(tree, moves, base, nursery, seen)
    await tree.tear_down()
    await other.tear_down()
    return seen


@pytest.mark.timeout(25 * SEEDS)
def test_each_boot_leaves_the_files_of_a_fresh_one(tmp_path):
    seen = Counter()
    for seed in range(SEEDS):
        base = tmp_path / str(seed)
        seen += on_a_virtual_clock(lambda nursery: live_through(seed, base, nursery))  # noqa: B023
        shutil.rmtree(base)
    assert all(
        seen[one] for one in ("skipped", "restored", "failure", "edit", "refusal", "dry run")
    )


def boot_once(base, name, before=lambda: None):
    async def work(nursery):
        tree = Worktree(base, name, nursery, has_down=True, idempotent=False)
        manifest = tree.manifest()
        deps = manifest.components["deps"]._replace(needs=())
        tree.manifest = lambda: Manifest(Settings(str(tree.folder)), {"deps": deps})
        before()
        return tree, await tree.boot()

    return on_a_virtual_clock(work)


def is_killed_in_a_boot(base, instant):
    """At that call of the file system among those that store or restore."""

    def die_on_cue():
        calls, frames = itertools.count(), sys._getframe

        def hook(event, arguments):
            if event == "open" or event.startswith("os."):
                frame = frames().f_back
                while frame and not frame.f_code.co_filename.endswith("cache/entries.py"):
                    frame = frame.f_back
                if frame and next(calls) == instant:
                    os._exit(9)

        sys.addaudithook(hook)

    if not (pid := os.fork()):
        try:
            os._exit(not boot_once(base, "victim", die_on_cue)[1].is_success)
        finally:
            traceback.print_exc()
            os._exit(2)
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    assert status in (0, 9)
    return status == 9


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("is_warm", [False, True], ids=["store", "restore"])
def test_after_a_kill_at_any_instant_the_next_boot_is_right(tmp_path, is_warm):
    expected = boot_once(tmp_path / "oracle", "first")[0].results()
    for instant in itertools.count():
        base = tmp_path / str(instant)
        if is_warm:
            shutil.copytree(tmp_path / "oracle/cache/entries", base / "cache/entries")
        if not is_killed_in_a_boot(base, instant):
            break
        for draft in base.glob("cache/drafts/*"):
            os.utime(draft, (0, time.time() - 3600))
        for name in ("victim", "other"):
            tree, result = boot_once(base, name)
            assert result.is_success and tree.results() == expected, (instant, vars(result))
            assert not [*base.glob("cache/drafts/*"), *tree.folder.glob(".*")], instant
        assert result.reused or not is_warm
    assert instant > 15
