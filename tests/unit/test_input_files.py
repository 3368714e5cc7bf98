import pytest

from revl.host.files.input_files import Input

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
def test_listing_and_matching_agree(tmp_path, pattern, expected):
    for name in FILES.split():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    one = Input(str(tmp_path), pattern, [str(tmp_path.resolve() / "out")])
    listed = {name for name in one.list() if (tmp_path / name).is_file()}
    matched = {name for name in FILES.split() if one.matches(str(tmp_path / name))}
    assert listed == matched == set(expected.split())


def test_links_are_followed_but_not_round_a_loop(tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "a.py").touch()
    for name, target in {"loop": ".", "b.py": "../a.py", "c.py": "nowhere"}.items():
        (tmp_path / "src" / name).symlink_to(target)
    assert Input(str(tmp_path), "src/**/*.py").list().keys() == {"src/b.py", "src/c.py"}
