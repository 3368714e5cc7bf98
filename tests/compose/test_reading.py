"""The reader of Compose files, judged by `docker-compose config`."""

import json
import shutil
import subprocess
import sys

import pytest
import yaml
from compose_generator import VARIABLES, generate
from compose_oracle import Refused, as_compose_reads, differences
from sandbox import require

from revl.manifest.compose.project import read_project
from revl.manifest.syntax import yaml_file
from revl.manifest.syntax.errors import ManifestError
from revl.manifest.syntax.sources import are_unedited, find_in, is_compose_file, others_beside


@pytest.fixture
def compose():
    require(shutil.which("docker-compose"), "needs docker-compose, as from conda-forge")


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes a project, and gives the files to read."""
    monkeypatch.chdir(tmp_path)

    def write(files):
        files = {"compose.yaml": files} if isinstance(files, str) else files
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_bytes(text.encode())
        return [str(tmp_path / one) for one in ("compose.yaml", "override.yaml") if one in files]

    return write


def service(*lines):
    return "services:\n  a:\n    image: x\n" + "".join(f"    {line}\n" for line in lines)


def environment(values):
    return service("environment:", *(f"  V{n}: {value}" for n, value in enumerate(values)))


TEMPLATES = [
    "${UNSET:-${EMPTY:-${SET}}}/${SET:+yes}${EMPTY+set}${EMPTY:+no}${EMPTY-no}",
    "$$SET $$$SET $ $1 $é ${SET:?fine} ${EMPTY?fine} a$",
    '${UNSET:-{"a": {"b": 1}}} ${SET}',
    "${UNSET:-{}} and $SET",
    "${SET:-{{x}}} }",
    "${UNSET:-a-b?c+d} ${UNSET-a:-b} ${SET+a:?b}\n${UNSET:-$$}",
    "${COMPOSE_PROJECT_NAME}",
]
COMMANDS = [
    "sh -c 'a && b' \"\" c\\ d",
    "a\n  b\tc",
    "a b; c",
    "a 2>&1",
    "a 1x>y",
    "a $$(b c) `d e` f",
    'a "b\\nc\\td" e\\nf \\\n g',
    "a #b c",
    "a \"it's\"'\"' x''y",
    "",
]
WRITTEN = {
    "interpolation": environment(map(json.dumps, TEMPLATES)),
    "project name": "name: shop-${PORT}\n" + environment(["$COMPOSE_PROJECT_NAME"]),
    "scalars": environment(
        [
            *("no", "59:59", "010", "1.0", "true", "tRue", "'010'", "!!str 1.0", "-0x1f", "1_0.5"),
            *("1.", "-0", "1e-7", "100000.0", "0_8", "null", "''", "2024-1-5", "2024-13-01"),
            *("2024-01-05T01:02:03.50Z", "2024-01-05 01:02:03", "2024-01-05T01:02:03+02:00"),
        ]
    ),
    "commands": "services:\n"
    + "".join(f"  s{n}: {{image: x, command: {json.dumps(c)}}}\n" for n, c in enumerate(COMMANDS)),
    "anchors": """
x-one: &one {image: one, environment: &env {A: 1, B: 2}, ports: [80]}
x-two: &two {image: two, hostname: two}
services:
  a: {<<: [*one, *two], environment: {<<: *env, B: 3}}
  b: {<<: *one, ports: !reset [], environment: !override {C: 4}}
""",
    "env files": {
        "compose.yaml": service(
            "environment: {OWN: own, HIDDEN: }",
            "env_file: [a.env, {path: raw.env, format: raw}, {path: no.env, required: false}]",
        ),
        "a.env": "A= # c\nB=b#c\t# d\nexport C: 'x\ny' D=\"\\0101\\0\\c\"\nE=$OWN$A\nHIDDEN=1\n"
        "SET\na.b-c[0]=é\nexport=1\nF='a\\\\'\n",
        "raw.env": '# c\n  R="$SET" # kept \nBOTH\nUNSET\nQ=\'\n',
    },
    "windows": {
        "compose.yaml": "\ufeff"
        + service("env_file: .env", "command: |", "  a $A", "  b").replace("\n", "\r\n"),
        ".env": '\ufeffA=1\r\nB="2"\r\nSET\r\n\r\n# c\r\nC=\r\n',
    },
    "documents": service("ports: [1]") + "---\n" + service("ports: [2]"),
    "resets": {
        "compose.yaml": service("build: .", "depends_on: [b, c]", "command: a", "ports: [1]")
        + "  b: {image: b}\n  c: {image: c, ports: [2]}\n",
        "override.yaml": """
services:
  a: {build: !reset null, depends_on: {b: !reset null}, command: null, ports: }
  b: !reset null
  c: !override {image: d}
