"""What `plan`, `timeline`, `env`, `logs` and `init` print."""

import json
import re
import shutil
import subprocess
import tomllib
from xml.etree import ElementTree

import pytest
from sandbox import require

from revl.cli.views.progress import Progress
from revl.cli.views.text import safe
from revl.core.planner.analysis import CriticalPath
from revl.protocol import Event

ODD = ['say "hi"', "back\\slash \\N", "[bold]x[/] &amp; <b>", "é 日本; $(x)"]
ODD_STACK = "".join(
    f"[component.{json.dumps(name, ensure_ascii=False)}]\nup = 'true'\nwrites = 'a\"b'\n"
    for name in ODD
)


def texts_in(svg):
    return [node.text for node in ElementTree.fromstring(svg).iterfind(".//{*}text")]


def test_plan_gives_the_cause_of_each_wait(box):
    box.copy_example("quickstart")
    components = box.json("plan")["components"]
    assert [(wait["for"], wait["cause"]) for wait in components["analyze"]["waits"][:2]] == [
        ("migrate", "key"),
        ("seed-customers", "conflict"),
    ]
    shown = box.revl("plan").stdout
    assert shown.startswith("9 components, depth 5\nLongest chain: scratch -> migrate")
    assert "after seed-taxes: writes db conflicts with writes db/taxes" in shown


def test_graphviz_draws_odd_names_as_they_are(box):
    require(shutil.which("dot"), "needs graphviz")
    graph = box.write(ODD_STACK).revl("plan", "--format", "dot").stdout
    texts = texts_in(subprocess.check_output(["dot", "-Tsvg"], input=graph.encode()))
    assert sorted(texts) == sorted(ODD + ['writes a"b conflicts with writes a"b'] * 3)


def test_mermaid_labels_hold_no_syntax(box):
    lines = box.write(ODD_STACK).revl("plan", "--format", "mermaid").stdout.splitlines()
    labels = [
        match[1] for line in lines if (match := re.fullmatch(r'  n\d\["([^"<>\[]*)"\]', line))
    ]
    assert [re.sub(r"#(\d+);", lambda m: chr(int(m[1])), label) for label in labels] == ODD


def test_slack_and_the_critical_path():
    # 3 waits for 0 and 1 through the join 5, and 4 waits for 2.
    times = CriticalPath([(), (), (), (5,), (2,), (0, 1)], [1, 4, 2, 3, 1])
    assert (times.slack()[:5], times.nodes()) == ([3, 0, 4, 0, 4], [1, 3])


def test_timeline_in_each_form(box):
    steps = "[[component.late.step]]\nup = '{}'\nreads = []\n"
    meeting = steps.format("await b; sleep 0.3") + steps.format("touch $SANDBOX/b")
    needs = f"[component.late]\nneeds = {json.dumps(ODD[-1:], ensure_ascii=False)}\n"
    box.write(ODD_STACK + needs + meeting)
    assert "run `revl boot` first" in box.revl("timeline", code=1).stderr
    box.revl("run", "true")
    document = box.json("timeline", "--svg", "t.svg", "--trace", "t.json")
    assert document["critical_path"] == [*ODD, "late"]
    assert set(ODD) <= set(texts_in((box.folder / "t.svg").read_text()))
    slices = [
        e for e in json.loads((box.folder / "t.json").read_text())["traceEvents"] if "ts" in e
    ]
    assert {*ODD, "late", "[0]", "[1]"} <= {event["name"] for event in slices}
    assert len({event["tid"] for event in slices if event["name"] in ("[0]", "[1]")}) == 2
    chart = box.revl("timeline", env={"COLUMNS": "80"}).stdout
    assert all(f"* {name}" in chart for name in ODD) and "Slowest on that path: late" in chart
    assert max(len(line) for line in chart.splitlines() if "█" in line) <= 80


