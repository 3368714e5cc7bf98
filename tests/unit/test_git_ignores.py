"""Which saves a watch hears of, where git ignores some."""

import os
import random
import shutil
import subprocess

import pytest
from sandbox import require

from revl.host.files.watched_files import Watch, WatchedFiles


@pytest.fixture
def top(tmp_path, monkeypatch):
    require(shutil.which("git"), "git is not installed")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    write(tmp_path, {"home/.gitconfig": "[user]\nname = a\nemail = a@example.com\n"})
    git(tmp_path, "init", "top")
    return tmp_path / "top"


def git(folder, *words):
    return subprocess.run(["git", *words], cwd=folder, capture_output=True, check=True).stdout


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with open(folder / name, "a") as stream:
            stream.write(text)


def watch(folder, pattern="."):
    return WatchedFiles([Watch("a", pattern, str(folder), str(folder), (), (), True)])


def heard(folder, names, pattern="."):
    """Events and a second walk must tell the same."""
    saves = dict.fromkeys(names.split(), "x")
    write(folder, saves)
    followed, walked = watch(folder, pattern), watch(folder, pattern)
    write(folder, saves)
    by_events, is_reshaped = followed.look_at(os.path.realpath(folder / name) for name in saves)
    by_walk = watch(folder, pattern).changes_since(walked)
    paths = {change.path for change in by_walk}
    assert is_reshaped or {change.path for change in by_events} == paths
    return " ".join(name for name in saves if str(folder / name) in paths)


def test_nested_rules_and_tracked_files(top):
    write(top, {".gitignore": "*.o\nout/\n\\\n!\n[z-a]\n", "a/.gitignore": "!keep.o\r\n/b\r\n"})
    write(top, {"out/deep/tracked": "", "tracked.o": ""})
    git(top, "add", "-f", "out", "tracked.o")
    names = "x.o keep.o a/keep.o a/b a/c/b a/out out/deep/x out/deep/tracked tracked.o"
    assert heard(top, names) == "a/keep.o a/c/b a/out out/deep/tracked tracked.o"
    assert heard(top / "a", "x.o keep.o") == "keep.o"


def test_an_inner_repository_has_only_its_own_rules(top):
    git(top, "init", "inner")
    write(top, {".gitignore": "a", "inner/.gitignore": "b"})
    assert heard(top, "a b inner/a inner/b") == "b inner/a"


def test_exclude_files_hold_in_a_linked_worktree_too(top):
    git(top, "commit", "--allow-empty", "-m", "first")
    git(top, "worktree", "add", "../linked")
    write(top, {".git/info/exclude": "a\n", "../home/.config/git/ignore": "b", "../home/mine": "c"})
    assert heard(top, "a b c") == heard(top.parent / "linked", "a b c") == "c"
    git(top, "config", "--global", "core.excludesFile", "~/mine")
    assert heard(top, "a b c") == heard(top.parent / "linked", "a b c") == "b"


def test_without_git_or_a_repository(top, monkeypatch):
    monkeypatch.setenv("PATH", "")
    write(top, {".gitignore": "a", ".git/info/exclude": "b", "../.gitignore": "c"})
    assert heard(top, "a b c") == "c"
    shutil.rmtree(top / ".git")
    assert heard(top, "a b c") == "b c"


@pytest.mark.parametrize(
    ("rules", "pattern", "names", "expected"),
    [
        (".env", ".env", ".env", ".env"),
        (".env", "**/.env", "a/.env", "a/.env"),
        (".env", ".env*", ".env", ".env"),
        (".env", "*", ".env a", "a"),
        (".env", "{.env,*.py}", ".env", ".env"),
        ("dist *.map", "dist", "dist/a/b.map", "dist/a/b.map"),
        ("dist/*", "dist", "dist/a/b", "dist/a/b"),
        ("dist/", "apps/*/dist", "apps/a/dist/b/c", "apps/a/dist/b/c"),
        ("dist/", "**/*.js", "dist/a.js a.js", "a.js"),
        ("gen/*", "**/*.js", "gen/a.js a.js", "a.js"),
        ("*.egg-info", "*.egg-info", "a.egg-info/b", "a.egg-info/b"),
        ("*.gen.go", "**/*.gen.go", "a/b.gen.go", "a/b.gen.go"),
        ("*.gen.go .*", "**/*.go", "a/b.gen.go a/b.go", "a/b.go"),
        ("*.o", "src", "src/a.o src/a.c", "src/a.c"),
        ("/* !/src", ".", "a src/a", "src/a"),
    ],
)
def test_a_pattern_can_name_what_git_ignores(top, rules, pattern, names, expected):
    write(top, {".gitignore": rules.replace(" ", "\n")})
    assert heard(top, names, pattern) == expected


def test_a_link_may_lead_into_an_ignored_folder(top):
    write(top, {".gitignore": "dist", "dist/a": "", "src/b": ""})
    (top / "src/lib").symlink_to("../dist")
    assert heard(top, "src/lib/a", "src") == "src/lib/a"


def test_what_is_ignored_is_not_watched_nor_newest_nor_missed_when_it_goes(top):
    write(top, {"src/a": "", "src/b/.keep.o": "", "src/out/c": "", ".gitignore": "out\n*.o"})
    before = watch(top, "src")
    assert str(top / "src/out") not in before.folders
    assert [change.path for change in before.newest()] == [str(top / "src/a")]
    shutil.rmtree(top / "src/b")
    write(top, {"src/new/d.o": ""})
    assert watch(top, "src").changes_since(before) == []


@pytest.mark.parametrize("seed", range(5))
def test_random_rules_agree_with_git(top, seed):
    rng = random.Random(seed)
    names = {
        "/".join([*rng.choices("ab", k=rng.randrange(4)), rng.choice(["x.c", "x.o", "y.o"])])
        for _ in range(30)
    }
    write(top, dict.fromkeys(names, ""))
    git(top, "add", *rng.sample(sorted(names), 2))
    rules = "a b a/ /b /a/ a/b a/* b/** **/a a/**/x.c *.o x.* /y.o b/*.c */ a/b/".split()  # noqa: SIM905
    for _ in range(20):
        chosen = {}
        for file in (".git/info/exclude", ".gitignore", "a/.gitignore"):
            chosen[file] = [rng.choice(["", "", "!"]) + rule for rule in rng.sample(rules, 3)]
            (top / file).write_text("\n".join(chosen[file]))
        kept = os.fsdecode(git(top, "ls-files", "-co", "--exclude-standard")).split()
        assert set(heard(top, " ".join(names)).split()) == names.intersection(kept), chosen
