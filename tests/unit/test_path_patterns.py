"""Exclusions and braces, from the manifest's value to the digests."""

import os
import random
import re
from fnmatch import fnmatchcase

import pytest

from revl.host.files.input_files import Input
from revl.host.files.watched_files import Watch, WatchedFiles
from revl.manifest.syntax.path_patterns import escape, expand, with_exclusions
from revl.manifest.syntax.values import input_paths
from revl.state.cache.input_digests import digest_inputs, read_inputs
from revl.state.locations.location import Location


def make(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)


def listed(folder, patterns):
    names = set()
    for pattern, excluded in with_exclusions(input_paths(patterns)).items():
        if os.path.exists(folder / pattern) or re.search(r"[*?\[{]", pattern):
            names.update(Input(str(folder), pattern, (), excluded).list())
    return {name for name in names if (folder / name).is_file()}


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("*.{js,ts}", "*.js *.ts"),
        ("{a,b{c,d}}/{e,f}", "a/e a/f bc/e bc/f bd/e bd/f"),
        ("package{,-lock}.json", "package.json package-lock.json"),
        ("{{name}}/{a,b}", "{{name}}/a {{name}}/b"),
        ("a,b/{[,}],c}", "a,b/[,}] a,b/c"),
    ],
)
def test_braces(pattern, expected):
    assert expand(*input_paths(pattern)) == expected.split()


@pytest.mark.parametrize(
    ("patterns", "cause"),
    [
        *((["a", f"src/{sign}(a|b)"], "extended globs") for sign in "@!+*?"),
        (["a", "!(x)"], "!./(name)"),
        ("*.(js|ts)", "write {a,b}"),
        ("{a,b", "unbalanced"),
        ("a,b}", "unbalanced"),
        ("{" * 500 + "a,b" + "}" * 500, "nested more than 8"),
        ("{a,b}" * 60, "more than 256"),
        ("v{1..3}", "ranges"),
        ("[[:alpha:]]", "POSIX"),
        ("[^a]", "[!...]"),
        ("src/[ab", "not closed"),
        (r"app/\[id\]", "backslash"),
        ("*.{js}", "no comma"),
        ("*.{js, ts}", "space"),
        ("{,src}/**", "'/**'"),
        ("{a,!b}", "'!b'"),
        ("a{**,b}", "stand alone"),
        (["!a", "!b"], "excludes nothing"),
        (["!a/b", "a"], "excludes nothing"),
        (["a", "!"], "must follow"),
        (["a", "!!b"], "must follow"),
        (["a", "!~/b"], "not expanded"),
        (["a", "!*/../b"], ".. after a wildcard"),
    ],
)
def test_other_syntax_is_refused(patterns, cause):
    with pytest.raises(ValueError, match=re.escape(cause)):
        input_paths(patterns)


@pytest.mark.parametrize(
    "name",
    ["[id]", "[...slug]", "[[...slug]]", "(group)", "(..)photo", "@modal", "+page", "{{x.y}}"],
)
def test_real_folder_names_can_be_included_and_excluded(tmp_path, name):
    make(tmp_path, [f"{name}/page.ts", "other/page.ts"])
    assert listed(tmp_path, [f"{name}/*.{{js,ts}}"]) == {f"{name}/page.ts"}
    assert listed(tmp_path, [".", f"!./{name}"]) == {"other/page.ts"}


@pytest.mark.parametrize(
    "name", ["!a", "~a", "{a, b}", "{1..3}", "${a}", "c++(a|b)", "[^a", "[:a:]", "a\\(", "**.{a}"]
)
def test_any_name_can_be_escaped(tmp_path, name):
    make(tmp_path, [name, "a", "b"])
    assert listed(tmp_path, [escape(name)]) == {name}


@pytest.mark.parametrize(
    ("patterns", "expected"),
    [
        ("src !src/**/*_test.go", "src/a.go src/gen/b.go"),
        ("src !src/gen src/gen/b.go", "src/a.go src/a_test.go src/gen/b.go"),
        ("src/a.go !src src/a.go", "src/a.go"),
        ("src/a.go !src", ""),
        ("src/gen !*.go", "src/gen/b.go"),
        ("../lib !**/*_test.go", "../lib/c.go"),
        ("../lib !../lib/c.go", "../lib/c_test.go"),
        ("src/gen !../app/src/gen/*", ""),
        ("src/gen !**/app", "src/gen/b.go"),
        ("{src/a.go,absent}", "src/a.go"),
    ],
)
def test_the_last_pattern_that_matches_decides(tmp_path, patterns, expected):
    make(tmp_path / "app", ["src/a.go", "src/a_test.go", "src/gen/b.go"])
    make(tmp_path / "lib", ["c.go", "c_test.go"])
    assert listed(tmp_path / "app", patterns.split()) == set(expected.split())


