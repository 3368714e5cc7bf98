import os
import pwd
import resource
import signal

import pytest
from sandbox import require


def task(name, up="", needs=(), extra=""):
    return (
        f"[component.{name}]\nneeds = {list(needs)}\n"
        f"up = '{up or ':'} && note up {name}'\ndown = 'note down {name}'\n{extra}\n"
    )


def test_a_component_waits_for_its_own_needs_and_teardown_reverses_completion(box):
    # `slow` ends only once a later layer has run, which a barrier would never allow.
    box.write(
        task("slow", "await go")
        + task("a")
        + task("b", needs=["a"])
        + "[component.c]\nneeds = 'b'\nup = 'touch $SANDBOX/go'"
    )
    box.revl("boot")
    assert box.take_events() == ["up a", "up b", "up slow"]
    assert box.json("status")["supervisor"] is None
    assert box.processes() == []
    assert "already up" in box.revl("boot").stderr
    (box.folder / "revl.toml").unlink()
    box.revl("teardown")
    box.revl("teardown")
    assert box.events() == ["down slow", "down b", "down a"]
    assert box.json("status", code=3)["state"] == "down"


def test_conflicts_order_components_but_pull_nothing_in(box):
    exclusive = "mkdir lock && sleep 0.05 && rmdir lock"
    box.write("".join(task(name, exclusive, extra="writes = 'db'") for name in "abc"))
    assert box.json("plan")["groups"] == [["a"], ["b"], ["c"]]
    assert box.json("plan", "c")["groups"] == [["c"]]
    box.revl("boot", "c", "a")
    assert box.events() == ["up a", "up c"]


def test_jobs_caps_running_steps(box):
    box.write("".join(task(name, "mkdir lock && sleep 0.05 && rmdir lock") for name in "abcd"))
    box.revl("boot", "--jobs", "1")
    assert box.events() == ["up a", "up b", "up c", "up d"]


def test_a_failure_lets_running_steps_end_rolls_back_and_tells_all(box):
    box.write(
        task("base")
        + task("bad", "await running; echo the reason; echo $$ > pid; exit 3", ["base"])
        + task("busy", "touch $SANDBOX/running; await project/pid; sleep 0.3", ["base"])
        + task("later", needs=["busy"])
    )
    told = box.revl("boot", "--quiet", code=1).stderr
    assert box.events() == ["up base", "up busy", "down busy", "down base"]
    assert told.startswith("error: bad failed: `up` exited with status 3\n  | the reason\n")
    assert "skipped: later" in told
    assert "undone:  busy, base" in told
    box.assert_nothing_left()


def test_no_rollback_keeps_what_started_and_the_next_boot_goes_on(box):
    box.write(task("base") + task("bad", "test -e fixed", ["base"]))
    box.revl("boot", "--no-rollback", code=1)
    status = box.json("status", code=1)
    assert (status["state"], status["components"]["bad"]["state"]) == ("degraded", "failed")
    box.write("", "fixed").revl("boot")
    assert box.events() == ["up base", "up bad"]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ("up = 'no-such-program'", "status 127 (command not found)"),
        (
            "up = ['no-such-program']",
            "'no-such-program' cannot be started: it is not found on PATH",
        ),
        ("up = 'true'\ncwd = 'nowhere'", "nowhere cannot be used"),
        ("up = 'true'\nuser = 'no-such-user'", "there is no user 'no-such-user'"),
        ("up = 'sleep 100'\ntimeout = '50ms'", "time limit of 0.05s"),
        ("up = 'true'\noutputs = 'A'", "gave no A"),
        ("up = 'echo A= >> $REVL_OUTPUT'\noutputs = 'A'", "gave an empty A"),
        ("up = 'echo B=1 >> $REVL_OUTPUT'", "output B, which is not listed"),
    ],
)
def test_failures_name_their_cause(box, keys, cause):
    box.write(task("base") + f"[component.bad]\nneeds = 'base'\n{keys}")
    assert cause in box.revl("boot", code=1).stderr
    assert box.events() == ["up base", "down base"]
    box.assert_nothing_left()


def test_a_bad_manifest_or_name_exits_2_with_nothing_run(box):
    box.write(task("base"))
    assert "did you mean 'base'?" in box.revl("boot", "bsae", code=2).stderr
    box.write(task("base") + "[component.x]\nnope = 1")
    assert "revl.toml:7: component.x.nope" in box.revl("boot", code=2).stderr
    assert box.events() == []
    assert not box.state.exists()


def test_outputs_reach_what_needs_them_and_nothing_else(box):
    box.write("""
        env = { WHERE = "${DIR}/x" }
        [component.maker]
        up = 'echo "DIR=a b=c" >> "$REVL_OUTPUT"'
        down = 'note "down $DIR"'
        outputs = "DIR"
        writes = "order"
        [component.between]
        needs = "maker"
        [component.user]
        needs = "between"
        up = 'note "user $WHERE"'
        writes = "order"
        [component.stranger]
        up = 'note "stranger ${DIR-unset} ${WHERE-unset}"'
        writes = "order"
    """)
    assert box.revl("run", "--", "sh", "-c", 'echo "$WHERE"').stdout == "a b=c/x\n"
    assert box.events() == ["user a b=c/x", "stranger unset unset", "down a b=c"]


