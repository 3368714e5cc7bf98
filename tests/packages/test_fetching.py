"""Installing: once, whole or not at all, and only the files that were locked."""

import os
import signal
import socket
import sys
from contextlib import suppress

import psutil
import pytest
from sandbox import require, until
from small_disk import small_disk
from tiny_channel import HERE, installed, server, server_script, worktree_of

from revl.packages.jobs import Answers, Job, Unavailable

# The client fetches `packages`, and the supervisor a server.
FETCHERS = pytest.mark.parametrize(
    "manifest", ['packages = ["tinyd=1"]', server("1")], ids=["packages", "server"]
)


def fetchers(box):
    found = []
    for process in box.processes():
        with suppress(psutil.Error):  # it may be ending
            if "revl.packages.fetcher" in process.cmdline():
                found.append(process)
    return found


def test_with_everything_present_there_is_no_request_and_no_solver(box, channel):
    box.write('packages = ["tool"]\n' + server("1"))
    profiled = {"PYTHONPATH": str(box.base / "spy")}
    (box.base / "spy").mkdir()
    (box.base / "spy/sitecustomize.py").write_text(
        "import os, sys\n"
        "def listen(event, details):\n"
        "    if event == 'import' and details[0] == 'rattler':\n"
        "        os.system('note solver')\n"
        "sys.addaudithook(listen)\n"
    )
    box.revl("run", "true", env=profiled)
    assert "solver" in box.take_events()
    channel.requests.clear()
    box.revl("run", "tool", env=profiled)
    assert (box.events(), channel.requests) == (["start fetched 1.0", "stop fetched 1.0"], [])
    assert box.revl("run", "--locked", "tool", env={"REVL_OFFLINE": "1"}).stdout == "2.0\n"


def test_the_installed_sets_are_all_that_ci_must_keep(box, channel):
    box.write('packages = ["tool"]\n' + server("1")).revl("run", "true")
    keep = "tar cf kept cache/packages/sets && rm -r cache && tar xf kept"
    box.revl("-c", keep, program=["sh"], cwd=box.base)
    channel.requests.clear()
    assert box.revl("run", "--locked", "tool").stdout == "2.0\n" and channel.requests == []


@pytest.mark.parametrize("cause", ["offline", "refused", "forbidden"])
def test_without_the_channel_an_installed_build_serves_unless_locked(box, channel, cause):
    box.write(server("1")).revl("lock")
    channel.requests.clear()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        if cause == "offline":
            box.env["REVL_OFFLINE"] = "1"
        elif cause == "refused":
            box.env["REVL_CHANNEL"] = f"http://127.0.0.1:{closed.getsockname()[1]}"
        else:
            channel.status = 403
        box.script("tinyd", server_script("installed", "1.5"))
        assert "so db runs the installed 1.5" in box.revl("run", "true").stderr
        if cause == "offline":
            assert "under --locked" in box.revl("run", "--locked", "true", code=1).stderr
            box.script("tinyd", server_script("installed", "2.5.0"))
            assert "1 is not installed, only 2.5.0" in box.revl("boot", code=1).stderr
            assert channel.requests == []
    assert box.events() == ["start installed 1.5", "stop installed 1.5"]
    assert installed(box) == []


def test_offline_nothing_is_locked_or_stored(box):
    box.write('packages = ["tool"]').env["REVL_OFFLINE"] = "1"
    for command in (["boot"], ["boot", "--dry-run"], ["lock"]):
        assert "as REVL_OFFLINE is set" in box.revl(*command, code=1).stderr
    assert not (box.base / "cache/packages").exists() and not (box.folder / "revl.lock").exists()


@FETCHERS
def test_a_changed_file_is_refused(box, channel, manifest):
    box.write(manifest).revl("lock")
    box.script("tinyd", server_script("installed", "1.5"))
    original = channel.files[path := f"{HERE}/tinyd-1.0-0.tar.bz2"]
    channel.add_server("1.0", on_install=f"touch {box.base}/ran")
    assert "is not the one that was locked" in box.revl("boot", code=1).stderr
    assert installed(box) == box.events() == [] and not (box.base / "ran").exists()
    channel.files[path] = original
    box.revl("run", "true")
    assert installed(box) == ["tinyd 1.0"] and not (box.base / "ran").exists()


def test_a_file_that_is_cached_is_still_held_to_the_lock(box, channel):
    box.write('packages = ["tool"]').revl("run", "true")
    lock = box.folder / "revl.lock"
    before, _, after = lock.read_text().partition('sha256 = "')
    lock.write_text(f'{before}sha256 = "{"0" * 64}{after[64:]}')
    assert "is not the one that was locked" in box.revl("run", "tool", code=1).stderr


