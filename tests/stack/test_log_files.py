"""`log_file`."""

import os
import pwd

import pytest
from ordinary_user import become_ordinary
from sandbox import require, until

from revl.host.output.log_file import LogFile

TALKER = """[component.a]
run = 'for n in 1 2 3 4 5; do await $n; echo line $n; done; sleep 1000'
log_file = "logs/a.log"
"""


def await_text(path, text):
    until(lambda: path.exists() and path.read_text() == text, f"{text!r} in {path.name}")


def test_steps_and_replicas_share_a_file_in_whole_plain_lines(box):
    box.script(
        "talk",
        r"""printf '\033[31mhalf '; note half; await go
printf 'of %s\033[0m\r\n1%%\r100%%\n' $REVL_REPLICA; sleep 1000""",
    )
    box.write("""[component.a]
        env.NAME = "all"
        up = 'printf up'
        down = 'echo down'
        run = 'talk'
        replicas = 2
        log_file = "deep/er/${NAME}.log"
    """).revl("boot", umask=0o027)
    box.await_event("half", 2)
    box.touch("go")
    path = box.folder / "deep/er/all.log"
    until(lambda: path.read_text().count("100%") == 2)
    box.revl("teardown")
    up, *lines, down = path.read_bytes().decode().removesuffix("\n").split("\n")
    assert (up, sorted(lines), down) == ("up", ["100%", "100%", "half of 1", "half of 2"], "down")
    assert (path.stat().st_mode & 0o777, path.parent.stat().st_mode & 0o777) == (0o640, 0o750)


def test_it_follows_rotation_an_edit_and_a_killed_supervisor(box):
    box.write(TALKER).revl("boot")
    pid, old, new = box.pid("a"), box.folder / "logs/a.log", box.folder / "logs/b.log"
    box.touch("1")
    await_text(old, "line 1\n")
    old.rename(box.folder / "logs/a.log.1")
    box.touch("2")
    await_text(old, "line 2\n")
    box.edit("a.log", "b.log")
    box.revl("boot")
    box.kill_supervisor()
    box.touch("3")
    await_text(new, "line 3\n")
    box.revl("boot")
    os.truncate(new, 0)
    box.touch("4")
    await_text(new, "line 4\n")
    box.edit('log_file = "logs/b.log"', "")
    box.revl("boot")
    box.touch("5")
    until(lambda: "line 5" in box.revl("logs").stdout)
    assert (box.pid("a"), old.read_text(), new.read_text()) == (pid, "line 2\n", "line 4\n")


def test_a_fifo_is_reported_once_and_blocks_nothing(box):
    path = box.folder / "logs/a.log"
    path.parent.mkdir()
    os.mkfifo(path)
    assert "it is not a regular file" in box.write(TALKER).revl("boot").stderr
    box.touch("1")
    until(lambda: "line 1" in box.revl("logs").stdout)
    path.unlink()
    box.touch("2")
    await_text(path, "line 2\n")
    assert box.revl("logs").stdout.count("cannot be written") == 1


def test_the_file_belongs_to_the_user(open_box):
    require(os.geteuid() == 0, "this needs root")
    open_box.write("[component.a]\nup = 'echo hi'\nuser = 'nobody'\nlog_file = 'l/a'").revl("boot")
    assert {(open_box.folder / name).owner() for name in ("l", "l/a")} == {"nobody"}


def test_a_file_that_may_not_be_written_fails_nothing(open_box):
    open_box.write("[component.a]\nup = 'echo hi'\nlog_file = 'a.log'").write("", "a.log")
    (open_box.folder / "a.log").chmod(0o444)
    become_ordinary(open_box)
    assert "cannot be written: Permission denied" in open_box.revl("boot").stderr


def test_root_follows_a_users_link_only_into_that_users_folders(tmp_path):
    require(os.geteuid() == 0, "this needs root")
    theirs, ours, user = tmp_path / "theirs", tmp_path / "ours", pwd.getpwnam("nobody").pw_uid
    for folder in (theirs, ours):
        folder.mkdir()
        (folder / "kept").touch()
    (ours / "twin").touch()
    (theirs / "hard").hardlink_to(ours / "twin")
    links = {"file": "../ours/kept", "new": ours / "new", "folder": ours, "own": "kept"}
    for name, target in (links | {"loop": "loop"}).items():
        (theirs / name).symlink_to(target)
        os.lchown(theirs / name, user, -1)
    os.chown(theirs, user, -1)
    for path in ("file", "new", "folder/kept", "folder/sub/new", "hard", "loop"):
        with pytest.raises(OSError, match="link"):
            LogFile(str(theirs), path, 0o022).append(b"x\n")
    with pytest.raises(OSError, match="link"):
        LogFile(str(theirs / "folder"), "new", 0o022).append(b"x\n")
    assert {one.name: one.read_text() for one in ours.iterdir()} == {"kept": "", "twin": ""}
    (tmp_path / "roots").symlink_to(theirs)
    LogFile("/", str(tmp_path / "roots/own"), 0o022).append(b"x\n")
    assert (theirs / "kept").read_text() == "x\n"


def test_a_components_folder_that_is_gone_is_not_made_again(tmp_path):
    with pytest.raises(FileNotFoundError):
        LogFile(str(tmp_path / "gone"), "a.log", 0o022).append(b"x\n")
    assert not (tmp_path / "gone").exists()
