"""What a boot starts keeps its data, and only three commands replace or remove it."""

import glob
import os
import shlex
import shutil
from pathlib import Path

import pytest
from killing import kill_all
from redis_data import DB, advice, need_redis, password, put, rows
from sandbox import require, until

KEYS = ("sh", "-c", 'redis-cli --no-auth-warning -u "$DB_URL" keys "*"')


@pytest.fixture
def up(box):
    need_redis()
    box.write(DB).revl("boot")
    put(box, "typed")
    yield box
    box.revl("teardown", "--all", cwd=box.base)


def test_rows_and_password_outlast_a_teardown_the_checkout_and_the_state(up):
    first = password(up)
    up.revl("teardown")
    shutil.rmtree(up.folder)
    shutil.rmtree(up.location.folder)
    up.folder.mkdir()
    up.write(DB).revl("boot")
    assert (rows(up), password(up)) == (["typed"], first)
    assert os.listdir(up.folder) == ["revl.toml"]


def test_a_run_says_which_data_it_uses(up):
    shared = up.revl("run", "-q", "--", *KEYS)
    assert shared.stdout.split() == ["typed"] and "db uses your lasting data" in shared.stderr
    assert up.revl("run", "--private", "-q", "--", *KEYS).stdout.split() == []
    up.revl("teardown")
    clean = up.revl("run", "-q", "--", *KEYS)
    assert clean.stdout.split() == [] and "throwaway" in clean.stderr
    up.revl("boot")
    assert rows(up) == ["typed"]
    assert len(glob.glob(f"{up.state}/**/servers/db.redis", recursive=True)) == 1


def test_a_boot_and_a_reset_refuse_until_a_run_has_ended(up):
    up.revl("teardown")
    run = up.start("run", "--", "sh", "-c", "note running; await over")
    up.await_event("running")
    put(up, "scratch")
    assert "revl run" in up.revl("boot", code=1).stderr
    assert "revl run" in up.revl("reset", "--yes", code=1).stderr
    assert rows(up) == ["scratch"]
    up.touch("over")
    up.finish(run)
    up.revl("boot")
    assert rows(up) == ["typed"]


def test_a_boot_goes_on_after_a_run_was_killed_whole(up):
    up.revl("teardown")
    run = up.start("run", "--", "sh", "-c", "note running; await over")
    up.await_event("running")
    put(up, "scratch")
    kill_all(up)
    run.wait()
    until(lambda: up.status().supervisor is None)
    up.revl("boot")
    assert rows(up) == ["typed"]


def test_data_moves_only_from_revls_own_place_into_an_empty_folder(up):
    first = password(up)
    assert "has moved" in up.write(DB + 'with = { data = "a" }').revl("boot").stderr
    assert (rows(up), password(up)) == (["typed"], first)
    for other in ('with = { data = "b" }', "with = { data = false }", ""):
        assert f"stays in {up.folder}/a" in up.write(DB + other).revl("boot").stderr
        assert rows(up) == []
        up.revl("teardown")
        up.write(DB + 'with = { data = "a" }').revl("boot")
        assert rows(up) == ["typed"]
    assert f"{up.folder}/a stays" in up.revl("teardown", "--delete-data", "--yes").stderr
    assert "lasting data in" in up.revl("run", "-q", "true").stderr
    up.revl("boot")
    assert (rows(up), password(up)) == (["typed"], first)


def test_throwaway_data_survives_everything_but_its_teardown(up):
    assert "stays in" in up.write(DB + "with = { data = false }").revl("boot").stderr
    put(up, "scratch")
    up.revl("restart", "db")
    up.write(DB + "with = { data = false, settings = { maxclients = 77 } }").revl("boot")
    assert rows(up) == ["scratch"]
    up.revl("teardown")
    up.revl("boot")
    assert rows(up) == []
    up.write(DB).revl("boot")
    assert rows(up) == ["typed"]


def test_a_renamed_server_has_new_data_and_the_old_is_named_once(up):
    up.edit("component.db", "component.store")
    said = up.revl("boot").stderr
    assert rows(up, "store") == []
    assert Path(said.partition("its data stays in ")[2].split()[0]).is_dir()
    assert "stays in" not in up.revl("boot").stderr
    up.write(DB).revl("boot")
    assert rows(up) == ["typed"]
    up.revl("teardown", "store", "--delete-data", "--yes")
    assert rows(up) == ["typed"]
    assert not glob.glob(f"{up.state}/**/servers/store.*", recursive=True)


def test_init_runs_once_and_an_edit_of_it_gives_a_notice(up):
    said = up.write(DB + "with = { init = 'note init' }").revl("boot").stderr
    assert "only on new data" in said and up.events() == [] and rows(up) == ["typed"]
    up.revl(*advice(said, "reset"), "--yes")
    up.revl("teardown")
    up.revl("boot")
    assert up.events() == ["init"]


