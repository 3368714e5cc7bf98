"""Packages and fetched servers in plans, live changes, private stacks and the other commands."""

import os
import sys

from tiny_channel import KIND, installed, server, server_script

SERVICE = "[component.app]\nrun = 'exec serve \"app $(tool)\"'\nready = { log = 'serving' }\n"


def test_plan_and_dry_run_fetch_nothing_and_say_what_a_boot_would(box, channel):
    def foreseen():
        channel.requests.clear()
        plan, actions = box.json("plan")["fetch"], box.json("boot", "--dry-run")["actions"]
        assert channel.requests == []
        lines = [f"{one['action']}: {one['reason']}" for one in actions]
        lines += [line for one in actions for line in one["commands"]]
        keys = [line.removeprefix("fetch: ") for line in lines if line.startswith("fetch: ")]
        assert keys == ["; ".join(one["packages"]) for one in plan]
        return [(*one["packages"], *one["for"], one["size"]) for one in plan]

    box.write('packages = ["tool"]\n' + server("1"))
    assert foreseen() == [("tool", None), ("tinyd=1", "db", None)]
    assert "A boot would fetch:\n  tool     not locked yet" in box.revl("plan").stdout
    assert not (box.folder / "revl.lock").exists() and not (box.base / "cache/packages").exists()
    box.revl("lock")
    assert [one[-1] > 0 for one in foreseen()] == [True, True]
    box.revl("run", "true")
    assert foreseen() == []
    box.write(server())
    assert foreseen() == [("tinyd", "db", None)]
    box.script("tinyd", "note ran\n" + server_script("installed", "1.5"))
    assert box.json("plan")["fetch"] == [] and "ran" not in box.events()


def test_packages_reach_every_command_and_follow_edits(box, channel):
    box.script("tool", "echo mine")
    box.write('packages = ["tool=1"]\n' + SERVICE).revl("boot")
    variables = box.json("env")
    prefix = variables["PATH"].partition("/bin:")[0]
    assert variables["TOOL_HOME"] == f"{prefix}/share"
    assert box.revl("exec", "app", "--", "tool-prefix").stdout == f"{prefix}\n"
    again = 'eval "$(revl env)"; tool; revl boot -q'
    assert box.revl("-c", again, program=["sh"]).stdout == "1.0\n"
    assert box.take_events() == ["start app 1.0"]

    box.edit("tool=1", "tool=2")
    assert box.json("status")["stale"]
    box.revl("boot")
    channel.add_tool("2.1")
    box.revl("lock", "--update")
    assert box.json("status")["stale"]
    box.revl("boot")
    assert not box.json("status")["stale"]
    box.write(SERVICE).revl("boot")
    starts = [event for event in box.events() if event.startswith("start")]
    assert starts == ["start app 2.0", "start app 2.1", "start app mine"]


def test_a_live_server_follows_its_version_as_far_as_its_data_allows(box, channel):
    box.write(server("1")).revl("boot")
    channel.add_server("1.1")
    box.revl("boot")
    box.edit('@1"', '@1.1"')
    box.revl("boot")
    assert box.take_events() == ["start fetched 1.0", "stop fetched 1.0", "start fetched 1.1"]
    box.edit("@1.1", "@2")
    assert "revl reset db" in box.revl("boot", code=1).stderr
    assert box.events() == []
    assert '=1.1"' in (box.folder / "revl.lock").read_text()  # to which the user may go back
    box.revl("reset", "--yes")
    assert box.events()[-1] == "start fetched 2.0"
    box.revl("snapshot", "save", "kept")
    box.revl("restart", "db")
    assert box.json("status")["components"]["db"]["server"]["version"] == "2.0"


def test_an_update_of_the_lock_moves_a_live_server_but_never_back_under_its_data(box, channel):
    box.write(f"major_parts = 2\nopens_older_data = true\n{KIND}", "tiny.toml")
    box.write(server("1")).revl("boot")
    older = (box.folder / "revl.lock").read_text()
    channel.add_server("1.1")
    box.revl("lock", "--update")
    assert "the lock has other packages" in box.revl("status").stdout
    box.revl("boot")
    assert box.take_events()[-1] == "start fetched 1.1" and not box.json("status")["stale"]
    said = box.write(older, "revl.lock").revl("boot", code=1).stderr
    assert "1.1, which 1.0 cannot open" in said and box.events() == []


def test_a_bare_use_gets_the_version_that_its_data_needs(box):
    box.write(server("1")).revl("boot")
    box.revl("teardown")
    box.script("tinyd", server_script("installed", "2.5"))
    box.write(server()).revl("boot")
    box.revl("run", "--private", "true")
    starts = [event for event in box.events() if event.startswith("start")]
    assert starts == ["start fetched 1.0", "start fetched 1.0", "start installed 2.5"]


def test_clearing_the_cache_spares_what_a_live_stack_uses(box):
    box.write('packages = ["tool=2"]').revl("run", "true")
    box.write('packages = ["tool=1"]\n' + server("1") + SERVICE)
    box.revl("boot", "--state-dir", other := box.base / "other")
    assert "tinyd 1.0" in box.revl("cache").stdout
    assert [one["packages"] for one in box.json("cache", "--clear")["packages"]] == [["tool 2.0"]]
    box.revl("restart", "db", "app", "--state-dir", other)
    box.revl("teardown", "--state-dir", other)
    assert installed(box) == ["tinyd 1.0", "tool 1.0"]
    box.revl("cache", "--clear")
    assert installed(box) == [] and not os.path.exists(box.base / "cache/packages/downloads")


def test_the_fixture_and_verify(box):
    box.write('packages = ["tool=1"]\n' + server("1") + SERVICE)
    test = (
        "import subprocess\n"
        "def test_it(revl_stack):\n"
        "    revl_stack.restart('db')\n"
        "    assert subprocess.check_output('tool') == b'1.0\\n'\n"
    )
    box.write(test, "test_it.py").revl("-m", "pytest", program=[sys.executable])
    assert set(box.take_events()) >= {"start fetched 1.0", "start app 1.0"}
    box.revl("cache", "--clear")
    assert (
        box.json("verify", "--yes", "--rounds", "1", "--ignore", box.base / "events")["findings"]
        == []
    )
    assert set(box.events()) >= {"start fetched 1.0", "start app 1.0"}
