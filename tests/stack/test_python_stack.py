"""`revl.stack`, called here and from programs of its own."""

import asyncio
import json
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from sandbox import is_alive, require, until

import revl
from revl.client.embed.stack import ComponentStatus, StackStatus
from revl.client.status import read_status

MANIFEST = """
env = { URL = "http://127.0.0.1:${PORT}/${TOKEN}" }
[component.token]
up = 'echo "TOKEN=t$$" >> "$REVL_OUTPUT"; note up token'
down = "note down token"
outputs = ["TOKEN"]
[component.api]
needs = "token"
ports = ["PORT"]
run = "serve api"
ready = { log = "serving" }
[component.reset]
autostart = false
needs = "api"
up = "note reset"
"""
WHOLE_LIFE = ["up token", "start api", "stop api", "down token"]


@pytest.fixture
def here(box, monkeypatch):
    """This process as a user of the sandbox."""
    for name, value in box.env.items():
        monkeypatch.setenv(name, value)
    return box.write(MANIFEST)


def python(box, code, **options):
    program = [sys.executable, "-W", "error", "-c", f"import os, signal, sys, time, revl\n{code}"]
    return box.start(program=program, **options)


def assert_no_trace(box):
    until(lambda: not box.processes(), "the end of every process")
    assert list(box.state.glob("*")) == []


def test_a_stacks_life(here):
    with revl.stack(here.folder) as stack:
        env, status = dict(stack.env), stack.status()
        assert env["URL"] == f"http://127.0.0.1:{env['PORT']}/{env['TOKEN']}"
        assert "PATH" not in env and stack.environ["PATH"] == os.environ["PATH"]
        assert status.keys() == StackStatus.__annotations__.keys()
        assert status["components"]["api"].keys() == ComponentStatus.__annotations__.keys()
        assert here.json("env", "--name", status["name"]) == env
        stack.stop("api")
        assert stack.status()["components"]["api"]["state"] == "stopped"
        news = stack.follow_logs("api")
        stack.start("api")
        assert (news().count("serving"), news()) == (1, "")
        assert stack.logs("api").count("serving\n") == 2 and "api | serving\n" in stack.logs()
        assert stack.logs(tail=1).count("\n") == 1
        here.take_events()
        stack.boot("reset")
        stack.boot("reset")
        assert here.take_events() == ["reset", "reset"] and stack.env == env
        stack.restart("token")
        assert stack.env["TOKEN"] != env["TOKEN"]
        for call in (stack.stop, stack.start, stack.boot, stack.logs):
            with pytest.raises(revl.StackError, match="did you mean 'api'"):
                call("apu")
    assert here.events()[-2:] == WHOLE_LIFE[2:] and here.processes() == []
    assert_no_trace(here)
    stack.close()
    with pytest.raises(revl.StackError, match="the stack is closed"):
        stack.start("api")


def test_stacks_in_threads_beside_an_event_loop(here):
    async def main():
        others = [asyncio.to_thread(revl.stack, here.folder) for _ in range(2)]
        return [revl.stack(here.folder, only="api"), *await asyncio.gather(*others)]

    stacks = asyncio.run(main())
    assert len({one.env["PORT"] for one in stacks}) == 3
    assert len({one.env["REVL_STACK"] for one in stacks}) == 3
    with ThreadPoolExecutor() as pool:
        list(pool.map(revl.Stack.close, stacks))
    assert_no_trace(here)


def test_closing_cancels_what_another_thread_waits_for(here):
    here.write(MANIFEST + "[component.slow]\nautostart = false\nup = 'note slow; await never'")
    with ThreadPoolExecutor() as pool:
        with revl.stack(here.folder) as stack:
            waiting = pool.submit(stack.boot, "slow")
            here.await_event("slow")
            assert "serving" in stack.logs() and stack.status()["state"] == "changing"
        assert isinstance(waiting.exception(), revl.StackError)
    assert_no_trace(here)


