"""A converted file gives its processes what the original tool gave them."""

import json
import sys
from contextlib import suppress

import psutil
import pytest
from sandbox import free_port, until

# Saves what it was given as SANDBOX/seen/NAME, where NAME is in the variable that it is told.
REPORT = """\
import json, os, signal, sys
seen = {"env": dict(os.environ), "cwd": os.getcwd(), "argv": sys.argv[2:], "umask": os.umask(0)}
path = os.path.join(os.environ["SANDBOX"], "seen", os.environ[sys.argv[1]])
with open(path + "~", "w") as file:
    json.dump(seen, file)
os.rename(path + "~", path + ".json")
signal.pause()
"""
# What a shell adds, what revl adds, and foreman's name for a process.
NOT_COMPARED = ("_", "PWD", "OLDPWD", "SHLVL", "PYTHONUNBUFFERED", "PS", "WEB_PORT")


@pytest.fixture
def box(box):
    (box.base / "seen").mkdir()
    (box.base / "report.py").write_text(REPORT)
    box.script("report", f'exec {sys.executable} -S "$SANDBOX/report.py" "$@"')
    box.env.pop("PORT", None)
    return box


def reports(box, count):
    until(lambda: len(list(box.base.glob("seen/*.json"))) == count, "every process")
    found = {}
    for path in box.base.glob("seen/*.json"):
        found[path.stem] = seen = json.loads(path.read_text())
        path.unlink()
        for name in list(seen["env"]):
            if name in NOT_COMPARED or name.startswith("REVL_"):
                del seen["env"][name]
    return found


def under_peer(box, count, *command):
    peer = box.start(*command, program=[sys.executable, "-m"])
    found = reports(box, count)
    # On TERM, honcho may miss a process that it has only just started, and then wait for ever.
    parent = psutil.Process(peer.pid)
    parent.suspend()
    for process in [*parent.children(recursive=True), parent]:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    peer.communicate()
    return found


def under_revl(box, count):
    box.revl("init")
    box.revl("boot")
    found = reports(box, count)
    box.revl("teardown")
    return found


@pytest.mark.parametrize("port_is_in", [".env", "nothing"])
def test_a_procfile_runs_as_under_honcho(box, port_is_in):
    (box.folder / "client").mkdir()
    port = f"PORT={free_port()}\n" if port_is_in == ".env" else ""
    box.write(f"{port}GREETING='two words'\nLITERAL='${{HOME}}'\n", ".env")
    procfile = """\
api: report HONCHO_PROCESS_NAME "$GREETING" '${HOME}'
# a comment
fixed: PORT=4000 report HONCHO_PROCESS_NAME
client: cd client && report HONCHO_PROCESS_NAME
"""
    box.write(procfile, "Procfile")
    expected = under_peer(box, 3, "honcho", "start")
    assert len({seen["env"]["PORT"] for seen in expected.values()}) == 3
    assert under_revl(box, 3) == expected


def test_a_supervisord_file_runs_as_under_supervisord(box):
    for folder in ("app", "conf.d"):
        (box.folder / folder).mkdir()
    box.env |= {"FLAGS": "-a -b", "WHO": "the caller"}
    main = """\
[supervisord]
nodaemon=true
environment=SHARED="all, of them",REPLACED=outer

[program:app]
command=report SUPERVISOR_PROCESS_NAME %(ENV_FLAGS)s "to %(ENV_WHO)s" '%(ENV_OWN)s'
    $HOME ${HOME} * 100%% ; a comment
directory=%(here)s/app
environment=OWN="its own",REPLACED=inner,TEXT="${HOME} $%(ENV_WHO)s",LIB="$LIB:x",
    PATH="%(ENV_PATH)s:%(here)s/bin",FROM=%(ENV_SHARED_BY_CALLER)s/x
startsecs=0

[group:all]
programs=app,worker

[include]
files=conf.d/*.ini
"""
    box.env["SHARED_BY_CALLER"] = "/opt"
    included = """\
[program:worker]
command=report SUPERVISOR_PROCESS_NAME
process_name=%(program_name)s_%(process_num)02d
numprocs=2
umask=027
startsecs=0

[program:shard]
command=report SUPERVISOR_PROCESS_NAME 80%(process_num)02d
process_name=shard%(process_num)d
numprocs=2
numprocs_start=5
directory=%(here)s
startsecs=0

[program:manual]
command=report SUPERVISOR_PROCESS_NAME
autostart=false
"""
    box.write(main, "supervisord.conf").write(included, "conf.d/more.ini")
    expected = under_peer(box, 5, "supervisor.supervisord", "-c", "supervisord.conf")
    assert under_revl(box, 5) == expected
    assert "replicas = 2" in (box.folder / "revl.toml").read_text()


