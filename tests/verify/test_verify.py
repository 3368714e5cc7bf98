import os
import pty
import shutil
import signal

import pytest
from sandbox import require, until
from scoring import HERE, found, planted, twin, verdict_on, with_fixes

SAMPLE = [
    "need-that-always-fails",
    "need-of-a-step",
    "conflict-through-a-link",
    "order-of-false-commutes",
    "repeat-that-appends",
    "residue-of-a-file",
    "input-of-a-build",
    "input-that-is-excluded",
    "unused-need-of-a-task",
]
SERVED = """
[component.server]
up = "note up"
down = "note down"
run = "serve server"
ready = { log = "serving" }
[component.slow]
needs = "server"
up = "note waiting; await go"
"""


@pytest.fixture(autouse=True)
def strace():
    require(shutil.which("strace"), "strace is not installed")


def case(name):
    return HERE / f"corpus/{name}.toml"


def faults(verdict):
    """Advice depends on times."""
    assert verdict["error"] is None
    return [finding for finding in found(verdict) if finding[0] != "unused-need"]


@pytest.mark.parametrize("name", SAMPLE)
def test_a_planted_fault_is_found_and_its_fix_cures_it(box, name):
    text = case(name).read_text()
    verdict = verdict_on(box, text, "--rounds", 2)
    [wanted] = planted(case(name))
    assert wanted in found(verdict) and faults(verdict) in ([], [wanted])
    assert all(finding["evidence"] for finding in verdict["findings"])
    shutil.rmtree(box.folder)
    box.folder.mkdir()
    cured = verdict_on(box, with_fixes(text, verdict), "--rounds", 2)
    assert faults(cured) == [] and wanted not in found(cured)
    assert list((box.base / "tmp").iterdir()) == []


def test_an_overlap_that_loses_an_update(box):
    # Each reads, and writes once both have read or it has waited long enough to be alone.
    box.script(
        "count",
        'n=$(cat n); touch "$TMPDIR/read.$1"\n'
        'for _ in $(seq 25); do [ -e "$TMPDIR/read.$2" ] || sleep 0.02; done\n'
        "echo $((n + 1)) > n",
    )
    text = "[component.n]\nup = 'echo 0 > n'\ndown = 'rm n $TMPDIR/read.*'\n"
    for one, other in ("ab", "ba"):
        text += f"[component.{one}]\nneeds = 'n'\nup = 'count {one} {other}'\ncommutes = 'n'\n"
    assert faults(verdict_on(box, text)) == [("order-dependent", ["a", "b"])]


def test_a_debt_that_a_schedule_causes_is_settled(box):
    require(shutil.which("redis-server"), "redis-server is not installed")
    path = case("order-inside-a-server")
    assert faults(verdict_on(box, path.read_text(), "--rounds", 1)) == planted(path)


def test_what_is_no_finding(box):
    box.write("", "module.py")
    text = ""
    for name in "ab":
        text += f"""
        [component.{name}]
        up = '''
        mkdir -p out/deep && date +%s > out/deep/{name} && rm "$(mktemp)" && echo > /dev/null
        python3 -c 'import module' && flock lock true && echo {name} >> debug.log
        '''
        down = "rm -f out/deep/{name}"
        idempotent = true
        """
    assert faults(verdict_on(box, text, "--ignore", "*.log")) == []
    assert ("undeclared-conflict", ["a", "b"]) in faults(verdict_on(box, text))


def test_an_unseen_output_runs_nothing(box):
    text = """
        env = { DB = "${D}/db" }
        [component.scratch]
        up = 'note ran; echo D=/nowhere >> "$REVL_OUTPUT"'
        outputs = "D"
        [component.use]
        up = 'note "$DB"'
        [component.optional]
        up = 'note "${D:-none}"'
    """
    assert found(verdict_on(box, text)) == [("missing-need", ["scratch", "use"])]
    assert box.events() == []


def test_without_strace_the_rest_still_runs(box):
    for program in ("mktemp", "rm"):
        (box.base / "bin" / program).symlink_to(shutil.which(program))
    path = case("order-of-false-commutes")
    verdict = verdict_on(box, path.read_text(), env={"PATH": f"{box.base}/bin"})
    assert found(verdict) == planted(path)
    assert "strace is not installed" in verdict["left_out"][0]
    assert found(verdict_on(box, twin(path), env={"PATH": f"{box.base}/bin"})) == []