def test_deleting_data_asks_first(up):
    up.revl("snapshot", "save", "kept")
    asked = up.revl("teardown", "--delete-data", code=1, env={"REVL_YES": "1"}).stderr
    assert "the data of db" in asked and "'kept'" in asked and "--yes" in asked
    actions = up.json("teardown", "--delete-data", "--dry-run")["actions"]
    assert [one["action"] for one in actions].count("delete") == 2
    assert rows(up) == ["typed"]
    assert up.json("teardown", "--delete-data", "--yes")["ok"]
    assert not glob.glob(f"{up.state}/**/db.redis", recursive=True)
    up.revl("boot")
    assert rows(up) == []


def test_status_lists_the_data_of_a_deleted_checkout_with_a_command_that_works(up):
    up.revl("teardown")
    shutil.rmtree(up.folder)
    assert "--delete-data" in up.revl("status", "--all", cwd=up.base, code=None).stdout
    [gone] = up.json("status", "--all", cwd=up.base, code=None)["abandoned_data"]
    assert gone["size"] > 0
    up.revl(*shlex.split(gone["delete"])[1:], "--yes", cwd=up.base)
    assert not os.path.exists(gone["folder"])


def test_credentials_and_versions_reach_old_data_or_the_boot_refuses(open_box):
    require(glob.glob("/usr/lib/postgresql/*"), "postgres is not installed")
    box, db = open_box, '[component.db]\nuse = "postgres"\n'

    def query(text):
        return box.revl("exec", "db", "--", "sh", "-c", f'psql "$DB_URL" -XAtc "{text}"').stdout

    box.write(db).revl("boot")
    try:
        query("create table t as select 7")
        box.write(db + 'with = { password = "it\'s new" }').revl("boot")
        assert query("table t") == "7\n"
        pid = box.pid("db")
        for edit in ('with = { database = "shop" }', 'with = { username = "me" }'):
            assert "revl reset db" in box.write(db + edit).revl("boot", code=1).stderr
        version = box.record("db").instance.version.partition(".")[0]
        refusal = box.write(db.replace("postgres", "postgres@12")).revl("boot", code=1).stderr
        assert f"@{version}" in refusal and "revl reset" in refusal
        assert box.pid("db") == pid
        box.write(db + 'with = { database = "shop" }')
        undo = advice(box.revl("reset", "--yes").stderr, "snapshot restore")
        assert query("select current_database()") == "shop\n"
        box.write(db).revl(*undo)
        assert query("table t") == "7\n"
    finally:
        box.revl("teardown")


def test_a_private_run_never_uses_a_named_folder(up):
    up.write(DB + 'with = { data = "named" }').revl("boot")
    for _ in ("up", "down"):
        assert up.revl("run", "--private", "-q", "--", *KEYS).stdout.split() == []
        up.revl("run", "--private", "-q", "--", "sh", "-c", 'redis-cli -u "$DB_URL" flushall')
        up.revl("teardown")
    up.revl("boot")
    assert rows(up) == ["typed"]


def test_an_edit_of_a_server_is_explained_in_the_users_words(up):
    web = '\n[component.web]\nneeds = "db"\nrun = "exec sleep 999"\n'
    up.write(DB + web).revl("boot")
    for key, value in (("data", '"named"'), ("data", "false"), ("password", '"new"')):
        said = up.write(f"{DB}with.{key} = {value}{web}").revl("boot", "--dry-run").stdout
        assert f"`{key}` changed" in said and "REVL_DB" not in said
    said = up.revl("boot").stderr
    assert "DB_URL" in said and "REVL_DB" not in said


def test_the_boot_of_a_renamed_checkout_names_its_old_data(up):
    up.revl("teardown")
    moved = up.folder.rename(up.base / "moved")
    up.revl(*advice(up.revl("boot", cwd=moved).stderr, "snapshot restore"), cwd=moved)
    assert up.revl("run", "-q", "--", *KEYS, cwd=moved).stdout.split() == ["typed"]


def test_a_snapshot_reaches_a_renamed_server_only_when_asked(up):
    up.revl("snapshot", "save", "old")
    up.write(DB + DB.replace("db", "store"))
    assert "not of store" in up.revl("snapshot", "restore", "old", "--only", "store", code=1).stderr
    up.write(DB.replace("db", "store")).revl("boot")
    assert "`--only store`" in up.revl("snapshot", "restore", "old", code=1).stderr
    up.revl("snapshot", "restore", "old", "--only", "store")
    assert rows(up, "store") == ["typed"]


def test_messages_about_servers_are_plain(box):
    said = box.write(DB + "with.setup = 'true'").revl("plan").stdout
    assert "uses redis" in said and "does not say" not in said
    assert "'with.setup'" in box.write(DB + "setup = 'true'").revl("plan", code=2).stderr
    assert "'ACTION': 'sav' is not" in box.revl("snapshot", "sav", "x", code=2).stderr
    box.write(DB.replace("redis", "redis@1") + '[component.web]\nneeds = "db"\nup = "true"')
    result = box.json("boot", code=1)
    assert [one["name"] for one in result["failures"]] == ["db"]
    assert (result["skipped"], result["unchanged"]) == (["web"], [])
