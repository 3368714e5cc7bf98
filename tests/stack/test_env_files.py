"""An env file means what it says, and what cannot reach a command is refused or named."""

import json
import os
import resource
import shutil

import pytest
from sandbox import require

PRINT = ("python", "-c", "import json, os; print(json.dumps(dict(os.environ)))")
LINES = {
    "HOST=db": "db",
    "URL=postgres://${HOST}/x": "postgres://db/x",
    'NAME="${APP} ${NOPE:-${HOST}}"': "shop db",
    "export SINGLE = '${HOST} $${HOST}'": "${HOST} $${HOST}",
    "BARE=$HOST$$": "$HOST$$",
    'ESCAPED="\\${HOST} $${HOST}"': "${HOST} ${HOST}",
    "UNDEFINED=${NOPE}/${HOST}": "${NOPE}/db",
    "MALFORMED=a${1}${HOST}${": "a${1}db${",
    "TOKEN= # fill me in": "",
    'FOLDER="C:\\\\"': "C:\\",
    "TWICE=1\nFIRST=${TWICE}\nTWICE=${TWICE}2": None,
    "OF_OUTPUT=${OUT}/x": "made/x",
    "MINE=from-the-file": "secret",
    "OF_MINE=${MINE}": "secret",
    "SAME=1": "1",
    "PATH=./bin:${PATH}": None,
    "OF_PORT=:${PORT}": None,
    "LIBS=./lib:$LIBS": "secret",
    "app.base-url=x": None,
    'BACKSLASH="dir\\\\${HOST} \\${HOST}"': "dir\\db ${HOST}",
}


def test_values_and_notices(box):
    box.write("\n".join(LINES), ".env").write("""
        env_file = ".env"
        [component.a]
        up = 'echo OUT=made > "$REVL_OUTPUT"'
        outputs = "OUT"
        ports = "PORT"
    """)
    caller = {"APP": "shop", "MINE": "secret", "LIBS": "secret", "SAME": "1", "OUT": "stray"}
    seen = json.loads(box.revl("run", "--quiet", "--", *PRINT, env=caller).stdout)
    for line, value in LINES.items():
        assert value is None or seen[line.split("=")[0].split()[-1]] == value, line
    assert (seen["FIRST"], seen["TWICE"], seen["OF_PORT"]) == ("1", "12", f":{seen['PORT']}")
    assert seen["PATH"].split(":") == [
        f"{box.folder}/./bin",
        *dict.fromkeys(box.env["PATH"].split(":")),
    ]

    notices = box.revl("plan", env=caller).stderr
    named = {line.split()[2]: line for line in notices.splitlines()}
    assert set(named) == {"UNDEFINED", "MALFORMED", "MINE", "LIBS", "app.base-url"}
    assert ".env:7: UNDEFINED keeps the text ${NOPE}" in named["UNDEFINED"]
    assert "write ${LIBS}" in named["LIBS"] and "/bin/sh" in named["app.base-url"]
    assert "secret" not in notices and "from-the-file" not in notices
    assert notices in box.revl("run", "true", env=caller).stderr
    assert box.revl("boot", "--quiet", env=caller).stderr == ""
    assert notices in box.revl("boot", env=caller).stderr
    after_eval = box.revl(
        "-c", 'eval "$(revl env 2>/dev/null)"; revl plan', program=["sh"], env=caller
    )
    assert after_eval.stderr == notices
    box.revl("teardown")


def variables_of(box, manifest):
    box.write(f"{manifest}\n[component.a]\nup = 'true'\nretries = 0x0")
    return json.loads(box.revl("run", "--quiet", "--", *PRINT).stdout)


def test_a_colon_may_stand_for_the_equals_sign(box):
    box.write("A: one two\nB:x\nC : 'q' # note\nD:http://h?a=b\nE: a=b\nLog:Level=1", ".env")
    expected = {"A": "one two", "B": "x", "C": "q", "D": "http://h?a=b", "E": "a=b"}
    expected["Log:Level"] = "1"
    assert expected.items() <= variables_of(box, "env_file = '.env'").items()


def test_a_value_in_backquotes_is_whole(box):
    box.write("KEY=`one\nTWO=2`\nOPEN=`a\nONE=`a # ${HOME}` # note\nWORD=a`b`", ".env")
    seen = variables_of(box, "env_file = '.env'")
    expected = {"KEY": "one\nTWO=2", "OPEN": "`a", "ONE": "a # ${HOME}", "WORD": "a`b`"}
    assert expected.items() <= seen.items() and "TWO" not in seen
    box.write("KEY=first\nsecond/line+of+it", ".env")
    assert ".env:2: not a NAME=value line" in box.revl("plan", code=2).stderr


