"""What each format's keys become, and what bad input gets."""

import json
import random
import tomllib
from pathlib import Path

import pytest

from revl.importers.formats import convert, find_sources
from revl.importers.manifest_text import checked_text
from revl.importers.process_compose.go_templates import render
from revl.manifest.loader import load_manifest
from revl.manifest.model import env_file_templates
from revl.manifest.syntax.errors import ManifestError
from revl.manifest.templates import expand

YAML, INI = "process-compose.yaml", "supervisord.conf"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, text):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(text.encode())


def converted(name, text):
    """The components, and the notes, which must all be comments too."""
    write(name, text)
    draft = convert(name, was_found=True)
    manifest = checked_text(draft)
    assert all(f"# {note.place}: " in manifest for note in draft.notes)
    return tomllib.loads(manifest)["component"], "\n".join(map(str, draft.notes))


def test_only_a_line_that_uses_its_port_declares_one():
    write(".env", "E_PORT=1")
    lines = "web: PORT=3000 a $PORT\napi: b -p $PORT $API_PORT\nc: c # $PORT\nd: PORT=$PORT d"
    lines += "\ne: e $PORT\nf: f $PORT\ng: F_PORT=1 g"
    components, _ = converted("Procfile", lines)
    ports = [one.get("ports") for one in components.values()]
    assert ports[:4] == [None, {"API_PORT": 5100}, None, {"D_PORT": 5300}]
    assert ports[4:] == [{"E_PORT_": 5400}, {"F_PORT_": 5500}, None]
    assert "ready" not in components["web"]


@pytest.mark.parametrize(
    ("name", "text", "first"),
    [
        (".env", "PORT=3000", None),
        (".foreman", "port: 3000", "3000"),
        ("bin/dev", 'export PORT="${PORT:-3000}"', "3000"),
    ],
)
def test_ports_count_from_the_projects_own(name, text, first):
    write(name, text)
    components, _ = converted("Procfile.dev", "web: a\njs: b")
    assert [one["env"].get("PORT") for one in components.values()] == [first, "3100"]


def test_a_procfile_elsewhere_runs_from_its_folder():
    assert converted("app/Procfile", "web: a")[0]["web"]["cwd"] == "app"


def test_supervisord_keys():
    text = """\
[inet_http_server]
password=secret
[program:late]
command=late
autorestart=true
startsecs=90
stopsignal=quit
stopwaitsecs=3
directory=app
stdout_logfile=%(here)s/log/out
stderr_logfile=log/err
stdout_logfile_backups=2
[program:early]
command=early %(ENV_NOT_SET_HERE)s
environment=A="%(ENV_NOT_SET_HERE)s"
priority=1
autorestart=false
startsecs=0
[eventlistener:watch]
command=listen
"""
    components, notes = converted(INI, text)
    del components["late"]["env"]
    assert components["late"] == {
        "cwd": "app",
        "run": ["late"],
        "ready": {"uptime": 90, "timeout": 120},
        "restart": "always",
        "stop_signal": "QUIT",
        "stop_timeout": 3,
        "log_file": "../log/out",
    }
    assert list(components) == ["early", "late"]
    assert components["early"]["up"] == "early ${NOT_SET_HERE?}"
    for lost in ("1: [inet_http", "11: stderr_logfile", "12: stdout_logfile_b", "19: [eventl"):
        assert f"{INI}:{lost}" in notes
    assert "set NOT_SET_HERE" in notes and "secret" not in notes


def test_process_compose_keys():
    text = """\
x-shared: &shared {namespace: back, availability: {restart: on_failure, max_restarts: 2}}
processes:
  api:
    <<: *shared
    entrypoint: [api, --port, ${PORT:-80}]
    readiness_probe:
      http_get: {port: ${PORT:-80}, path: /up, status_code: 204, headers: {A: b}}
      period_seconds: 2
    liveness_probe: {exec: {command: alive}}
    shutdown: {signal: 2, timeout_seconds: 4}
    watch: {paths: [{path: src, include: ["*.go"], exclude: [gen]}]}
    depends_on: {fetch: }
    is_interactive: true
  fetch: {<<: *shared, command: fetch}
  db: {command: db start, is_daemon: true, shutdown: {command: db stop}}
  report: {command: report, schedule: {cron: "* * * * *"}, is_tty: true, surprise: 1}
"""
    components, notes = converted(YAML, text)
    probe = {"http": "http://127.0.0.1:${PORT:-80}/up", "status": [204]}
    del components["api"]["env"]
    assert components["api"] == {
        "needs": ["fetch"],
        "run": 'api --port "${PORT:-80}"',
        "restart": "on-failure",
        "max_restarts": 2,
        "ready": probe | {"timeout": 6},
        "health": probe | {"every": 2, "failures": 3},
        "stop_signal": "INT",
        "stop_timeout": 4,
        "watch": ["src/**/*.go"],
        "tty": True,
    }
    assert (components["fetch"]["up"], components["fetch"]["retries"]) == ("fetch", 2)
    assert (components["db"]["up"], components["db"]["down"]) == ("db start", "db stop")
    assert components["report"]["autostart"] is False
    assert components["back"] == {"autostart": False, "needs": ["api", "fetch"]}
    for lost in ("headers", "liveness_probe", "paths.exclude", "schedule", "is_tty", "surprise"):
        assert lost in notes
    assert "is_interactive" not in notes