def test_the_caller_is_left_alone(box):
    box.write(MANIFEST).write("raise SystemExit('a module of the project')", "hashlib.py")
    code = """
import gc, subprocess, psutil
os.register_at_fork(before=lambda: print("forked"))
signal.signal(signal.SIGUSR1, print); signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
def settings():
    handlers = [signal.getsignal(number) for number in range(1, 32)]
    mask, files = signal.pthread_sigmask(signal.SIG_BLOCK, []), psutil.Process().num_fds()
    return handlers, mask, files, dict(os.environ), gc.get_freeze_count()
child = subprocess.Popen(["sh", "-c", "exit 7"])
before = settings()
with revl.stack() as stack:
    assert [one.pid for one in psutil.Process().children()] == [child.pid]
    assert not {"anyio", "tomli", "sqlite3", "revl.agents"} & set(sys.modules)
    stack.restart("api")
assert settings() == before and child.wait() == 7
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
revl.stack().close()
"""
    assert box.finish(python(box, code)).stdout == ""
    assert_no_trace(box)


@pytest.mark.parametrize(
    "ending",
    [
        "os.kill(os.getpid(), signal.SIGKILL)",
        "os.killpg(0, signal.SIGKILL)",
        "pass",
        # The child keeps the pipes open, and its own `close` must not count.
        "if not os.fork():\n stack.close(); os.system('await end'); os._exit(0)\n"
        "stack.stop('api'); os._exit(0)",
    ],
)
def test_it_goes_down_with_its_caller(box, ending):
    box.write(MANIFEST)
    python(box, f"stack = revl.stack()\n{ending}", start_new_session=True).wait()
    box.await_event("down token")
    box.touch("end")
    assert box.events() == WHOLE_LIFE
    assert_no_trace(box)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_caller_that_is_stopped_during_the_boot(box, number):
    box.write(MANIFEST + "[component.slow]\nneeds = 'api'\nup = 'note slow; await never'")
    reset = "signal.signal(signal.SIGINT, signal.default_int_handler)"
    caller = python(box, f"{reset}\nrevl.stack()")
    box.await_event("slow")
    caller.send_signal(number)
    assert caller.wait() == -number
    assert number == signal.SIGKILL or "down token" in box.events()
    assert_no_trace(box)
    assert box.events()[-2:] == WHOLE_LIFE[2:]


def test_a_failed_boot_tells_why(here):
    here.edit('"serve api"', '"echo no licence; exit 3"')
    with pytest.raises(revl.StackError, match=r"api failed: .*3.*\n  \| no licence") as caught:
        revl.stack(here.folder)
    assert [(one.name, one.log) for one in caught.value.failures] == [("api", ["no licence"])]
    assert "revl logs" not in str(caught.value) and here.events()[-1] == "down token"
    assert_no_trace(here)


def test_bad_input(here, monkeypatch):
    for options, message in [
        ({"path": here.base / "absent"}, "absent does not exist"),
        ({"path": here.folder, "only": ["apu"]}, "did you mean 'api'"),
    ]:
        with pytest.raises(revl.StackError, match=message):
            revl.stack(**options)
    with pytest.raises(revl.StackError, match="time limit"):
        revl.stack(here.write("component.a.up = 'await never'").folder, timeout=0.05)
    with pytest.raises(revl.StackError, match=r"revl.toml:2.*did you mean 'run'"):
        revl.stack(here.write("[component.a]\nrunn = 'x'").folder)
    with pytest.raises(ValueError, match="positive"):
        revl.stack(here.folder, timeout=0)
    assert_no_trace(here)


def test_a_crash_is_an_error_unless_it_was_mended(here):
    def crash(stack):
        os.killpg(stack.status()["components"]["api"]["pid"], signal.SIGKILL)
        until(lambda: stack.status()["components"]["api"]["state"] == "failed")

    with revl.stack(here.folder) as stack:
        crash(stack)
        stack.start("api")
    with pytest.raises(revl.StackError, match="api failed"), revl.stack(here.folder) as stack:
        crash(stack)
    with pytest.raises(KeyError) as caught, revl.stack(here.folder) as stack:
        crash(stack)
        raise KeyError
    assert "api failed" in caught.value.__notes__[0]
    assert_no_trace(here)


