"""`revl snapshot`, `revl reset`, and the snapshots that revl takes by itself."""

import glob
import itertools
import json
import shutil
import subprocess
import sys
import time

import pytest
from redis_data import DB, advice, ask, need_redis, put, rows, snapshots
from sandbox import ROOT, require, until
from small_disk import filled, small_disk

from revl.host.files.tree_copy import can_clone
from revl.servers.data_home import DataHome
from revl.servers.snapshots import Snapshots

DOOMED = [sys.executable, str(ROOT / "tests/faults/doomed_renames.py")]
MIGRATED = "with = { setup = 'sh migration', inputs = ['migration'] }\n"
DESTROY = "redis-cli flushall\n"


@pytest.fixture
def down(box):
    need_redis()
    yield box
    box.revl("teardown", "--all", cwd=box.base)


@pytest.fixture
def up(down):
    down.write("true", "migration").write(DB + MIGRATED).revl("boot")
    put(down, "typed")
    return down


def kept_in(box):
    return Snapshots(DataHome.of(box.location, box.env))


def git(box, *words):
    identity = ["-c", "user.name=t", "-c", "user.email=t@localhost"]
    subprocess.run(["git", *identity, *words], cwd=box.folder, check=True, capture_output=True)


def test_save_restore_list_and_delete_whether_up_or_down(up):
    assert up.json("snapshot", "save", "one")["snapshot"] == "one"
    put(up, "later")
    assert "--yes" in up.revl("snapshot", "save", "one", code=1).stderr
    up.revl("teardown")
    up.revl("snapshot", "save", "two")
    assert up.json("snapshot", "restore", "one")["snapshot"] == "auto-1"
    assert up.status().state == "down"
    up.revl("boot")
    assert rows(up) == ["typed"]
    up.revl("snapshot", "restore", "auto-1")
    assert rows(up) == ["later", "typed"]
    up.revl("snapshot", "delete", "two")
    listed = {one["name"]: one for one in up.json("snapshot", "list")["snapshots"]}
    assert list(listed) == ["auto-2", "auto-1", "one"]
    assert listed["one"]["size"] and listed["one"]["servers"]["db"]["version"]
    assert "no snapshot is named" in up.revl("snapshot", "restore", "two", code=1).stderr


def test_one_command_brings_back_every_server_after_a_switch_of_branch(down):
    box, names = down, ("db", "other")
    box.write("true", "migration").write(DB + MIGRATED + DB.replace("db", "other") + MIGRATED)
    git(box, "init", "-b", "main")
    git(box, "add", ".")
    git(box, "commit", "-m", "first")
    box.revl("boot")
    for name in names:
        put(box, name, name)
    git(box, "switch", "-c", "risky")
    git(box.write(DESTROY, "migration"), "commit", "-am", "destroy")
    box.revl("boot", "--dry-run")
    assert snapshots(box) == []
    box.revl("boot")
    assert rows(box) == []
    git(box, "switch", "main")
    said = box.revl("boot").stderr
    assert "on main" in said
    box.revl(*advice(said, "snapshot restore"))
    assert [rows(box, name) for name in names] == [["db"], ["other"]]


def test_a_migration_that_refuses_newer_data_names_only_the_snapshot_that_fits(down):
    old = 'test "$(redis-cli exists newer)" = 0'
    down.write(old, "migration").write(DB + MIGRATED).revl("boot")
    down.write("redis-cli set newer 1", "migration").revl("boot")
    for _ in range(2):
        failure = down.write(old, "migration").revl("boot", code=1).stderr
        assert advice(failure, "snapshot restore")[-1] == "auto-1"
        assert "auto-2" not in failure and "revl reset" not in failure
    down.revl("snapshot", "restore", "auto-1")
    down.revl("boot")


def test_the_way_back_from_a_migration_that_failed_halfway(up):
    for attempt in ("false", "false; false"):
        failure = up.write(DESTROY + attempt, "migration").revl("boot", code=1).stderr
        assert "`init`" in failure and "revl reset" in failure
        assert advice(failure, "snapshot restore")[-1] == snapshots(up)[0]
    assert "auto-1` that from before the first failure" in " ".join(failure.split())
    said = up.write("true", "migration").revl("boot").stderr
    assert advice(said, "snapshot restore")[-1] == "auto-1"
    up.revl("snapshot", "restore")
    assert rows(up) == ["typed"]


def test_rows_typed_after_a_failure_are_kept_and_retries_never_prune_the_way_back(up):
    for attempt in range(12):
        up.write(f"{DESTROY}false {attempt}", "migration").revl("boot", "--no-rollback", code=1)
    put(up, "meanwhile")
    mended = up.write(DESTROY, "migration").json("boot")["snapshot"]
    assert rows(up) == [] and len(snapshots(up)) == 11
    said = up.write("true", "migration").revl("boot").stderr
    up.revl(*advice(said, "snapshot restore"))
    assert rows(up) == ["typed"]
    up.revl("snapshot", "restore", mended)
    assert rows(up) == ["meanwhile"]