def test_process_compose_merges_extended_and_override_files():
    write("base/base.yaml", "processes: {a: {command: base, environment: [A=1, B=1]}}")
    write("process-compose.override.yaml", "processes: {a: {environment: [B=2], command: ''}}")
    text = "extends: base/base.yaml\nprocesses: {a: {description: own}, b: {extends: a}}"
    components, _ = converted(YAML, text)
    for one in components.values():
        assert (one["run"], one["cwd"], one["description"]) == ("base", "base", "own")
        assert (one["env"]["A"], one["env"]["B"]) == ("1", "2")


def test_replicas_that_differ_become_components():
    text = "processes: {a: {command: 'a {{.PC_REPLICA_NUM}}', replicas: 2}}"
    components, _ = converted(YAML, text)
    assert [one.get("run") for one in components.values()] == ["a 0", "a 1", None]
    assert components["a"]["needs"] == ["a-0", "a-1"]


def test_a_probe_may_hold_variables():
    text = """\
processes:
  a: {command: a, ready_log_line: "on (${PORT})"}
  b: {command: b, readiness_probe: {http_get: {host: ${NO_HOST}, scheme: ${NO_SCHEME}, port: 80}}}
"""
    components, _ = converted(YAML, text)
    assert components["a"]["ready"]["log"] == r"on \(.*\)"
    assert expand(components["b"]["ready"]["http"], {}.get) == "http://127.0.0.1:80/"


def test_process_compose_substitutes_as_its_envsubst_does():
    expected = {
        "pa$word1": "pa$word1",
        "$SET-${SET}-$$SET-$${SET}-$$${SET}": "$SET-x-$SET-${SET}-$x",
        "${SET:+a}${NO:+b}${NO:?c}${NO=d}${NO:=e}": "xbcde",
        "${NO:-${NONE:+${SET}$$}}": "x$",
        r"a\\b\/c\d": r"a\b/c\d",
        "a${1}": "a",
        "$$$$${SET}": "$$x",
    }
    lines = "".join(f"    - V{n}={text}\n" for n, text in enumerate(expected))
    components, _ = converted(YAML, f"processes:\n  a:\n    command: a\n    environment:\n{lines}")
    env = components["a"]["env"]
    found = [expand(env[f"V{n}"], {"SET": "x"}.get) for n in range(len(expected))]
    assert found == list(expected.values())


def env_file_values(name, text):
    """What the manifest takes from env files, and the notes."""
    write(name, text)
    draft = convert(name)
    write("revl.toml", checked_text(draft))
    settings = load_manifest(str(Path("revl.toml").absolute()), {}).settings
    values = {name: expand(one, {"A": "a"}.get) for name, one in env_file_templates(settings)}
    return values, "\n".join(map(str, draft.notes))


def test_process_composes_env_file_is_read_as_by_godotenv():
    expected = {
        "DB_USER: me": "me",
        "URL=postgres://$DB_USER@h/${DB_USER}": "postgres://me@h/me",
        "LOWER=pa$word1": "pa$word1",
        "UNSET=a${HOME}b": "ab",
        r"ESCAPED=\$DB_USER": "$DB_USER",
        "export SINGLE='$DB_USER\\n' # note": "$DB_USER\\n",
        r'DOUBLE="$DB_USER\n\t\"."': 'me\nt".',
        "COMMENTS=a#b # c # d": "a#b # c",
    }
    write(".env", "\n".join(expected))
    values, _ = env_file_values(YAML, "processes: {a: {command: a}}")
    assert list(values.values()) == list(expected.values())
    write(".env", "A=xxxx\n" + "A=$A$A\n" * 60)
    with pytest.raises(ManifestError, match=r"\.env:\d+: expands to more than"):
        checked_text(convert(YAML))


def test_a_procfiles_env_file_is_read_as_foreman_and_honcho_agree_or_else_listed():
    write(".env", 'A=a\nB="pa${A}"\nskipped by both')
    assert env_file_values("Procfile", "a: a")[0] == {"A": "a", "B": "pa${A}"}
    write(".env", "A=a\nB=two words\nC=secret # note\nexport D=1")
    values, notes = env_file_values("Procfile", "a: a")
    assert values == {"A": "a", "B": "two words", "C": "secret", "D": "1"}
    for listed in ("2: B: honcho read", "3: C: foreman read", "4: D: foreman and honcho read"):
        assert f".env:{listed}" in notes
    assert "A:" not in notes and "secret" not in notes