def naive_braces(pattern):
    if not (inner := re.search(r"\{([^{}]*)\}", pattern)):
        return [pattern]
    start, end = pattern[: inner.start()], pattern[inner.end() :]
    return [one for choice in inner[1].split(",") for one in naive_braces(start + choice + end)]


def naive_match(parts, names):
    if not parts:
        return True
    if parts[0] == "**":
        return any(naive_match(parts[1:], names[n:]) for n in range(len(names) + 1))
    return bool(names) and fnmatchcase(names[0], parts[0]) and naive_match(parts[1:], names[1:])


def naive_includes(patterns, name):
    for pattern in reversed(patterns):
        choices = naive_braces(pattern.removeprefix("!"))
        if any(naive_match(one.split("/"), name.split("/")) for one in choices):
            return not pattern.startswith("!")
    return False


@pytest.mark.parametrize("seed", range(10))
def test_inputs_and_watches_agree_with_a_naive_matcher(tmp_path, seed):
    rng, folder = random.Random(seed), str(tmp_path)
    files = ["a.js", "b.js", "a.ts", ".c"]
    names = {
        "/".join([*rng.choices(["a", "b", "ab"], k=rng.randrange(4)), rng.choice(files)])
        for _ in range(40)
    }
    make(tmp_path, names)
    middle = ["a", "b", "ab", "*", "**", "a*", "?", "[!a]", "{a,b}", "{a/b,{ab,**}}"]
    last = [*middle, *files, "*.js", "*.{js,ts}", "{a,b}.js"]

    def pattern():
        return "/".join([*rng.choices(middle, k=rng.randrange(3)), rng.choice(last)])

    for trial in range(40):
        patterns = [pattern(), *(rng.choice(["", "!", "!"]) + pattern() for _ in range(3))]
        expected = {name for name in names if naive_includes(patterns, name)}
        assert listed(tmp_path, patterns) == expected, patterns
        pairs = with_exclusions(patterns).items()
        watches = [Watch("a", one, folder, folder, (), excluded) for one, excluded in pairs]
        watched = WatchedFiles(watches)
        for name in names:
            os.utime(tmp_path / name, (trial, trial))
        changes, is_reshaped = watched.look_at(f"{folder}/{name}" for name in names)
        if is_reshaped:
            changes += WatchedFiles(watches).changes_since(watched)
        assert {os.path.relpath(one.path, folder) for one in changes} == expected, patterns


def test_each_including_pattern_has_a_digest_of_what_is_not_excluded(tmp_path):
    def read():
        patterns = ["src", "!**/*.md", "docs", "empty", "*.{a,b}", "{x,y}"]
        return read_inputs(str(tmp_path / "cache"), str(tmp_path), patterns)

    make(tmp_path, ["src/a.go", "src/a.md", "docs/b.md"])
    (tmp_path / "empty/inner").mkdir(parents=True)
    before = read()
    assert list(before) == ["src", "docs", "empty", "*.{a,b}", "{x,y}"]
    assert [one.has_files for one in before.values()] == [True, True, False, False, False]
    for name in ("src/a.md", "docs/b.md", "y"):
        (tmp_path / name).write_text("edited")
    changed = [key for key, one in read().items() if one.digest != before[key].digest]
    assert changed == ["docs", "{x,y}"]


@pytest.mark.parametrize("state", [".state", ".", "src"])
def test_state_and_cache_are_no_inputs_but_files_beside_them_are(tmp_path, state):
    def read():
        patterns = [".", "**/lock", os.path.relpath(location.lock, tmp_path), ".cache[1]/**", "*/*"]
        return digest_inputs(str(tmp_path / ".cache[1]"), str(tmp_path), patterns)

    make(tmp_path, ["src/a.go"])
    location = Location("/revl.toml", "", str(tmp_path / state), link="/link.toml")
    location.record()
    before = read()
    make(tmp_path, [location.lock, ".cache[1]/entries/a"])
    Location("/other.toml", "", location.state_root, link="/link.toml").record()
    assert read() == before
    (tmp_path / "src/a.go").write_text("edited")
    assert read()["."] != before["."]


def test_a_folder_in_the_cache_can_have_inputs(tmp_path):
    make(tmp_path, ["bin/server"])
    assert read_inputs(str(tmp_path), str(tmp_path / "bin"), ["server"])["server"].has_files


def test_old_memos_are_removed_in_one_scan(tmp_path, monkeypatch):
    make(tmp_path, ["cache/digests/old", "a", "b", "c"])
    os.utime(tmp_path / "cache/digests/old", (0, 0))
    scans, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: scans.append(path) or scandir(path))
    for name in "abc":
        digest_inputs(str(tmp_path / "cache"), str(tmp_path), [name])
    assert scans == [str(tmp_path / "cache/digests")]
    assert not (tmp_path / "cache/digests/old").exists()