def test_a_killed_supervisor(here):
    with pytest.raises(revl.StackError, match="supervisor died"), revl.stack(here.folder) as stack:
        os.kill(supervisor := stack.status()["supervisor"], signal.SIGKILL)
        until(lambda: not is_alive(supervisor))
    assert here.events() == WHOLE_LIFE
    assert_no_trace(here)


def test_a_holder_that_is_told_to_end(here):
    with revl.stack(here.folder) as stack:
        psutil.Process(stack.status()["supervisor"]).parent().parent().terminate()
        assert_no_trace(here)
        with pytest.raises(revl.StackError, match="held the stack has ended"):
            stack.start("api")


@pytest.mark.parametrize("service", ["serve api", "false"])
def test_what_cannot_be_undone_stays_on_record(here, service):
    here.edit("serve api", service)
    here.edit('"note down token"', '"test -e $SANDBOX/fixed"')
    with pytest.raises(revl.StackError, match="not everything could be undone") as caught:
        revl.stack(here.folder).close()
    here.touch("fixed")
    command = next(one for one in str(caught.value).splitlines() if "revl teardown -f" in one)
    words = command.split("  ")[1].split()[1:]
    assert json.loads(here.revl(*words, "--json", cwd="/").stdout)["undone"] == ["token"]


def test_a_shared_stack_takes_down_only_what_it_brought_up(here):
    here.revl("boot", "token")
    with revl.stack(here.folder, shared=True) as stack:
        assert stack.env == here.json("env")
        stack.boot("reset")
    assert here.events() == ["up token", "start api", "reset", "stop api"]
    assert list(here.status().records.components) == ["token"]
    here.revl("teardown")


def test_a_private_stack_cannot_reach_the_developers(here, monkeypatch):
    require(shutil.which("redis-server"), "needs redis-server")
    here.write("CACHE=redis://:${DB_PASSWORD}@127.0.0.1:${DB_PORT}\nLEVEL=info", ".env").write("""
        env_file = ".env"
        [component.db]
        use = "redis"
        with.data = "data"
        [component.app]
        needs = "db"
        up = 'echo "$DB_URL $CACHE $LEVEL $GIVEN"'
        [component.apart]
        up = 'echo "${DB_URL-unset}"'
    """)

    def redis(env, *words):
        return subprocess.check_output(["redis-cli", "-u", env["DB_URL"], *words], text=True)

    here.revl("boot")
    try:
        developers = here.json("env")
        redis(developers, "set", "key", "mine")
        for name, value in (developers | {"LEVEL": "debug"}).items():
            monkeypatch.setenv(name, value)  # as direnv might, with no note of where it came from
        with revl.stack(here.folder, env={"GIVEN": "yes"}) as stack:
            assert redis(stack.env, "get", "key") == "\n"
            redis(stack.env, "flushall")
            printed = f"{stack.env['DB_URL']} {stack.env['CACHE']} debug yes\n"
            assert stack.logs("app") == printed.replace(stack.env["DB_PASSWORD"], "********")
            assert stack.logs("apart") == "unset\n"
            assert not [v for v in stack.environ.values() if developers["DB_PASSWORD"] in v]
        assert redis(developers, "get", "key") == "mine\n"
    finally:
        here.revl("teardown")


def test_a_private_stack_leaves_a_preferred_port_free_and_watches_nothing(here):
    here.edit('ports = ["PORT"]', 'ports = { PORT = 19473 }\nwatch = ["revl.toml"]')
    with revl.stack(here.folder) as stack:
        assert stack.env["PORT"] != "19473"
        location = here.location._replace(name=stack.status()["name"])
        assert read_status(location).records.components["api"].declaration.watch == ()