def test_a_second_bare_restore_does_not_bring_the_damage_back(up):
    up.write(DESTROY, "migration").revl("boot")
    up.write("true", "migration").revl("boot")
    for _ in range(2):
        assert "'auto-1' (taken " in up.revl("snapshot", "restore").stderr
        assert rows(up) == ["typed"]
    up.write("true; true", "migration").revl("boot")
    put(up, "branch")
    up.write("true", "migration").revl("snapshot", "restore")
    up.write("true; true", "migration").revl("snapshot", "restore")  # from an undo copy
    assert rows(up) == ["branch", "typed"]


def boot_on_main_without_inputs(down):
    box = down.write("true", "migration").write(DB + "with.setup = 'sh migration'")
    git(box, "init", "-b", "main")
    git(box, "add", ".")
    git(box, "commit", "-m", "first")
    box.revl("boot")
    put(box, "typed")
    return box


def test_a_setup_without_inputs_gets_a_snapshot_and_the_branch_finds_it(down):
    box = boot_on_main_without_inputs(down)
    box.revl("teardown")
    git(box, "switch", "-c", "risky")
    git(box.write(DESTROY, "migration"), "commit", "-am", "destroy")
    box.revl("boot")
    box.revl("teardown")
    git(box, "switch", "main")
    assert advice(box.revl("boot").stderr, "snapshot restore")[-1] == "auto-1"
    box.revl("snapshot", "restore")
    assert rows(box) == ["typed"]


def test_data_that_moves_into_the_checkout_leaves_a_snapshot_behind(up):
    up.write(DB + MIGRATED.replace("{", "{ data = '.data/db',")).revl("boot")
    up.revl("teardown")
    shutil.rmtree(up.folder / ".data")
    up.revl(*advice(up.revl("boot").stderr, "snapshot restore"))
    assert rows(up) == ["typed"]
    up.revl("teardown")
    shutil.rmtree(up.folder / ".data")
    assert "stays" not in up.revl("teardown", "--delete-data", "--yes").stderr


def beyond_a_gigabyte(box):
    data = box.record("db").instance.data
    with open(f"{data}/sparse", "wb") as stream:
        stream.truncate(10**9 + 1)
    return data


def test_a_gigabyte_is_not_copied_for_a_setup_that_only_repeats(down):
    down.write(DB + "with.setup = 'true'").revl("boot")
    data = beyond_a_gigabyte(down)
    is_free = can_clone(f"{data}/.revl.json", data)
    down.revl("teardown")
    said = down.revl("boot").stderr
    assert ("more than 1 GB" in said) != is_free
    assert snapshots(down) == (["auto-1"] if is_free else [])


def test_a_new_migration_gets_its_snapshot_beyond_a_gigabyte(up):
    beyond_a_gigabyte(up)
    up.write(DESTROY, "migration").revl("boot")
    assert snapshots(up) == ["auto-1"]
    up.revl("teardown", "--delete-data", "--yes")


def test_boots_on_one_branch_do_not_push_out_the_way_back_to_another(down):
    box = boot_on_main_without_inputs(down)
    git(box, "switch", "-c", "risky")
    git(box.write(DESTROY, "migration"), "commit", "-am", "destroy")
    for _ in range(12):
        box.revl("teardown")
        box.revl("boot")
    assert len(snapshots(box)) == 11
    git(box, "switch", "main")
    box.revl("snapshot", "restore")
    assert rows(box) == ["typed"]


def test_ten_are_kept_and_also_named_and_recent_ones_and_the_way_back(up):
    up.write(DESTROY, "migration").revl("boot")
    kept, day = kept_in(up), 24 * 3600
    [first] = kept.all()

    def forge(name, cause, age):
        shutil.copytree(first.folder, folder := first.folder.replace("auto-1", name))
        with open(f"{folder}/snapshot.json", "w") as stream:
            json.dump([time.time() - age, cause, ""], stream)
        with open(f"{folder}/db.redis/.revl.json", "w") as stream:
            json.dump({"kind": "redis", "inputs": {"migration": name}}, stream)

    forge("named", "saved", 99 * day)
    forge("auto-2", "reset", 8 * day)
    forge("auto-3", "restore", 6 * day)
    forge("auto-4", "setup", day)
    for number in range(5, 14):
        forge(f"auto-{number}", "setup", 0)
    said = up.write("true", "migration").revl("boot").stderr
    assert set(snapshots(up)) == {"named", *(f"auto-{n}" for n in (1, 3, *range(5, 15)))}
    up.revl(*advice(said, "snapshot restore"))
    assert rows(up) == ["typed"]


