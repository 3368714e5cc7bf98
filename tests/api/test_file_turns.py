"""Random turns of file tools on real files, through `emit` and the gate, against a plain loop."""

import os
import random
import shutil
from pathlib import Path

import pytest
import trio
import trio.testing

import revl
from revl.agents import claim, file_paths

TURNS = int(os.environ.get("FILE_TURNS", "150"))
NAMES = ["a", "b", "d", "e", "d/a", "d/in", "e/in", "e/a", "soft", "hard", "door", "door/a"]
NAMES += ["new", "new/a", "new/../a", "d/../b", "plain", "plain/a", "."]


def build(root):
    for folder in ("d", "plain"):
        (root / folder).mkdir(parents=True)
    for name in ("a", "b", "d/a", "plain/a"):
        (root / name).write_text(name)
    (root / "soft").symlink_to("a")
    (root / "d/in").symlink_to("../a")
    (root / "door").symlink_to("d")
    (root / "hard").hardlink_to(root / "b")


def state(folder):
    def describe(path):
        if path.is_symlink():
            return "->", os.readlink(path)
        return state(path) if path.is_dir() else path.read_text()

    return {path.name: describe(path) for path in folder.iterdir()}


def make_tools(pause, root):
    """Each pauses before it acts, and an edit in the middle too, so any wrong overlap shows."""

    def inside(*paths):
        for path in paths:
            for spelling in (path, os.path.dirname(path)):
                if not Path(os.path.realpath(spelling)).is_relative_to(root):
                    raise PermissionError(path)

    def tool(act, **declared):
        async def run(path, other, mark):
            await pause()
            try:
                inside(path, other)
                return (
                    await pending if hasattr(pending := act(path, other, mark), "send") else pending
                )
            except OSError as error:
                return type(error).__name__

        return revl.emission(**declared)(run) if declared else run

    async def edit(path, _, mark):
        with open(path, "r+") as file:
            text = file.read()
        await pause()
        Path(path).write_text(text + mark)

    def search(path, *_):
        files = (Path(folder, name) for folder, _, names in os.walk(path) for name in names)
        return sorted((one.name, one.read_text()) for one in files if one.is_file() and within(one))

    def within(path):
        return path.resolve().is_relative_to(root)

    one, both = "{path:path}", ["{path:path}", "{other:path}"]
    return {
        "read": tool(lambda path, *_: Path(path).read_text(), reads=one),
        "search": tool(search, reads=one),
        "edit": tool(edit, writes=one),
        "write": tool(lambda path, _, mark: Path(path).write_text(mark), writes=one),
        "mkdir": tool(lambda path, *_: os.makedirs(path), writes=one),
        "delete": tool(lambda path, *_: os.unlink(path), writes=one),
        "move": tool(lambda path, other, _: os.rename(path, other), writes=both),
        "link": tool(lambda path, other, _: os.link(path, other), writes=both),
        "symlink": tool(lambda path, other, _: os.symlink(other, path)),
        "cd": tool(lambda path, *_: os.chdir(path)),
    }


KINDS = ["read"] * 3 + ["edit"] * 7 + ["move"] * 3 + ["search", "write", "mkdir"] * 2
KINDS += ["delete", "link", "symlink", "cd"]
# Chance alone seldom gives these, so each turn may have one shuffled in.
STORIES = [
    [("move", "soft", "e"), ("edit", "e"), ("edit", "a")],
    [("move", "d", "e"), ("edit", "e/in"), ("edit", "a")],
    [("move", "door", "e"), ("edit", "e/a"), ("edit", "d/a")],
    [("move", "hard", "e"), ("edit", "e"), ("edit", "b")],
    [("cd", "plain"), ("edit", "a"), ("edit", "{root}/plain/a")],
    [("edit", "a"), ("search", "d")],
    [("mkdir", "new"), ("read", "new/../a")],
    [("mkdir", "new/d"), ("write", "new/a")],
    [("delete", "door"), ("mkdir", "door"), ("write", "door/a"), ("read", "d/a")],
]


def random_turn(rng, root):
    def path():
        return rng.choice(["", "", "{root}/"]) + rng.choice(NAMES)

    turn = list(rng.choice([[], *STORIES]))
    for _ in range(rng.randint(1, 6)):
        kind = rng.choice(KINDS)
        paths = [path(), path()] if kind in ("move", "link", "symlink") else [path()]
        turn.insert(rng.randint(0, len(turn)), (kind, *paths))
    return [
        (
            kind,
            {
                "path": paths[0].format(root=root),
                "other": paths[-1].format(root=root),
                "mark": str(n),
            },
        )
        for n, (kind, *paths) in enumerate(turn)
    ]


async def in_a_loop(tools, turn, limit):
    return [await tools[kind](**arguments) for kind, arguments in turn]


async def through_emit(tools, turn, limit):
    calls = [revl.call(tools[kind], **arguments) for kind, arguments in turn]
    return (await revl.emit(calls, on_error="continue", limit=limit)).results


async def through_the_gate(tools, turn, limit):
    gate, results = revl.Gate(tools, limit=limit), [None] * len(turn)

    async def make(number, place, kind, arguments):
        async with place:
            results[number] = await tools[kind](**arguments)

    async with trio.open_nursery() as nursery:
        for number, (kind, arguments) in enumerate(turn):
            nursery.start_soon(make, number, gate.enter(kind, arguments), kind, arguments)
    return results


def compare(folder, seeds, *drivers):
    root = folder.resolve() / "root"

    async def compare_all():
        for seed in seeds:
            rng = random.Random(seed)
            turn, limit = random_turn(rng, root), rng.choice([2, 4, None])
            tools = make_tools(lambda rng=rng: trio.sleep(rng.random() ** 3), root)
            endings = []
            for drive in (in_a_loop, *drivers):
                build(root)
                os.chdir(root)
                endings.append((await drive(tools, turn, limit), state(root)))
                shutil.rmtree(root)
                assert endings[-1] == endings[0], (seed, drive.__name__, turn)

    trio.run(compare_all, clock=trio.testing.MockClock(autojump_threshold=0))


@pytest.fixture(autouse=True)
def keep_the_working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("drive", [through_the_gate, through_emit])
def test_results_and_files_are_those_of_a_plain_loop(drive, tmp_path):
    compare(tmp_path, range(TURNS), drive)


def without_deferring(patch):
    whole = claim.Claim.resolve
    patch.setattr(claim.Claim, "resolve", lambda self: whole(self)._replace(redirects=()))


def without_looking_into_folders(patch):
    patch.setattr(file_paths, "_may_hold_links", lambda folder: False)


def without_what_a_path_passes(patch):
    patch.setattr(file_paths.Root, "_names", lambda self, entries: [])


@pytest.mark.parametrize(
    "remove", [without_deferring, without_looking_into_folders, without_what_a_path_passes]
)
def test_the_comparison_fails(remove, tmp_path, monkeypatch):
    remove(monkeypatch)
    with pytest.raises(AssertionError):
        compare(tmp_path, range(1000), through_the_gate)