""",
    },
    "neighbours": service("container_name: first", "links: [b:other, c]", "volumes_from: [d:ro]")
    + "  b: {image: b, scale: 2}\n  c: {build: ., network_mode: 'service:b'}\n  d: {image: d}\n",
    "contents": service(
        "secrets: [file, {source: variable, target: /etc/v}, outside]",
        "configs: [inline, {source: file, target: /etc/f}]",
    )
    + "secrets: {file: {file: ./s}, variable: {environment: SET}, outside: {external: true}}\n"
    + "configs: {inline: {content: 'port $PORT'}, file: {file: ../c}}\n",
    "includes": {
        "compose.yaml": """
include:
  - {path: [one/a.yaml, one/b.yaml], env_file: chosen.env, project_directory: home}
  - two/c.yaml
services:
  c: {ports: [2]}
  d: {extends: a}
""",
        "chosen.env": "WHO=chosen\nBOTH=chosen\n",
        "home/.env": "WHO=home\n",
        "one/a.yaml": service("volumes: [./v:/v]", "environment: [WHO, BOTH]"),
        "one/b.yaml": service("hostname: $WHO"),
        "two/.env": "WHO=two\n",
        "two/c.yaml": "include: [../three/e.yaml]\nservices: {c: {image: $WHO, ports: [1]}}",
        "three/e.yaml": "services: {e: {image: $WHO, volumes: ['.:/v']}}",
    },
    "one service in two includes": {
        "compose.yaml": "include: [one.yaml, two.yaml]",
        "one.yaml": service("hostname: one", "ports: [1]"),
        "two.yaml": service("hostname: two", "ports: [2]"),
    },
    "a chain of extends": {
        "compose.yaml": service("extends: {file: one/a.yaml, service: b}"),
        "one/a.yaml": "services: {b: {extends: {file: ../two/b.yaml, service: c}, ports: [1]}}",
        "two/b.yaml": "services: {c: {volumes: ['./v:/v'], env_file: e}}",
        "two/e": "A=1",
    },
}


@pytest.mark.parametrize("name", WRITTEN)
def test_a_written_project_reads_as_in_compose(compose, write, name):
    assert differences(write(WRITTEN[name]), VARIABLES) == []


@pytest.mark.parametrize("seed", range(40))
def test_a_generated_project_reads_as_in_compose(compose, write, seed):
    assert differences(write(generate(seed)), VARIABLES) == []


BAD = [
    (service("ports: [1", "b: c"), r"compose.yaml:5: not valid YAML"),
    (service("# ééééééééééé", "hostname: \x01", "", "", "tty: true"), "compose.yaml:5: not valid"),
    (service("image: y"), "compose.yaml:4: 'image' is declared twice"),
    (service("enviroment: {}"), "compose.yaml:4: services.a.enviroment: .*environment"),
    ("db:\n  image: x", "compose.yaml:1: db: Compose has no such key"),
    ("services: [a]", "compose.yaml:1: services: expected `key: value`"),
    (service("hostname: ${A B}"), r"compose.yaml:4: a \$\{ starts no"),
    (service("hostname: ${A:-b"), r"compose.yaml:4: a \$\{ starts no"),
    (service("ports:", "- 80", "- 70000"), "compose.yaml:6: services.a.ports: '70000' is not"),
    (service("ports: ['1-2:3-5']"), "compose.yaml:4: .*differ in length"),
    (service("ports: ['localhost:1:2']"), "compose.yaml:4: .*not an IP address"),
    (service("volumes:", "- ':/a'"), "compose.yaml:5: services.a.volumes"),
    (service("command: a 'b"), "compose.yaml:4: services.a.command: a closing ' is missing"),
    (service("environment:", "- A: b"), "compose.yaml:5: .*expected text"),
    (service("extends: a"), "compose.yaml:4: .*is circular"),
    (service("extends: b"), "compose.yaml:4: .*has no service 'b'"),
    (service("extends: {file: b.yaml, service: b}"), "compose.yaml:4: there is no file b.yaml"),
    ("include:\n- compose.yaml", "compose.yaml:2: include: is circular"),
    ({"compose.yaml": "include: [b.yaml]", "b.yaml": service("scale: x")}, "b.yaml:4: "),
    ({"compose.yaml": service(), ".env": "A='1\n2'\n\nB C=3"}, ".env:4: not a NAME=value"),
    ({"compose.yaml": service(), ".env": '# c\nA="1'}, ".env:2: A: a quote is left open"),
]


@pytest.mark.parametrize("loader", [yaml_file._LOADER, yaml.SafeLoader], ids=["usual", "python"])
@pytest.mark.parametrize(("files", "message"), BAD)
def test_an_error_has_its_file_and_line(write, monkeypatch, loader, files, message):
    monkeypatch.setattr(yaml_file, "_LOADER", loader)
    with pytest.raises(ManifestError, match=f"^{message}"):
        read_project(write(files), {})


@pytest.mark.parametrize("files", [files for files, _ in BAD])
def test_compose_refuses_the_same_files(compose, write, files):
    with pytest.raises(Refused):
        as_compose_reads(write(files), {})


def chain(count, link):
    return "".join(link.format(this=n, next=n + 1) for n in range(count))


def includes(count, times):
    files = {f"{n}.yaml": f"include: {[f'{n + 1}.yaml'] * times}" for n in range(count)}
    return files | {"compose.yaml": "include: [0.yaml]", f"{count}.yaml": service()}


TOO_MUCH = {
    "size": ("#" * 600_000, "is larger than the limit"),
    "nesting": ("[" * 100_000, "is nested deeper"),
    "aliases": ("x-0: &a0 [x]\n" + chain(30, "x-{next}: &a{next} [*a{this}, *a{this}]\n"), "grows"),
    "defaults": (service("hostname: " + "${A:-" * 2000 + "}" * 2000), "is nested deeper"),
    "variables": ({"compose.yaml": service(), ".env": "A=x\n" + "A=$A$A\n" * 60}, "grows past"),
    "extends": ("services:\n" + chain(2000, "  s{this}: {{extends: s{next}}}\n"), "nested deeper"),
    "deep includes": (includes(40, 1), "is nested deeper"),
    "wide includes": (includes(30, 2), "grows past"),
    "ports": (service(f"ports: {['1-65535'] * 10}"), "grows past"),
}


@pytest.mark.parametrize("name", TOO_MUCH)
def test_the_limits_hold(write, name):
    files, message = TOO_MUCH[name]
    with pytest.raises(ManifestError, match=message):
        read_project(write(files), {})


def test_what_one_service_lacks_leaves_the_others_alone(write):
    text = """services:
  fine: {image: x}
  required: {image: x, labels: {a: '${KEY:?ask for one}'}}
  port: {image: x, ports: ['$PORT:$PORT']}
  missing: {image: x, env_file: none.env}
  broken: {image: x, env_file: bad.env}
  lonely: {image: x, depends_on: [nobody]}
