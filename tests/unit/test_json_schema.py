"""An editor that uses `revl schema` accepts and refuses the same manifests as revl."""

import json
import subprocess
import tomllib
from itertools import combinations

import jsonschema
from sandbox import REVL

from revl.manifest.loader import load_manifest
from revl.manifest.syntax.errors import ManifestError

KEYS = [
    *("up = 'x'", "down = 'x'", "idempotent = true", "volatile = false", "outputs = 'O'"),
    *("timeout = 1", "down_timeout = 1", "reads = 'r'", "name = 'n'", "nope = 1"),
    "retries = 1",
]
COMPONENT_KEYS = [
    *KEYS,
    *("run = 'x'", "step = [{ up = 'x' }]", "ready = { tcp = 1 }", "health = { tcp = 1 }"),
    *("restart = 'always'", "stop = 'x'", "stop_signal = 'INT'", "stop_timeout = 0"),
    *("user = 'u'", "cwd = '.'", "env = {}", "env_file = []", "ports = 'P'"),
    "tty = true",
    *("replicas = 1", "pid_file = 'p'", "log_file = 'l'", "max_restarts = 1", "autostart = false"),
]
PROBE_KEYS = [
    *("tcp = 1", "unix = 's'", "http = 'http://h'", "command = 'x'", "log = 'x'", "file = 'f'"),
    *("notify = true", "notify = false", "timeout = 1", "every = 1", "failures = 1"),
    *("uptime = 0.5", "status = 401"),
]
DURATIONS = [0, 0.0, -1, 0.5, 1e9, 2e9, True, "0", "0s", "0m 0.0s", "1m30s", " 2 h", ".5s", ".5"]
DURATIONS += ["1.2.3", "1.", ".", "soon", "", "5x", []]
NAMES = ["", " ", "a", "é", "a.b", "a b", "a=b", "a\n", "\x1b", "1", "80:80", "REVL_STACK", "\0"]
PATTERNS = [
    *("*.{js,ts}", "{a,{b,c}/**}", "{**/a,b}", "{{a}}", "[id]/(a)", "[[...a]]", "[{]", "a,b", "!a"),
    *("{a", "a}", "[a", "@(a)", "(a|b)", "{1..3}", "[[:alpha:]]", "[^a]", "a\\b", "*.{a}", "**.a"),
    *("{a, b}", "~/a", "${A}", ["a", "!b", "c"], ["a", "!**/b"], ["!b", "a"], ["a", "!"]),
    *(["a", "!(b)"], ["a", "!~"], ["a", "!*/.."]),
]
VALUES = {
    "timeout = {}": DURATIONS,
    "stop_timeout = {}": DURATIONS,
    "stop_signal = {}": ["TERM", "sigint", "SigHup", "NOPE", "", "SIG", "15", 15, 0, 999, True],
    "restart = {}": ["never", "x", True],
    "stop = {}": ["", " ", "x", "x\0", [], [""], ["x", ""], ["x", 1], [" "], 1],
    "cwd = {}": ["", " ", ".", 1],
    "ports = {}": [*NAMES, ["A", "A"], ["A", "B"], [], [80], 80],
    "ports = {{ P = {} }}": [0, 3000, 65536, -1, "3000", True],
    "ports = {{ {} = 1 }}": NAMES,
    "replicas = {}": [0, 1, 1000, 1001, 1.5, True],
    "retries = {}": [-1, 0, 1, "1"],
    "watch = {}": [False, "src", ["a", "b"], [], "", 1, *PATTERNS],
    "inputs = {}": PATTERNS,
    "ready = {{ uptime = {} }}": DURATIONS,
    "ready = {{ http = 'http://h', status = {} }}": [200, [200, 401], [], 99, 600, "200", [True]],
    "provides = {}": [*NAMES, ["k", "k"], 1],
    "env = {{ {} = 1 }}": NAMES,
    "env = {{ A = {} }}": ["", "\0", 1.5, True, [], "${U:-d}"],
    "env_file = [{{ path = {}, optional = true }}]": ["", " ", "absent", 1],
    "[component.{}]": NAMES,
    "writes = {}": [
        *("", " ", "/", "./", "*", "a/*", "a/*/", "*/a", "a*", "a/**", "a?", "a[0]", ".."),
        *("a/../b", "a..b", "...", ".git", "$A", "${A}", "a$", "/a/b/"),
    ],
    "ready = {{ tcp = {} }}": [
        *(0, 1, 65535, 65536, True, "0", "80", "65535", "65536", "h:80", "[::1]:80", "h", "h:"),
        *("tcp://h:80", "$P", "${P:-80}", ""),
    ],
    "ready = {{ http = {} }}": [
        *("h", "h:80/x", "ftp://h", "http://", "http:///x", "http://h:x", "http://h:70000", ""),
        *("HTTP://h", "https://u:p@h:1/x?y", "http://[::1]:80", "${U:-http://h}", "http://:80"),
    ],
    "health = {{ tcp = 1, failures = {} }}": [0, 1, 1.5, "1", True],
    "health = {{ tcp = 1, every = {} }}": [0, "0ms", 1],
}


def subsets(keys, most):
    return [", ".join(one) for size in range(most + 1) for one in combinations(keys, size)]


def manifests():
    for keys in subsets(COMPONENT_KEYS, 2):
        yield f"component.c = {{ {keys} }}"
    for keys in subsets(KEYS, 2):
        yield f"component.c.step = [{{ {keys} }}]"
    for keys in subsets(PROBE_KEYS, 2):
        starts = ("ready", "run = 'x'\nready", "run = 'x'\nhealth")
        for start in starts if keys.count("notify") < 2 else ():
            yield f"[component.c]\n{start} = {{ {keys} }}"
    for line, values in VALUES.items():
        for value in values:
            yield f"[component.c]\nup = 'x'\nrun = 'x'\n{line.format(json.dumps(value))}"


def test_the_schema_and_the_parser_agree(tmp_path):
    schema = json.loads(subprocess.check_output([*REVL, "schema"]))
    jsonschema.Draft202012Validator.check_schema(schema)
    validator, path = jsonschema.Draft202012Validator(schema), tmp_path / "revl.toml"
    verdicts = {}
    for text in manifests():
        path.write_text(text)
        try:
            is_parsed = bool(load_manifest(str(path), {}))
        except ManifestError:
            is_parsed = False
        verdicts[text] = is_parsed, validator.is_valid(tomllib.loads(text))
    assert {text: pair for text, pair in verdicts.items() if pair[0] != pair[1]} == {}
    assert 100 < sum(is_parsed for is_parsed, _ in verdicts.values()) < len(verdicts) - 100
