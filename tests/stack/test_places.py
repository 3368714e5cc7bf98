"""A `down` runs where its `up` ran and with its values, and a command finds the right stack."""

import json
import os
import shutil
import sys

import pytest
from sandbox import until

SERVICE = """
[component.a]
up = 'note up'
down = 'note down'
run = 'serve a'
ready = { log = "serving" }
"""
LIFE = ["up", "start a", "stop a", "down"]


def test_a_down_runs_in_the_folder_that_a_link_led_to_at_the_time(box):
    for version in ("v1", "v2"):
        (box.folder / version / "cache").mkdir(parents=True)
    (box.folder / "current").symlink_to("v1")
    box.write("[component.a]\ncwd = 'current'\nup = 'true'\ndown = 'rm -rf cache'").revl("boot")
    (box.folder / "current").unlink()
    (box.folder / "current").symlink_to("v2")
    box.revl("teardown")
    assert [path.parent.name for path in box.folder.glob("v*/cache")] == ["v2"]


def test_a_down_keeps_the_value_that_its_up_had_when_a_later_step_gives_another(box):
    steps = [
        {"up": "note up $DIR", "down": "note down $DIR"},
        {"up": "echo DIR=later >> $REVL_OUTPUT", "outputs": "DIR"},
    ]
    box.revl("emit", "-", input=json.dumps({"step": steps}), env={"DIR": "own"})
    box.revl("teardown")
    assert box.events() == ["up own", "down own"]


def test_an_edited_down_gets_no_variable_that_was_unset_for_its_up(box):
    manifest = "[component.a]\nup = 'note up ${DB:-dev}'\ndown = 'note drop ${DB:-dev} %s'"
    box.write(manifest % "").revl("boot")
    box.write(manifest % "$STRAY $NEW" + "\nenv.NEW = 'new'")
    box.revl("boot", env={"DB": "prod", "STRAY": "stray"})
    box.revl("teardown")
    assert box.events() == ["up dev", "drop dev new"]


def test_a_stack_that_a_step_boots_gets_only_the_env_of_that_component(box):
    (box.folder / "inner").mkdir()
    box.write("DB=outer", ".env").write("DB=inner\nMODE=inner", "inner/.env")
    box.write("env_file = '.env'\n[component.db]\nup = 'note $DB $MODE'", "inner/revl.toml")
    box.write(
        "env_file = '.env'\n[component.a]\nup = 'revl run -f inner true'\nenv.MODE = 'given'"
    ).revl("run", "true")
    assert box.events() == ["inner given"]


def test_a_checkout_that_was_made_again_is_another_folder(box):
    manifest = "[component.a]\nup = 'mkdir data'\ndown = 'rm -rf data'"
    box.write(manifest).revl("boot")
    shutil.rmtree(box.folder)
    (box.folder / "data").mkdir(parents=True)
    assert "was deleted since" in box.write(manifest).revl("boot", code=1).stderr
    assert box.json("status", code=1)["state"] == "degraded"
    assert "the one there now is another" in box.revl("teardown", code=1).stderr
    box.revl("teardown", "--force")
    assert (box.folder / "data").exists()


def test_a_containers_restart_with_a_fresh_copy_of_the_folder_is_not_that(box, container):
    box.write("[component.a]\nup = 'true'\ndown = 'note down'").revl("boot", program=container)
    shutil.copytree(shutil.move(box.folder, box.base / "old"), box.folder)
    box.revl("teardown", program=container)
    assert box.events() == ["down"]


def test_what_was_exported_for_one_stack_never_reaches_another(box):
    manifest = "env_file = '.env'\n[component.db]\nup = 'note up $DB $P'\ndown = 'note drop $DB'\n"
    for name in "ab":
        (box.folder / name).mkdir()
        ports = "ports = 'P'" * (name == "a")
        box.write(manifest + ports, f"{name}/revl.toml").write(f"DB={name}", f"{name}/.env")
    script = """revl boot -f a && eval "$(revl env -f a)" && revl boot -f b && revl teardown -f b &&
        revl run -f a -- revl run -f b true && revl exec db -f a -- revl run -f ../b true"""
    box.revl("-c", script, program=["sh"])
    assert box.events()[1:] == ["up b", "drop b"] * 3