"""
    services = read_project(write({"compose.yaml": text, "bad.env": "\nA B"}), {}).services
    assert {name: one.problems for name, one in services.items() if one.problems} == {
        "required": ("compose.yaml:3: the variable KEY needs a value: ask for one",),
        "port": (
            "compose.yaml:4: services.port.ports: '' is not a port or a range of ports"
            " (not set: PORT)",
        ),
        "broken": ("bad.env:2: not a NAME=value line",),
        "lonely": ("compose.yaml:7: it depends on 'nobody', which is not a service",),
    }
    assert [path.rpartition("/")[2] for path in services["missing"].missing_env_files] == [
        "none.env"
    ]
    assert (services["port"].file, services["port"].line) == ("compose.yaml", 4)


def test_unset_variables_are_traced_to_the_values_that_remain(write):
    files = {
        "compose.yaml": service(
            "command: run $FLAG",
            "env_file: a.env",
            "environment: {A: '$ONE${TWO:-}', B: $DERIVED, PASSED: , GONE: $OLD}",
        ),
        "override.yaml": "services: {a: {image: 'x:$TAG', environment: [GONE=1]}}",
        ".env": "DERIVED=x${ROOT}\nCOMPOSE_PROFILES=debug, tools\nBOTH=file",
        "a.env": "C=${NONE:-$INNER}",
    }
    project = read_project(write(files), {"BOTH": "caller"})
    assert project.services["a"].unset == {
        "image": ("TAG",),
        "command": ("FLAG",),
        "A": ("ONE",),
        "B": ("ROOT",),
        "C": ("INNER",),
        "PASSED": ("PASSED",),
    }
    assert project.dotenv["BOTH"] == "file"
    assert project.profiles == ("debug", "tools")


@pytest.mark.parametrize("name", [".env", "part/.env", "part/a.yaml", "part/base.yaml", "part/e"])
def test_the_sources_notice_an_edit_or_a_new_file(write, name):
    files = {
        "compose.yaml": "include: [part/a.yaml]",
        "part/a.yaml": service("extends: {file: base.yaml, service: a}", "env_file: e"),
        "part/base.yaml": service(),
    }
    sources = read_project(write(files), {}).sources
    assert are_unedited(sources)
    write({name: "# new"})
    assert not are_unedited(sources)


def test_files_are_found_in_the_order_that_compose_prefers(write, tmp_path):
    write({"docker-compose.override.yml": ""})
    assert find_in(str(tmp_path)) == []
    others = ["compose.ci.yml", "docker-compose.yaml"]
    write(dict.fromkeys([*others, "compose.yml", "process-compose.yaml", "composer.yml"], ""))
    found = find_in(str(tmp_path))
    assert found == [str(tmp_path / "compose.yml"), str(tmp_path / "docker-compose.override.yml")]
    assert others_beside(found) == [str(tmp_path / name) for name in others]
    assert is_compose_file("docker/dev.yml")
    assert not is_compose_file("compose.toml")


def test_looking_for_a_file_loads_no_parser():
    code = "import sys, revl.manifest.syntax.sources; sys.exit('yaml' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