def test_a_procfile_line_may_use_source(box):
    box.write("NAME=sourced", "activate").write("a: source ./activate && serve $NAME", "Procfile")
    box.revl("init")
    box.revl("run", "true")
    assert box.events() == ["start sourced", "stop sourced"]


def test_a_process_compose_file_keeps_its_order_shell_and_variables(box):
    (box.folder / "app").mkdir()
    box.write("FROM_FILE=dotenv", ".env")
    project = """\
vars: {WORD: templated}
environment: ["TOP=${FROM_FILE}-${UNSET}-${UNSET:-default}", "TEXT=$${HOME}"]
env_cmds: {MADE: echo made}
processes:
  flaky:
    command: note flaky; exit 1
  odd:
    command: note odd; exit 3
    success_exit_codes: [3]
    depends_on: {flaky: {condition: process_completed}}
  db:
    command: "[[ 1 ]] && note db && echo 'ready (1)' && sleep 1000"
    ready_log_line: ready (1)
    depends_on: {odd: {condition: process_completed_successfully}}
  worker:
    command: x=local; note worker; report PC_REPLICA_NUM {{.WORD}} '${FROM_FILE}' $$x '$NF' $$MADE
    working_dir: app
    replicas: 2
    depends_on: {db: {condition: process_log_ready}, reset: {condition: process_started}}
  reset:
    command: note reset
    disabled: true
"""
    box.write(project, "process-compose.yaml")
    found = under_revl(box, 2)
    assert box.events() == ["flaky", "odd", "db", "worker", "worker"]
    assert found.keys() == {"0", "1"}
    assert found["1"]["argv"] == ["templated", "dotenv", "local", "$NF", "made"]
    assert found["1"]["cwd"] == str(box.folder / "app")
    wanted = {"TOP": "dotenv--default", "TEXT": "${HOME}", "PC_PROC_NAME": "worker"}
    assert wanted.items() <= found["1"]["env"].items()


def test_supervisords_priorities_do_not_wait_for_each_other(box):
    # The first cannot stay up for its `startsecs`, unless the last starts meanwhile.
    box.script(
        "first", "for _ in 1 2 3 4 5 6 7 8; do sleep .1; [ -e last ] && exec sleep 999; done"
    )
    programs = """\
[program:last]
command=sh -c 'touch last; exec sleep 999'
priority=2
[program:first]
command=first
priority=1
autorestart=false
"""
    box.write(programs, "supervisord.conf").revl("init")
    box.revl("run", "true")


def test_a_process_that_fails_its_first_start_is_restarted(box):
    project = """\
processes:
  probed:
    command: note try; [ -e tried ] || { touch tried; exit 1; }; touch ready; sleep 999
    availability: {restart: on_failure}
    readiness_probe: {exec: {command: test -e ready}}
  plain:
    command: mkdir once && exit 1; sleep 999
    availability: {restart: always}
  broken:
    command: note broken; exit 1
    availability: {restart: on_failure, max_restarts: 2}
    readiness_probe: {exec: {command: "false"}}
    disabled: true
"""
    box.write(project, "process-compose.yaml").revl("init")
    assert "restarting in 0.1s" in box.revl("boot").stderr
    assert box.take_events() == ["try", "try"]
    assert "gave up after 3 crashes" in box.revl("boot", "broken", code=1).stderr
    assert box.events() == ["broken"] * 3
    box.revl("teardown")


def test_init_prefers_the_development_procfile_and_says_so(box):
    box.write("web: production", "Procfile").write("web: development", "Procfile.dev")
    assert "Did not convert Procfile;" in box.revl("init").stdout
    assert "development" in (box.folder / "revl.toml").read_text()
    box.revl("init", "--from", "Procfile", code=1)
    (box.folder / "revl.toml").unlink()
    box.revl("init", "--from", "Procfile")
    assert "production" in (box.folder / "revl.toml").read_text()


def test_init_runs_nothing_and_leaves_nothing_after_a_refusal(box):
    project = """\
env_cmds: {A: note ran}
processes:
  a: {command: $(note ran), depends_on: {b: {condition: process_started}}}
  b: {command: note ran, depends_on: {a: {condition: process_started}}}
"""
    box.write(project, "mine.yaml")
    assert "mine.yaml:" in box.revl("init", "--from", "mine.yaml", code=2).stderr
    assert "cannot be read" in box.revl("init", "--from", "missing", code=2).stderr
    assert [path.name for path in box.folder.iterdir()] == ["mine.yaml"]
    assert box.events() == []