def test_a_stack_that_fails_only_under_strace(box):
    verdict = verdict_on(box, "[component.a]\nup = \"grep 'TracerPid:.0$' /proc/self/status\"")
    assert faults(verdict) == [] and "does not boot under strace" in verdict["left_out"][0]


def test_a_stack_that_never_boots_is_not_called_clean(box):
    result = box.write("[component.a]\nup = 'echo broken; false'").revl("verify", "-y", code=1)
    assert "does not boot" in result.stderr and "| broken" in result.stderr
    assert "No problems" not in result.stdout


def test_a_failed_down_stops_it_and_can_be_retried(box):
    box.write("[component.a]\nup = 'note up'\ndown = 'test -e fixed && note down'")
    assert "revl teardown" in box.revl("verify", "-y", code=1).stderr
    box.write("", "fixed").revl("teardown")
    assert box.events() == ["up", "down"]


def test_a_seed_replays_the_schedules(box):
    box.write("".join(f"[component.{name}]\nup = 'note {name}'\n" for name in "abcde"))

    def schedules(seed):
        box.revl("verify", "-y", "--seed", seed, "--rounds", 2, "--ignore", "events")
        return box.take_events()[5:20]

    first = schedules(1)
    assert first[:10] == [*"abcde", *"edcba"] and first == schedules(1) != schedules(2)


def test_it_asks_first(box):
    box.write("[component.a]\nup = 'note up'")
    assert "--yes" in box.revl("verify", code=2).stderr
    for answer, code in ((b"\n", 2), (b"y\n", 0)):
        assert box.events() == []
        ours, theirs = pty.openpty()
        os.write(ours, answer)
        assert "Go on?" in box.revl("verify", stdin=theirs, code=code).stderr
        os.close(ours), os.close(theirs)
    assert box.events()


def test_it_refuses_a_stack_that_is_up(box):
    box.write("[component.a]\nup = 'note up'\ndown = 'note down'").revl("boot")
    assert "revl teardown" in box.revl("verify", "-y", code=2).stderr
    assert box.events() == ["up"]