def test_numbers_and_dates_are_as_written(box):
    written = ["0o755", "0xfF", "0b10", "1_000", "+1", "-0", "1.10", "1e3", "-1_0", "7", "inf"]
    written += ["2024-01-02", "07:30:00", "2024-01-02 03:04:05.10Z", "2024-01-02T03:04:05+01:00"]
    pairs = ", ".join(f"V{n} = {text}" for n, text in enumerate(written))
    seen = variables_of(box, f"env = {{ TEXT = 'a = 0x1, b', {pairs} }}")
    assert [seen[f"V{n}"] for n in range(len(written))] == written
    assert seen["TEXT"] == "a = 0x1, b"


@pytest.mark.parametrize("shell", ["bash", "zsh", "sh"])
def test_a_shell_takes_the_exports_whatever_names_it_reserves(box, shell):
    require(shutil.which(shell), f"{shell} is not installed")
    names = ("UID", "EUID", "PPID", "SHELLOPTS", "GROUPS", "USERNAME", "status", "path", "LAST")
    lines = "".join(f"{name}=4321\n" for name in names)
    box.write(f"GID={os.getgid()}\n{lines}", ".env")
    box.write("env_file = '.env'\n[component.a]\nup = 'true'").revl("boot")
    done = box.revl("-euc", 'eval "$(revl env)"; id -u; env', program=[shell])
    box.revl("teardown")
    user, *seen = done.stdout.splitlines()
    assert user == str(os.getuid()) and {"LAST=4321", f"GID={os.getgid()}"} <= set(seen)
    for name in names:
        assert (f"{name}=4321" in seen) != (f"left out {name}," in done.stderr), name
    assert ("USERNAME=4321" in seen) == (shell != "zsh")


def test_only_an_edit_of_what_a_value_is_built_from_runs_a_down(box):
    box.write("HOST=one\n", "top").write("URL=${HOST}/${WHO}\n", "own").write("""
        env_file = "top"
        [component.a]
        env_file = "own"
        up = 'note up $URL'
        down = 'note down $URL'
        [component.b]
        env_file = "own"
        up = 'note refresh $URL'
        idempotent = true
        needs = "a"
    """)
    box.revl("boot", env={"WHO": "me"})
    assert box.take_events() == ["up one/me", "refresh one/me"]
    box.revl("boot", env={"WHO": "you"})
    assert box.take_events() == ["refresh one/you"]
    box.write("HOST=two\n", "top").revl("boot", "--yes", env={"WHO": "you"})
    assert box.take_events() == ["down one/me", "up two/you", "refresh two/you"]
    box.write("URL='${HOST}/${WHO}'\n", "own").revl("boot", "--yes", env={"WHO": "you"})
    assert box.take_events()[:2] == ["down two/you", "up ${HOST}/${WHO}"]
    box.revl("teardown")


@pytest.mark.parametrize("key", ["relays", "labels", "profiles", "is_daemon", "threads"])
def test_another_word_is_not_taken_for_a_mistyped_key(box, key):
    error = box.write(f"[component.a]\n{key} = 1\ndwon = 1\nidempotant = 1").revl("plan", code=2)
    assert f"{key}: unknown key; the keys here" in error.stderr
    assert "mean 'down'" in error.stderr and "mean 'idempotent'" in error.stderr


def many(line, count=20_000):
    return "".join(line.format(n) + "\n" for n in range(count))


BIG = f"B='{'x' * 120_000}'\n"
FIRST = "[component.first]\nup = 'note ran'\n"
TOO_LARGE = {
    "env": (f"[env]\n{BIG}" + many("V{}='${{B}}.'"), ""),
    "env file": ("env_file = 'vars'\n", BIG + many("V{}=${{B}}.")),
    "components": (f"[env]\n{BIG}" + many("[component.c{}]\nup='x'\nenv.V='${{B}}.'", 3000), ""),
    "folders": (f"[env]\n{BIG}" + many("[component.c{}]\nup='x'\ncwd='${{B}}.'", 3000), ""),
    "copies": (many("[component.c{}]\nup='x'\nenv_file='vars'", 3000), "A=${HOME}\n" + BIG),
    "bytes": (f"[env]\nA='{'語' * 25_000}'\nB='${{A}}${{A}}'\n", ""),
    "literal": ("env_file = 'vars'\n", f"A={'語' * 50_000}"),
    "command": (f"[component.a]\nneeds = 'first'\nup = 'echo {'語' * 50_000}'\n", ""),
    "exec": (
        f"[env]\n{BIG}[component.a]\nneeds = 'first'\nup = 'true'\n"
        + many("env.V{}='${{B}}'", min(os.sysconf("SC_ARG_MAX") // 120_000 + 1, 60)),
        "",
    ),
}


@pytest.mark.parametrize("kind", TOO_LARGE)
def test_what_is_too_large_is_refused_in_little_memory_before_anything_runs(box, kind):
    def limit_memory():
        resource.setrlimit(resource.RLIMIT_DATA, (300 * 2**20,) * 2)

    manifest, variables = TOO_LARGE[kind]
    box.write(manifest + FIRST).write(variables, "vars")
    error = box.revl("boot", code=2, preexec_fn=limit_memory).stderr
    assert "limit" in error and len(error) < 1000 and box.events() == []