@pytest.mark.parametrize("character", ["x", "語"])
def test_an_output_is_limited_by_its_bytes(box, character):
    box.write(f"BIG={character * 50_000}\n", "output")
    box.write("[component.a]\nup = 'cat output >> $REVL_OUTPUT'\noutputs = 'BIG'")
    told = box.revl("boot", code=int(character != "x")).stderr
    assert ("too long for a variable" in told) == (character != "x")


@pytest.mark.parametrize("lost", ["lock", "socket", "journal.db", "logs", "scratch", ".."])
def test_a_supervisor_is_found_and_makes_its_files_again(box, lost):
    box.write(SERVICE).revl("boot")
    path = os.path.normpath(f"{box.location.folder}/{lost}")
    (shutil.rmtree if os.path.isdir(path) else os.unlink)(path)
    box.revl("boot")
    box.revl("restart", "a")
    assert "serving" in box.revl("logs").stdout
    box.revl("teardown")
    assert box.events() == [*LIFE[:3], *LIFE[1:]]
    box.assert_nothing_left()


def test_teardown_all_finds_stacks_whose_state_folder_was_deleted(box):
    box.write(SERVICE)
    for name in "xyz":
        box.revl("boot", "--name", name)
    shutil.rmtree(box.state)
    box.revl("teardown", "--all")
    assert box.events().count("down") == 3
    until(lambda: not box.processes())


@pytest.mark.parametrize("fate", ["deleted", "retargeted", "replaced"])
def test_the_stack_that_was_booted_through_a_link_is_the_one_that_goes_down(box, fate):
    task = "[component.a]\nup = 'true'\ndown = 'note down {}'"
    box.write(task.format("parent")).write(task.format("linked"), "linked.toml")
    link = box.folder / "sub/revl.toml"
    link.parent.mkdir()
    link.symlink_to("../linked.toml")
    box.revl("boot")
    box.revl("boot", cwd=link.parent)
    link.unlink()
    if fate == "retargeted":
        link.symlink_to(box.write(task.format("other"), "other.toml").folder / "other.toml")
    elif fate == "replaced":
        link.write_text(task.format("other"))
    box.revl("teardown", cwd=link.parent)
    box.revl("teardown", cwd=link.parent)
    assert box.events() == ["down linked"]


ELSEWHERE = """
import revl.host.platform as platform, revl.host.processes as processes
platform.system.machine_id = processes.host_identity = lambda: "another"
import revl.__main__
"""
ON_NFS = """
import revl.host.platform as platform
platform.files.file_system_of = lambda _: "nfs4"
platform.files.is_in_container = lambda: False
"""


def test_a_home_that_two_machines_share(box):
    here = [sys.executable, "-c", ON_NFS + "import revl.__main__"]
    there = [sys.executable, "-c", ON_NFS + ELSEWHERE]
    box.write("[component.a]\nup = 'true'\ndown = 'note down'").revl("boot", program=here)
    with open(box.location.journal, "rb") as journal:
        assert journal.read(20)[18:] == b"\1\1"  # which means that it has no write-ahead log
    for command in ("boot", "teardown", "status"):
        assert "up on another machine" in box.revl(command, program=there, code=1).stderr
    box.revl("teardown", "--all", program=there)
    assert box.take_events() == []
    box.revl("teardown", program=here)
    box.revl("run", "true", program=there)
    assert box.events() == ["down"] * 2


def test_a_service_that_had_to_be_killed_is_named(box):
    box.write("""[component.a]
        run = "trap '' TERM; echo go; sleep 1000"
        ready = { log = "go" }
        stop_timeout = 0.05
    """).revl("boot")
    assert "Killed, for not stopping within `stop_timeout`: a" in box.revl("restart", "a").stderr
    assert box.json("teardown")["killed"] == ["a"]


def test_what_python_prints_is_logged_at_once(box):
    box.write("""[component.a]
        run = ["python", "-c", "import time; print('listening'); time.sleep(1000)"]
        ready = { log = "listening", timeout = 20 }
    """).revl("run", "true")
    assert box.revl("logs", "a").stdout == "listening\n"
