"""A restore that reuses the untouched files of a used copy gives what a plain restore gives."""

import os
import shutil

import pytest

from revl.host.platform import files
from revl.state.cache import spares
from revl.state.cache.entries import Cache, Origin

LIMIT = 10**6
LONG_AGO = (10**18, 10**18)
NAMES = ("a", "b", "inner/a", "other/a", "untouched")


def contents_of(top):
    return {
        path.relative_to(top): (path.lstat().st_mode, path.is_file() and path.read_bytes())
        for path in top.rglob("*")
    }


class Data:
    """Its files are alike in size and time, so only their contents tell them apart."""

    def __init__(self, base):
        self.path, self.cache = base / "data", Cache(str(base / "cache"))
        self.spare = base / "cache/entries/key/spare"
        for number, name in enumerate(NAMES):
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_text(f"file {number}")
            os.utime(self.path / name, ns=LONG_AGO)
        (self.path / "empty").mkdir()
        (self.path / "link").symlink_to("untouched")
        self.stored = contents_of(self.path)
        self.store()

    def store(self):
        original = self.cache.store("key", [str(self.path)], Origin("db", "", ""), LIMIT)
        self.loan = spares.lend(original, str(self.path), None)

    def give_back(self, limit=LIMIT):
        self.cache.give_back(self.loan, str(self.path), limit)
        shutil.rmtree(self.path, ignore_errors=True)

    def restore(self):
        copies = self.cache.copy_out("key", [str(self.path)], None)
        copies.put_in_place()
        self.loan = spares.lend(copies.original, str(self.path), None)
        assert sorted(os.listdir(self.path.parent)) == ["cache", "data"]
        return contents_of(self.path)


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "file_system_of", lambda path: "ext4")
    return Data(tmp_path)


def swap(top, one, other):
    for source, target in ((one, "aside"), (other, one), ("aside", other)):
        (top / source).rename(top / target)


USES = {
    "a write": lambda top: (top / "a").write_text("secret"),
    "a new file": lambda top: (top / "empty/new").write_text("secret"),
    "a removed folder": lambda top: shutil.rmtree(top / "inner"),
    "swapped files": lambda top: swap(top, "a", "b"),
    "swapped folders": lambda top: swap(top, "inner", "other"),
    "a file for a folder": lambda top: swap(top, "inner", "a"),
    "a link for a folder": lambda top: swap(top, "inner", "link"),
    "a folder's mode": lambda top: (top / "inner").chmod(0o711),
    "a file's mode": lambda top: (top / "a").chmod(0o711),
}


@pytest.mark.parametrize("use", USES)
def test_no_use_reaches_the_cache_or_the_next_restore(data, use):
    with open(data.path / "untouched") as untouched:
        for _ in range(2):
            USES[use](data.path)
            data.give_back()
            assert b"secret" not in [text for _, text in contents_of(data.spare).values()]
            assert data.restore() == data.stored
        assert os.path.samestat(os.fstat(untouched.fileno()), (data.path / "untouched").stat())


@pytest.mark.parametrize("name", ["files/a", "known"])
def test_damaged_spare_files_are_not_used(data, name):
    data.give_back()
    (data.spare / name).write_text("damage")
    assert data.restore() == data.stored


def test_spare_files_are_not_used_after_a_restart_of_the_host(data, monkeypatch):
    with open(data.path / "untouched") as untouched:
        data.give_back()
        monkeypatch.setattr(spares, "host_identity", lambda: "another")
        assert data.restore() == data.stored
        assert os.fstat(untouched.fileno()).st_nlink == 0


def test_spare_files_count_towards_the_limit_and_go_before_any_entry(data):
    [entry] = data.cache.entries()
    data.give_back(limit=entry.size)
    assert not data.spare.exists()
    data.restore()
    data.give_back()
    assert data.spare.exists()
    assert data.cache.trim(entry.size) == []
    assert not data.spare.exists()