def test_from_takes_the_data_of_a_live_a_down_and_a_deleted_checkout(up):
    shutil.copytree(up.folder, other := up.base / "other")
    up.revl("boot", cwd=other)
    url = up.revl("exec", "db", "--", "printenv", "DB_URL", cwd=other).stdout.strip()
    ask(url, "SET live 1")
    up.revl("snapshot", "restore", "--from", other)
    assert rows(up) == ["live"]
    assert up.json("snapshot", "list", "--from", other)["snapshots"] == []
    up.revl("snapshot", "save", "theirs", cwd=other)
    ask(url, "SET down 1")
    up.revl("teardown", cwd=other)
    up.revl("snapshot", "restore", "--from", other)
    assert rows(up) == ["down", "live"]
    shutil.rmtree(other)
    up.revl("snapshot", "restore", "theirs", "--from", other)
    assert rows(up) == ["live"]
    up.revl("snapshot", "restore", "--from", other)
    assert rows(up) == ["down", "live"]
    up.revl("snapshot", "restore", "auto-1")
    assert rows(up) == ["typed"]


def test_what_a_reset_and_a_restore_do_to_dependants(down):
    box = down.write(f"""{DB}with = {{ init = 'note init', setup = 'note setup' }}
[component.seed]
needs = "db"
up = "note seed"
idempotent = true
[component.account]
needs = "db"
up = "note account"
down = "note down"
[component.web]
needs = "db"
run = "exec serve web"
ready = {{ log = "serving" }}
""")
    box.revl("boot")
    put(box, "typed")
    box.take_events()
    assert "--yes" in box.revl("reset", code=1, env={"REVL_YES": "1"}).stderr
    result = box.json("reset", "--yes")
    events = box.take_events()
    assert events[:3] == ["stop web", "init", "setup"]
    assert sorted(events[3:]) == ["seed", "start web"]
    assert result["stale"] == ["account"] and rows(box) == []
    box.revl("snapshot", "restore", result["snapshot"])
    assert [one for one in box.events() if one != "setup"] == ["stop web", "start web"]
    assert rows(box) == ["typed"]


@pytest.mark.parametrize(
    "command", ["snapshot restore old", "reset --yes", "snapshot save old --yes"]
)
def test_a_kill_after_each_rename_leaves_the_old_data_or_the_new(up, command):
    up.revl("snapshot", "save", "old")
    for number in itertools.count(1):
        put(up, f"row{number}")
        before, known = rows(up), len(kept_in(up).automatic())
        up.kill_supervisor()
        (up.base / "doom").write_text(str(number))
        up.revl(*command.split(), program=DOOMED, code=None)
        if (up.base / "doom").exists():
            (up.base / "doom").unlink()
            break
        until(lambda: up.status().supervisor is None)
        assert "old" in [one.name for one in kept_in(up).all()]
        up.revl("boot")
        if rows(up) != before:
            assert rows(up) == ([] if "reset" in command else ["typed"])
            automatic = kept_in(up).automatic()
            assert len(automatic) == known + 1
            up.revl("snapshot", "restore", automatic[0].name)
        assert rows(up) == before
    assert number > 2


def test_data_that_a_kill_left_between_two_names_is_not_deleted_unasked(up):
    up.revl("snapshot", "save", "old")
    up.revl("teardown")
    (up.base / "doom").write_text("2")
    up.revl("snapshot", "restore", "old", program=DOOMED, code=None)
    assert "the data of db" in up.revl("teardown", "db", "--delete-data", code=1).stderr
    up.write(DB + 'with = { data = "here" }').revl("boot")
    assert rows(up) == ["typed"]


def test_a_boot_finishes_the_killed_reset_of_a_stack_that_is_down(open_box):
    require(glob.glob("/usr/lib/postgresql/*"), "PostgreSQL is not installed")
    box = open_box.write('[component.db]\nuse = "postgres"')
    box.revl("boot")
    box.revl("teardown")
    (box.base / "doom").write_text("1")
    box.revl("reset", "--yes", program=DOOMED, code=None)
    assert list(box.state.glob("**/data.revl-ready"))
    box.revl("boot")
    box.revl("teardown")
    assert snapshots(box) == ["auto-1"]


def test_a_full_disk_leaves_the_old_data_and_stops_a_migration(down):
    box, disk = down, down.base / "disk"
    with small_disk(disk, "16m") as is_mounted:
        if not is_mounted:
            pytest.skip("this machine does not allow a mount")
        box.env["REVL_DATA_DIR"] = str(disk / "data")
        box.write("true", "migration").write(DB + MIGRATED).revl("boot")
        ask(box.record("db").outputs()["REVL_DB_URL"], "SETRANGE large 1 " + "x" * 60_000)
        box.revl("snapshot", "save", "old")
        put(box, "typed")
        box.write(DESTROY, "migration")
        with filled(disk, but_for=40_000):
            for command in ("snapshot save old --yes", "snapshot restore old", "boot"):
                said = box.revl(*command.split(), code=1).stderr
                assert "No space left" in said
                assert rows(box) == ["large", "typed"], said
        assert snapshots(box) == ["old"]
        box.revl("boot")
        box.revl("snapshot", "restore", snapshots(box)[0])
        assert rows(box) == ["large", "typed"]
        box.revl("teardown")
