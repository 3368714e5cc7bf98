import pytest

from revl.host.files.input_files import Input
from revl.host.files.watched_files import Watch, WatchedFiles

FILES = "a.py .b.py src/c.py src/d.txt src/e/f.py src/__pycache__/c.pyc app/[id]/g.ts out/h.py"


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("a.py", "a.py"),
        ("./src/", "src/c.py src/d.txt src/e/f.py"),
        ("src/**", "src/c.py src/d.txt src/e/f.py"),
        ("*.py", "a.py .b.py"),
        ("**/*.py", "a.py .b.py src/c.py src/e/f.py"),
        ("s*/?", "src/e/f.py"),
        ("app/[id]/*.ts", "app/[id]/g.ts"),
        ("out/*.py", "out/h.py"),
        ("gone/*", ""),
    ],
)
def test_a_listing_and_a_watch_agree(tmp_path, pattern, expected):
    for name in FILES.split():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    folder, created = str(tmp_path), (str(tmp_path / "out"),)
    listed = {name for name in Input(folder, pattern, created).list() if name in FILES.split()}
    watches = [Watch("a", pattern, folder, folder, created)]
    watched = WatchedFiles(watches)
    for name in FILES.split():
        (tmp_path / name).write_text("edited")
    changes, is_reshaped = watched.look_at(f"{folder}/{name}" for name in FILES.split())
    if is_reshaped:
        changes += WatchedFiles(watches).changes_since(watched)
    heard = {change.path.removeprefix(f"{folder}/") for change in changes}
    assert listed == heard == set(expected.split())


def test_links_are_followed_but_not_round_a_loop(tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "a.py").touch()
    for name, target in {"loop": ".", "b.py": "../a.py", "c.py": "nowhere"}.items():
        (tmp_path / "src" / name).symlink_to(target)
    assert Input(str(tmp_path), "src/**/*.py").list().keys() == {"src/b.py", "src/c.py"}