def test_a_mirrors_password_is_neither_shown_nor_stored(box, channel):
    box.env["REVL_CHANNEL"] = channel.url.replace("//", "//ann:hunter2@")
    box.write(server("1")).revl("run", "true")
    files = [path for path in (box.base / "cache/packages/sets").rglob("*") if path.is_file()]
    assert files and [path for path in files if b"hunter2" in path.read_bytes()] == []
    channel.status = 403
    said = box.write('packages = ["tool"]').revl("lock", code=1).stderr
    assert "out of reach" in said and "hunter2" not in said


def test_a_full_disk(box, channel):
    channel.add("large", "1.0", {"share/zeros": "0" * 2**21})
    with small_disk(box.base / "cache", "1m") as is_mounted:
        require(is_mounted, "this machine does not allow a mount")
        said = box.write('packages = ["large"]').revl("boot", code=1).stderr
        assert "No space left" in said and installed(box) == []
        assert box.write('packages = ["tool"]').revl("run", "tool").stdout == "2.0\n"


def test_three_worktrees_install_once_and_hold_up_only_what_needs_it(box, channel):
    channel.add_server("3.0", on_install=f"echo installed >> {box.base}/events")
    box.write(server("3") + "[component.other]\nup = 'note other'").revl("lock")
    channel.may_finish.clear()
    folders = [worktree_of(box, name) for name in "abc"]
    runs = [box.start("run", "true", cwd=folder) for folder in folders]
    box.await_event("other", 3)
    until(lambda: len(fetchers(box)) == 3 and channel.has_stalled.is_set())
    channel.may_finish.set()
    for run in runs:
        box.finish(run)
    assert sorted(channel.downloads) == ["libtiny-1.0-0.tar.bz2", "tinyd-3.0-0.tar.bz2"]
    assert [box.events().count(one) for one in ("installed", "start fetched 3.0")] == [1, 3]
    assert installed(box) == ["tinyd 3.0"]


def test_one_download_does_not_wait_for_another_and_reuses_what_is_there(box, channel):
    box.write(server("2")).revl("run", "true")
    channel.stalls = "tinyd-1.0"
    channel.may_finish.clear()
    slow = box.write(server("1")).start("run", "true", cwd=worktree_of(box, "slow"))
    until(channel.has_stalled.is_set)
    box.write('packages = ["tool"]').start("run", "note", "ran")
    box.await_event("ran")
    assert "start fetched 1.0" not in box.events()
    channel.may_finish.set()
    box.finish(slow)
    assert channel.downloads.count("libtiny-1.0-0.tar.bz2") == 1


@pytest.mark.parametrize("stalls", ["repodata.json", ".tar.bz2"])
def test_a_channel_that_falls_silent_is_out_of_reach(box, channel, stalls):
    channel.stalls = stalls
    channel.may_finish.clear()
    limit = "_SECONDS_FOR_AN_INDEX" if stalls == "repodata.json" else "_SECONDS_OF_SILENCE"
    program = f"from revl.packages import fetcher; fetcher.{limit} = 0.1; fetcher.main()"
    job = Job(box.env["REVL_CACHE_DIR"], "tool", HERE)
    answers = Answers(job, print)
    answers.feed(box.revl("-c", program, job.command[-1], program=[sys.executable]).stdout.encode())
    with pytest.raises(Unavailable, match=r"for 0\.1s"):
        answers.files()


@FETCHERS
def test_ctrl_c_in_a_download(box, channel, manifest):
    channel.may_finish.clear()
    boot = box.write(manifest).start("boot", start_new_session=True)
    until(channel.has_stalled.is_set)
    os.killpg(boot.pid, signal.SIGINT)
    box.finish(boot, code=130)
    until(lambda: not box.processes())
    assert installed(box) == [] and box.status().state == "down"


@pytest.mark.parametrize("moment", ["download", "install"])
def test_a_kill_costs_only_a_retry(box, channel, moment):
    wait = f"touch {box.base}/linked; until [ -e {box.base}/go ]; do sleep 0.01; done"
    channel.add_server("3.0", on_install=wait)
    if moment == "download":
        channel.may_finish.clear()
    box.write(server("3") if moment == "download" else 'packages = ["tinyd=3"]').start("boot")
    until(channel.has_stalled.is_set if moment == "download" else (box.base / "linked").exists)
    for process in box.processes():
        with suppress(psutil.Error):
            process.kill()
    until(lambda: not fetchers(box))
    assert box.json("cache")["packages"] == []
    channel.may_finish.set()
    box.touch("go")
    box.revl("boot")
    assert installed(box) == ["tinyd 3.0"]
    box.revl("teardown")