def test_a_stack_keeps_its_ports_and_two_names_are_two_stacks(box):
    box.write("[component.a]\nports = ['P', 'Q']\nup = 'note $P $Q $REVL_STACK'")
    box.revl("run", "true")
    box.revl("boot")
    box.revl("--name", "other", "boot")
    first, again, other = (event.split() for event in box.events())
    assert first == again
    assert len({*first, *other}) == 6
    box.revl("teardown", env={"REVL_NAME": "other"})
    assert box.status().state == "up"


def test_commands_get_the_callers_limits_and_none_of_its_ignored_signals(box):
    def restrict():
        signal.signal(signal.SIGUSR1, signal.SIG_IGN)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])
        resource.setrlimit(resource.RLIMIT_NOFILE, (77, 4096))
        os.umask(0o027)

    box.write("""
        [component.a]
        up = 'note $(ulimit -n) $(umask) $(ls /proc/self/fd) $(cat) "$PWD"'
        [component.b]
        up = ["grep", "^Sig[IB]", "/proc/self/status"]
    """)
    box.revl("boot", preexec_fn=restrict)
    assert box.events() == [f"77 0027 0 1 2 3 {box.folder}"]
    masks = [int(line.split()[1], 16) for line in box.revl("logs", "b").stdout.splitlines()]
    assert [mask & 0x7FFFFFFF for mask in masks] == [0, 0]  # the C library keeps two higher ones


def test_a_step_ends_with_its_process_and_teardown_ends_what_it_left(box):
    box.write("[component.a]\nup = 'sleep 1000 & echo $! > pid'\ndown = 'kill -0 $(cat pid)'")
    box.revl("boot")
    assert box.status().supervisor
    box.revl("teardown")
    box.assert_nothing_left()


def test_another_user(open_box):
    require(os.geteuid() == 0, "only root can change user")
    open_box.write("""
        [component.a]
        user = "nobody"
        up = 'echo ok > /dev/stderr && echo "WHO=$(id -un) $HOME $REVL_OUTPUT" >> "$REVL_OUTPUT"'
        outputs = "WHO"
        run = 'echo ready > /dev/stderr; exec sleep 1000'
        ready = { log = "ready" }
    """)
    user, home, file = open_box.revl("run", "--", "sh", "-c", "echo $WHO").stdout.split()
    assert (user, home) == ("nobody", pwd.getpwnam("nobody").pw_dir)
    assert not os.path.exists(file)
    open_box.assert_nothing_left()


def test_the_search_goes_upward_and_stops_at_a_recorded_stack(box):
    inner = box.folder / "inner"
    (inner / "deep").mkdir(parents=True)
    box.write(task("outer")).write(task("inner"), "inner/revl.toml")
    box.revl("boot")
    box.revl("boot", cwd=inner / "deep")
    (inner / "revl.toml").unlink()
    box.revl("teardown", cwd=inner / "deep")
    box.revl("teardown", cwd=inner / "deep")
    assert box.events() == ["up outer", "up inner", "down inner"]


def test_a_strangers_manifest_is_refused_unless_it_is_named(box):
    require(os.geteuid() == 0, "only root can give a file away")
    box.write(task("a"))
    os.chown(box.folder / "revl.toml", 12345, 12345)
    assert "belongs to another user" in box.revl("plan", code=2).stderr
    box.revl("plan", "-f", ".")


def test_nothing_runs_if_the_state_cannot_be_written(box):
    box.write(task("a"))
    assert "cannot be written" in box.revl("boot", "--state-dir", "/dev/null/x", code=1).stderr
    assert box.events() == []


def test_a_long_and_odd_state_path_works(box):
    state = box.base / ("deep ?#% " * 20)
    box.write("[component.a]\nrun = 'serve a'\nready = { log = 'serving' }")
    box.revl("boot", "--state-dir", state)
    box.revl("teardown", "--state-dir", state)
    assert box.events() == ["start a", "stop a"]


def test_state_is_private_and_secrets_are_erased(box):
    box.write("""
        env = { B = "secret-in-manifest" }
        [component.a]
        up = 'echo O=secret-$((6*7)) >> $REVL_OUTPUT'
        down = 'true'
        outputs = "O"
        run = 'serve a'
    """)
    box.revl("boot", env={"A": "secret-of-caller"})

    def stored():
        return b"".join(path.read_bytes() for path in box.state.rglob("*") if path.is_file())

    assert all(word in stored() for word in (b"secret-of-caller", b"secret-42", b"in-manifest"))
    assert [path for path in box.state.rglob("*") if path.stat().st_mode & 0o077] == []
    box.revl("teardown")
    assert b"secret-" not in stored()


def test_accents_reach_a_command_in_any_locale(box):
    box.write("env = { A = 'é' }\n[component.a]\nup = 'note \"$A ü\"'")
    box.revl("boot", env={"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"})
    assert box.events() == ["é ü"]