@pytest.mark.parametrize(("sent", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_it_tears_down_on_every_exit(box, sent, code):
    client = box.write(SERVED).start("verify", "-y")
    box.await_event("waiting")
    client.send_signal(sent)
    box.finish(client, code)
    until(lambda: box.status().state == "down" and not box.processes())
    assert box.events()[-2:] == ["stop server", "down"]


def test_the_quickstart_is_clean(box):
    box.copy_example("quickstart")
    assert faults(verdict_on(box, (box.folder / "revl.toml").read_text(), "--rounds", 1)) == []


def test_odd_names_stay_text_in_a_fix(box):
    text = """[component."it's \\"odd\\""]\nup = "touch -- '-a b' '$(x)'"\ndown = "true # done" """
    shown = box.write(text).revl("verify", "-y", code=1).stdout
    assert """fix, in [component."it's \\"odd\\""]:""" in shown
    for name in ("-a b", "$(x)"):
        (box.folder / name).unlink()
    box.write(text.replace('down = "true # done"', shown.split("]:\n")[1].split("\n")[0]))
    box.revl("run", "true")
    assert [path.name for path in box.folder.iterdir()] == ["revl.toml"]


def test_an_output_that_only_a_program_reads(box):
    verdict = verdict_on(
        box,
        """
        [component.token]
        up = 'echo TOKEN=secret >> "$REVL_OUTPUT"'
        outputs = "TOKEN"
        [component.app]
        up = "printenv TOKEN"
        """,
    )
    assert found(verdict) == [("missing-need", ["app", "token"])]


def test_a_stack_that_boots_only_by_luck_is_not_called_clean(box):
    task = """
        [component.{0}]
        up = 'touch {0}; for n in $(seq 9); do [ -e {1} ] && exit; sleep 0.1; done; rm {0}; exit 1'
        down = 'rm {0}'
    """
    text = task.format("a", "b") + task.format("b", "a")
    assert "only by luck" in verdict_on(box, text)["error"]


def test_the_fix_for_residue_with_a_random_name_or_after_a_cd(box):
    text = "[component.a]\nup = 'mktemp -d; mkdir sub; touch sub/x'\ndown = 'cd sub && rm x'"
    [finding] = verdict_on(box, text)["findings"]
    assert [edit["line"] for edit in finding["fix"]] == [
        """down = '(cd sub && rm x) && rm -rf sub "$TEMPORARY"'""",
        'outputs = ["TEMPORARY"]',
    ]


def test_only_sources_are_undeclared_inputs(box):
    installed = [".git/HEAD", "env/pyvenv.cfg", "env/bin/tool", "node_modules/a/index.js"]
    sources = ["listed/a", "seen", "lock", "real/a", "src/a.c", "src/b.c", "src/c/d.c"]
    for name in (*installed, *sources, ".env"):
        (box.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (box.folder / name).touch()
    (box.folder / "link").symlink_to("real")
    text = f"""
        env_file = ".env"
        [component.clone]
        up = "mkdir cloned && touch cloned/a"
        creates = "cloned"
        [component.first]
        needs = "clone"
        up = "touch made"
        inputs = "lock"
        [component.build]
        needs = "first"
        up = '''
        ls listed; test -e seen; cat absent own; touch own
        cat {" ".join(installed)} .env revl.toml cloned/a made lock real/a src/*.c src/c/* > out
        '''
        inputs = "link"
        creates = "out"
        cache = true
    """
    verdict = verdict_on(box, text)
    assert faults(verdict) == [("undeclared-input", ["build"])]
    assert verdict["findings"][0]["fix"][0]["line"] == 'inputs = ["link", "src/**/*.c"]'
    assert "clone cannot run over what it created" in verdict["left_out"][0]
    assert "build" not in box.revl("cache").stdout


def test_a_server_gets_throwaway_data(box):
    require(shutil.which("redis-server"), "redis-server is not installed")
    box.write("incr runs", "seed").write("", "other")
    text = """
        [component.kv]
        use = "redis"
        with = { setup = 'redis-cli -u "$KV_URL" < seed', inputs = "other", data = "kept" }
        [component.app]
        needs = "kv"
        up = 'test "$(redis-cli -u "$KV_URL" get runs)" = 1'
    """
    verdict = verdict_on(box, text)
    assert faults(verdict) == [("undeclared-input", ["kv[setup]"])]
    assert verdict["findings"][0]["fix"][0]["line"].endswith('["other", "seed"], data = "kept" }')
    assert not list(box.folder.glob("kept*")) and "kv" not in box.revl("cache").stdout
    assert found(verdict_on(box, text.replace('needs = "kv"', ""))) == [
        ("missing-need", ["app", "kv"])
    ]


def test_init_runs_once_in_each_boot_and_shares_the_inputs_of_setup(box):
    require(shutil.which("redis-server"), "redis-server is not installed")
    box.write("incr runs", "first").write("set seeded 1", "seed").write("", "other")
    text = """
        [component.kv]
        use = "redis"
        with = { init = "redis-cli < first", setup = "redis-cli < seed", inputs = "other" }
        [component.app]
        needs = "kv"
        up = 'test "$(redis-cli -u "$KV_URL" get runs)" = 1'
    """
    verdict = verdict_on(box, text)
    assert faults(verdict) == [("undeclared-input", [step]) for step in ("kv[init]", "kv[setup]")]
    fix = verdict["findings"][-1]["fix"][0]["line"]
    assert fix.endswith('setup = "redis-cli < seed", inputs = ["other", "first", "seed"] }')
    assert faults(verdict_on(box, text.replace('"other"', '["first", "seed"]'))) == []


def test_a_servers_lasting_data_is_left_alone(box):
    require(shutil.which("redis-server"), "redis-server is not installed")
    text = "[component.kv]\nuse = 'redis'\nwith.init = 'redis-cli set row new'"
    box.write(text).revl("boot")
    try:
        box.revl("connect", "kv", "--", "set", "row", "mine")
        box.revl("teardown")
        assert faults(verdict_on(box, text)) == []
        assert "note:" not in box.revl("boot").stderr
        assert box.revl("connect", "kv", "--", "get", "row").stdout == "mine\n"
    finally:
        box.revl("teardown")


def test_values_that_two_servers_share_are_no_difference(box):
    require(shutil.which("redis-server"), "redis-server is not installed")
    text = """
        [component.one]
        use = "redis"
        with.password = "shared"
        [component.two]
        use = "redis"
        with.password = "shared"
        [component.app]
        needs = ["one", "two"]
        up = 'echo "$ONE_HOST $ONE_USER $ONE_PASSWORD $TWO_URL" > settings'
        down = "rm settings"
    """
    assert faults(verdict_on(box, text)) == []
