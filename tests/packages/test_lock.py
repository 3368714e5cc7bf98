"""What goes into revl.lock, and what a damaged one does."""

import pytest
from tiny_channel import HERE, OTHER, installed, locked_files, server

from revl.core.errors import UsageError
from revl.packages.lock_file import PackageFile, read_lock, write_lock

BOTH = 'packages = ["tool"]\n' + server("1")


def test_a_lock_is_stable_and_names_no_host_until_an_update_moves_it(box, channel):
    lock = box.write(BOTH).folder / "revl.lock"
    assert box.json("lock")["versions"] == {"tinyd=1": "1.0", "tool": "2.0"}
    assert locked_files(box) == ["libtiny-1.0", "tinyd-1.0", "tool-2.0"]
    assert (channel.downloads, installed(box)) == ([], [])
    text = lock.read_text()
    assert "127.0.0.1" not in text and "mirror" not in text and str(box.base) not in text

    channel.add_tool("3.0")
    channel.add_server("1.1")
    box.revl("lock")
    assert box.revl("run", "--locked", "tool").stdout == "2.0\n"
    assert lock.read_text() == text and "start fetched 1.0" in box.events()

    assert "(was 1.0)" in box.revl("lock", "--update").stdout
    assert locked_files(box) == ["libtiny-1.0", "tinyd-1.1", "tool-3.0"]
    box.write(server("1")).revl("lock")
    assert locked_files(box) == ["libtiny-1.0", "tinyd-1.1"]


def test_locked_refuses_to_write(box, channel):
    box.write(BOTH)
    for command in (["boot", "--locked"], ["run", "--locked", "true"]):
        assert f"lacks tinyd=1, tool for {HERE}" in box.revl(*command, code=1).stderr
    assert channel.requests == [] and not (box.folder / "revl.lock").exists()


def test_a_new_platform_gets_the_same_versions(box, channel):
    box.write('packages = ["tool"]').revl("lock")
    lock = box.folder / "revl.lock"
    lock.write_text(lock.read_text().replace(HERE, OTHER))
    channel.add_tool("3.0", platforms=(HERE, OTHER))
    assert box.revl("run", "tool").stdout == "2.0\n"
    assert locked_files(box) == locked_files(box, OTHER) == ["tool-2.0"]
    box.revl("lock", "--update")
    assert locked_files(box) == locked_files(box, OTHER) == ["tool-3.0"]


def test_a_local_file_and_a_bare_use_stay_out_of_the_lock(box):
    box.write('packages = ["tool=1"]\n' + server())
    box.write('packages = ["tool=2"]', "revl.local.toml")
    assert box.revl("run", "tool").stdout == "2.0\n"
    assert "start fetched 2.0" in box.events()
    assert locked_files(box) == ["tool-1.0"]


@pytest.mark.parametrize(
    ("manifest", "said"),
    [
        ('packages = ["tool", "nothing"]', "no package named 'nothing'"),
        ('packages = ["__unix"]', "no package named '__unix'"),
        ('packages = ["tool=7"]', f"no tool=7 for {HERE}; its newest of each series are 1.0, 2.0"),
        (server("7"), f"no tinyd=7 for {HERE}; its newest of each series are 1.0, 2.0"),
    ],
)
def test_what_the_channel_lacks(box, manifest, said):
    assert said in box.write(manifest).revl("boot", code=1).stderr
    assert installed(box) == [] and not (box.folder / "revl.lock").exists()


def test_merge_markers_stop_each_command_that_reads_the_lock(box, channel):
    box.write(BOTH).write("format = 1\n<<<<<<< HEAD\n=======\n>>>>>>> theirs\n", "revl.lock")
    for command in ("boot", "plan", "lock"):
        assert "revl.lock:2: has the markers of a merge" in box.revl(command, code=2).stderr
    assert channel.requests == []


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("noarch/tool-", "noarch/../../tool-", "is not the name of a package's file"),
        ("noarch/tool-", "../tool-", "is not the name of a package's file"),
        ("noarch/tool-", "/tmp/tool-", "is not the name of a package's file"),
        ("noarch/tool-", "noarch/%2e%2e%2ftool-", "is not the name of a package's file"),
        ("noarch/tool-", "noarch/other-", "has no file of tool"),
        ("    { file", "    # { file", "has no file of tool"),
        ("a" * 64, "", "no valid `sha256`"),
        (", size = 1", "", "a set needs"),
        ('["tool"]', "[1]", "a set needs"),
        ("format = 1", "format = 2", "has format 2"),
        ('"conda-forge"', '"other"', "REVL_CHANNEL names a mirror"),
    ],
)
def test_a_damaged_lock_is_refused(tmp_path, old, new, said):
    path = tmp_path / "revl.lock"
    lock = {"tool": {HERE: [PackageFile("noarch/tool-1.0-0.conda", "a" * 64, 1)]}}
    write_lock(str(path), lock)
    assert read_lock(str(path)) == lock
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(UsageError, match=said):
        read_lock(str(path))
