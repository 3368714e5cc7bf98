"""The fixture `revl_stack`, in projects of their own."""

import glob
import re
import sys
from urllib.request import urlopen

import pytest
from sandbox import require, until
from server_folders import remove_what_servers_left, watch_server_folders

MANIFEST = """
env = { URL = "http://127.0.0.1:${PORT}/" }
[component.web]
ports = ["PORT"]
up = "note boot"
down = "note down"
run = "python3 -m http.server --bind 127.0.0.1 $PORT"
ready = { tcp = "127.0.0.1:${PORT}" }
"""
TESTS = """
import os, pytest
from urllib.request import urlopen
AT_IMPORT = os.environ.get("URL")
@pytest.mark.parametrize("word", ["first", "second"])
def test_it(revl_stack, word):
    assert os.environ["URL"] == revl_stack.env["URL"]
    urlopen(f"{os.environ['URL']}?{word}").close()
"""


def run_pytest(box, *arguments, code=0, **options):
    done = box.revl("-m", "pytest", *arguments, program=[sys.executable], code=code, **options)
    return done.stdout + done.stderr


@pytest.fixture
def project(box):
    yield box.write(MANIFEST).write(TESTS, "test_it.py").write("[pytest]", "pytest.ini")
    assert box.processes() == list(box.state.glob("*")) == []


def test_one_stack_a_session_and_the_log_of_a_failing_test(project):
    project.write(TESTS + "    assert word == 'first'", "test_it.py")
    output = run_pytest(project, "-W", "error", code=1)
    section = output.partition("Captured revl log call")[2]
    assert re.search(r"web \| .*GET /\?second", section) and "?first" not in section
    assert "1 failed, 1 passed" in output and project.events() == ["boot", "down"]


def test_one_stack_for_each_worker(project):
    meet = "    os.system(f'note {AT_IMPORT} $PORT; touch $SANDBOX/{word}; await first second')\n"
    project.write(TESTS + meet + "    assert word == 'first'", "test_it.py")
    output = run_pytest(project, "-n2", "-W", "error", code=1)
    assert "GET /?second" in output and "input_env" in output and "1 failed, 1 passed" in output
    events = project.events()  # the two share one `down`, which the last of them runs
    assert (events.count("boot"), events.count("down")) == (2, 1) and len(set(events)) == 4


def test_the_manifest_and_the_components_can_be_chosen(project):
    (project.folder / "ops").mkdir()
    (project.folder / "revl.toml").unlink()
    project.write(MANIFEST + "[component.other]\nup = 'echo broken; false'", "ops/revl.toml")
    assert "give its path with the ini option revl_manifest" in run_pytest(project, code=1)
    project.write("[pytest]\nrevl_manifest = ops", "pytest.ini")
    output = run_pytest(project, code=1)
    assert "revl: other failed" in output and "| broken" in output and "holder" not in output
    assert "2 passed" in run_pytest(
        project, "..", "-orevl_components=web", cwd=project.folder / "ops"
    )


def test_an_inherited_address(project):
    inherited = {"URL": "http://127.0.0.1:1/"}
    assert "pytest inherited URL from outside" in run_pytest(project, env=inherited, code=1)
    project.write(TESTS + "    assert AT_IMPORT == revl_stack.env['URL']", "test_it.py")
    run_pytest(project, "-orevl_early=true", "-Werror", env=inherited)
    run_pytest(project, "-orevl_early=true", "-n1", env=inherited)


def test_an_early_stack_that_ends_badly_fails_the_run(box):
    box.write("[component.a]\nup = 'true'\ndown = 'false'")
    box.write("def test_it(): pass", "test_it.py").write("[pytest]\nrevl_early = 1", "pytest.ini")
    assert "not everything could be undone" in run_pytest(box, code=1)
    box.write("component.a.up = 'false'")
    assert "revl: a failed" in run_pytest(box, code=4)


def test_joining_the_ordinary_stack(box):
    box.write(MANIFEST).write(TESTS, "test_it.py").revl("boot")
    run_pytest(box, "-orevl_shared=true")
    assert box.events() == ["boot"] and "?second" in box.revl("logs").stdout
    box.revl("teardown")


def test_a_project_that_does_not_use_it_loads_nothing(box):
    test = """import sys
def test_it():
    assert {m for m in sys.modules if m.startswith("revl")} == {"revl", "revl.pytest_plugin"}"""
    box.write(test, "test_it.py")
    box.revl("-c", "import revl, pytest; exit(pytest.main(['-Werror']))", program=[sys.executable])


def test_a_day_with_the_development_stack(open_box):
    require(glob.glob("/usr/lib/postgresql/*/bin/initdb"), "needs Debian's postgresql")
    box = open_box
    box.copy_example("dev-stack")
    box.edit("{ API_PORT = 8000 }", '["API_PORT"]')
    watch_server_folders(box)

    def jobs(text=None):
        with urlopen(f"http://127.0.0.1:{box.json('env')['API_PORT']}/jobs", text) as response:
            return response.read().decode()

    try:
        assert "reset-db" not in box.json("boot")["started"]
        jobs(b"my own job")
        assert "3 passed" in box.revl("run", "--", sys.executable, "-m", "pytest").stdout
        box.write("ALTER TABLE jobs ADD COLUMN priority integer", "migrations/003.sql")
        box.revl("teardown")
        assert box.json("boot")["reused"] == {"packages": "skipped"}
        until(lambda: '"words": 3' in jobs())
        assert "my own job" in jobs() and "priority" in jobs()
        before = box.pid("api")
        box.write((box.folder / "app/api.py").read_text() + "# saved\n", "app/api.py")
        until(lambda: box.pid("api") not in (None, before), "the restart of api")
        box.revl("boot", "reset-db", "api")
        assert jobs() == "[]\n"
    finally:
        box.revl("teardown")
        remove_what_servers_left(box)
    box.assert_nothing_left()