def test_templates():
    text = '{{if .A}}{{or .B "b"}}{{else}}no{{end}} {{- .B}} {{"{{"}}{{if eq .A "x"}}x{{end}}'
    assert render(text, {"A": "a"}) == "b<no value> {{"
    _, notes = converted(YAML, "processes: {a: {command: 'a {{range .X}}'}}")
    assert "must be rewritten" in notes


def test_docker_composes_file_is_not_taken_for_process_composes():
    write("compose.yaml", "services: {}")
    assert find_sources() == []
    write("compose.yaml", "processes: {}")
    assert find_sources() == ["compose.yaml"]


def test_text_stays_text():
    pieces = [*"'\"\\\n\t$}#é \x1b\x7f", "${", "${A}", "$A", "'''", '"""', "\r\n", "[component.b]"]
    generator = random.Random(1)
    for _ in range(60):
        text = "".join(generator.choices(pieces, k=6))
        process = {"entrypoint": ["a", text], "environment": [f"A={text}"], f"unknown{text}": 1}
        source = json.dumps({"processes": {"a": process}}).replace("$", "$$")
        source = source.replace("\\", "\\\\")
        components, _ = converted(YAML, source)
        assert components.keys() == {"a"} and components["a"]["run"] == ["a", text]
        assert expand(components["a"]["env"]["A"], {}.get) == text


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (YAML, "processes:\n  a:\n    command: |\n      b\n      c\n    what: 1\n"),
        (INI, "[program:a]\ncommand=b\n  c\nwhat=1\n"),
        ("Procfile", "a: b\nrelease: c\n"),
    ],
)
def test_a_file_saved_on_windows_converts_alike(name, text):
    assert converted(name, "\ufeff" + text.replace("\n", "\r\n")) == converted(name, text)


DOUBLING = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
DEEPENING = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(2000))
BAD = [
    (YAML, "processes:\n  a:\n\tcommand: b", "3: not valid YAML"),
    (YAML, "processes:\n  a: {command: 'b}\n", "3: not valid YAML: .* from line 2"),
    (YAML, "processes:\n  a: \x01", "2: not valid YAML"),
    (YAML, DOUBLING, r"\d+: with its aliases expanded"),
    (YAML, DEEPENING, r"\d+: is nested deeper"),
    (YAML, "[" * 100_000, "1: is nested deeper"),
    (YAML, "#" * 600_000, " is larger than the limit"),
    (YAML, "a: &a [*a]", r"1: \*a names no anchor"),
    (YAML, "a: !!python/object/apply:os.getpid []", "1: the YAML tag"),
    (YAML, "processes:\n  a: {command: b}\n  a: {command: c}", "3: 'a' is declared twice"),
    (YAML, "processes:\n  a:\n    command: [b]", "3: command: expected text"),
    (YAML, "processes:\n  a:\n    command: b\n    depends_on: {c: }", "4: .*no process has"),
    (YAML, "processes:\n  a: {extends: a}", "2: .*is circular"),
    (YAML, "processes:\n  a: {replicas: 99999}", "2: replicas"),
    (YAML, "processes:\n  a: {command: b, environment: [REVL_STACK=c]}", "2: .*sets REVL_STACK"),
    (YAML, f"extends: {YAML}", "1: extends: is circular"),
    (YAML, "extends: other.yaml", "1: extends: other.yaml does not exist"),
    (YAML, "services: {a: {image: b}}", "1: services: this is a Docker Compose file"),
    (YAML, "", " names no process"),
    (INI, "[program:a]\na" + " " * 100_000 + "b", "2: has more than 500 blanks"),
    (INI, "command=a", "1: not valid INI"),
    (INI, "[program:a]\ncommand=b\nnonsense", "3: not valid INI"),
    (INI, "[program:a]\n=b\n  c", "2: not valid INI"),
    (INI, "[program:a]\ncommand=date +%F", "2: command: a % must"),
    (INI, "[program:a]\ncommand=b %(what)s", "2: command: supervisord cannot expand"),
    (INI, "[program:a]\ncommand=b 'c", "2: command: no closing quotation"),
    (INI, "[program:a]\nuser=b", "1: command: is missing"),
    (INI, "[program:a]\ncommand=b\nenvironment=A", "3: environment: expected NAME"),
    (INI, "[program:a]\ncommand=b\nnumprocs=2", "1: process_name: needs"),
    (INI, "[group:a]\nprograms=b", r"2: .*there is no \[program:b\]"),
    (INI, "[include]\nfiles=*.ini", r" names no process .* no file matches \*.ini"),
    ("Procfile", "a: b\na: c", "2: an earlier line"),
    ("Procfile", "a: b\n  c: d", "2: expected `name: command`, with no indent"),
]


@pytest.mark.parametrize(("name", "text", "error"), BAD, ids=[error for *_, error in BAD])
def test_bad_input_is_refused_with_its_place_and_cause(name, text, error):
    with pytest.raises(ManifestError, match=f"^{name}:{error}"):
        converted(name, text)