def test_env_is_safe_to_eval(box):
    value = "it's $(touch ran) `x`\n\\ é"
    box.write(f"""
        env = {{ ODD = {json.dumps(value)}, URL = "x:${{P}}/${{O}}", "a;touch ran" = "1" }}
        [component.a]
        ports = "P"
        up = 'echo O=out >> $REVL_OUTPUT'
        outputs = "O"
    """)
    assert box.revl("env", code=1).stdout == ""
    box.revl("boot")
    variables = box.json("env")
    assert set(variables) == {"ODD", "URL", "a;touch ran", "P", "O", "REVL_STACK", "REVL_HOST"}
    shell = box.revl('eval "$(revl env)"; printenv ODD URL', program=["sh", "-c"])
    assert shell.stdout == f"{value}\nx:{variables['P']}/out\n"
    assert not (box.folder / "ran").exists()
    assert f"P={variables['P']}" in box.revl("status").stdout


def test_logs_merge_in_time_order(box):
    box.write("""
        [component.a]
        up = 'echo 1; sleep 0.1; touch $SANDBOX/one; await two; echo 3'
        [component.b]
        up = 'await one; echo 2; sleep 0.1; touch $SANDBOX/two'
    """).revl("boot")
    shown = box.revl("logs", "--timestamps").stdout
    assert re.sub(r"\d{4}-\d\d-\d\dT[\d:.]{12} ", "T ", shown) == "T a | 1\nT b | 2\nT a | 3\n"


@pytest.mark.parametrize(
    ("text", "plain", "coloured"),
    [
        ("\x1b[2J\x1b]0;title\x07a\x08\x1bc", "a", "a"),
        ("10%\r50%\r100%\r", "100%", "100%"),
        ("\x1b[31mred\x1b[H", "red", "\x1b[31mred\x1b[0m"),
    ],
)
def test_control_codes_are_dropped(text, plain, coloured):
    assert (safe(text), safe(text, keep_colours=True)) == (plain, coloured)


def test_a_silent_ci_log_is_told_what_is_awaited(capsys, monkeypatch):
    progress = Progress()
    progress.show([Event("db", "starting", "waiting for tcp 5432"), Event("api", "waiting")])
    progress.tick()
    assert "more to come" not in capsys.readouterr().err
    monkeypatch.setattr("revl.cli.views.progress._SILENCE", 0)
    progress.tick()
    assert re.search(r"for db \(.*tcp 5432\); 1 more to come", capsys.readouterr().err)


def test_init_writes_a_manifest_that_boots_and_never_overwrites(box):
    box.revl("init")
    box.revl("run", "true")
    box.write("# mine")
    assert "already exists" in box.revl("init", code=1).stderr
    assert (box.folder / "revl.toml").read_text() == "# mine"


def test_init_converts_a_procfile(box):
    lines = [
        "\ufeff# processes",
        "web: python3 -m http.server --bind 127.0.0.1 $PORT",
        "",
        """2nd-worker:note "it's é" \\$; sleep 100""",
        "css.watch: sleep 100 # never binds $PORT",
        "release: note migrated",
    ]
    box.write("\r\n".join(lines), "Procfile").revl("init")
    components = tomllib.loads((box.folder / "revl.toml").read_text())["component"]
    assert components["web"]["ready"] == {"tcp": "${PORT}"}
    box.revl("run", "true")
    assert box.events() == ["migrated", "it's é $"]


def test_init_writes_nothing_for_a_bad_procfile(box):
    assert (
        "Procfile:2: expected"
        in box.write("a: b\nnonsense", "Procfile").revl("init", code=2).stderr
    )
    assert not (box.folder / "revl.toml").exists()


def test_the_list_of_stacks_does_not_count_what_nobody_asked_for(box):
    box.write(
        '[component.worker]\nrun = "serve worker"\nreplicas = 2\n'
        '[component.seed]\nup = "true"\nautostart = false\n'
        '[component.extra]\nrun = "serve extra"\nreplicas = 2\nautostart = false\n'
    ).revl("boot")
    assert " 2/2 " in box.revl("status", "--all").stdout
