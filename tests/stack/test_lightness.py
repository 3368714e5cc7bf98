"""What keeps revl quick, as far as that can be told without a clock."""

import resource
import sys

import platformdirs
import pytest

from revl.state.locations.user_folders import user_folder

# Runs the command, and has each process report its modules when it first forks, spawns or exits.
SPY = """
import os, sys
def report(who):
    if not os.path.exists(path := os.path.join(os.environ["SANDBOX"], who)):
        with open(path, "w") as file:
            file.write(" ".join(sys.modules))
def listen(event, _):
    if os.getpid() == client and event == "os.fork":
        report("fork")
    elif os.getpid() != client and event in ("os.posix_spawn", "subprocess.Popen"):
        report("supervisor")
client, leave = os.getpid(), os._exit
sys.addaudithook(listen)
os._exit = lambda code: (os.getpid() == client and report("client"), leave(code))
import revl.__main__
"""
SLOW = {
    *("typer", "regex", "rich", "networkx", "psutil", "platformdirs", "textual"),
    *("difflib", "tempfile", "revl.agents", "revl.verify"),
}
# A supervisor gets most of these with its event loop.
NOT_IN_A_CLIENT = {"ssl", "inspect", "dataclasses", "shutil", "typing_extensions", "random"}
LOOP = {"asyncio", "anyio"}
PARSER = {"tomli", "revl.manifest.loader"}


def modules(box, *arguments, code=0):
    box.revl(*arguments, program=[sys.executable, "-c", SPY], code=code)
    files = [box.base / who for who in ("client", "supervisor", "fork")]
    loaded = [set(file.read_text().split()) if file.exists() else None for file in files]
    for file in files:
        file.unlink(missing_ok=True)
    return loaded


def test_what_each_command_loads(box):
    box.write("""
        [component.a]
        run = 'echo on 127.0.0.1; exec sleep 1000'
        ready = { log = 'on 127.0.0.1' }
        [component.b]
        needs = 'a'
    """)
    heavy = SLOW | LOOP | NOT_IN_A_CLIENT
    client, supervisor, at_fork = modules(box, "boot", "-qj2", "--timeout=1m", "-f", ".")
    assert client & (heavy | {"sqlite3"}) == set() and client >= PARSER
    assert supervisor & (SLOW | PARSER) == set()
    assert at_fork & PARSER == set(), "the supervisor loads while the manifest is read"
    assert modules(box, "boot")[2] is None, "a live stack needs no second supervisor"
    for line, unneeded in {
        "--version": {"sqlite3", "socket", "hashlib"},
        "--help": {"sqlite3", "socket"},
        "status --json": {"socket", "subprocess"},
        "env": {"socket", "subprocess"},
        "logs --tail 1": {"sqlite3", "socket", "ctypes"},
        "logs --grep (?i)error|warn": {"sqlite3", "socket", "ctypes"},
        "restart a": set(),
        "teardown": set(),
        "teardown -q": {"socket", "ctypes"},  # with nothing up
    }.items():
        assert modules(box, *line.split())[0] & (heavy | PARSER | unneeded) == set(), line
    assert modules(box, "run", "--only", "a", "--", "true")[0] & heavy == set()
    assert modules(box, "plan", "--json")[0] & (heavy | {"sqlite3", "socket"}) == set()
    for line in ("plan", "plan --commands", "timeline --json"):  # these show a critical path
        loaded = modules(box, *line.split())[0]
        assert loaded & (SLOW | LOOP | {"sqlite3"}) <= {"networkx", "tempfile"}, line


@pytest.mark.parametrize("home", ["/home/a", "/home/a/", "/", "//a", "relative", "", None])
def test_the_users_folders_are_those_of_platformdirs(home, monkeypatch):
    for base in ("/a", "/a/", "/a b", " /a", "/a ", "/a/../b", "relative", "~/a", " ", "", None):
        for name, value in {"HOME": home, "XDG_STATE_HOME": base, "XDG_CACHE_HOME": base}.items():
            monkeypatch.setenv(name, value or "")
            if value is None:
                monkeypatch.delenv(name)
        assert user_folder("state") == platformdirs.user_state_dir("revl"), base
        assert user_folder("cache") == platformdirs.user_cache_dir("revl"), base


def test_plan_and_the_api_need_nothing_that_is_unix_only(box):
    hide = (
        "import sys; sys.modules.update(dict.fromkeys(['fcntl', 'resource', 'pwd', 'termios'])); "
    )
    box.write("[component.a]\nup = 'x'")
    box.revl("plan", program=[sys.executable, "-c", hide + "import revl.__main__"])
    api = "import revl; assert 'anyio' not in sys.modules; print(revl.plan([]).depth)"
    assert box.revl(program=[sys.executable, "-c", hide + api]).stdout == "0\n"


@pytest.mark.parametrize("hard_limit", [256, 4096])
def test_a_graph_wider_than_the_limit_on_open_files(box, hard_limit):
    task = "[component.t{}]\nup = 'test $(ulimit -n) = 256 && exec sleep 0.4'\n"
    box.write("".join(map(task.format, range(400))))
    box.revl(
        "boot", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, hard_limit))
    )
    assert box.status().state == "up"


def test_a_chain_deeper_than_the_interpreters_stack(box):
    box.write(
        "[component.t0]\n" + "".join(f"[component.t{n + 1}]\nneeds = 't{n}'\n" for n in range(3000))
    )
    assert "depth 3001" in box.revl("plan").stdout
    box.revl("boot", "t3000")
    assert len(box.json("teardown", "t0")["undone"]) == 3001


def test_a_plain_list_of_words_behaves_as_it_would_in_a_shell(box):
    box.write('note "no first line, $1"', "script")
    (box.folder / "script").chmod(0o755)
    box.write("""
        [component.a]
        up = "./script one"
        [component.b]
        up = "printenv PWD"
        cwd = "/usr"
        [component.c]
        up = "echo -e x"
        [component.d]
        up = ["sh", "-c", "echo -e x"]
    """).revl("boot")
    logs = dict(line.split(" | ") for line in box.revl("logs").stdout.splitlines())
    assert (box.events(), logs["b"], logs["c"]) == (["no first line, one"], "/usr", logs["d"])


def test_a_variable_with_an_odd_name_fares_alike_with_and_without_shell_syntax(box):
    """Whether a shell passes it on depends on the shell, so that is asked first."""
    by_shell = box.revl("-c", "printenv a.b || echo dropped", program=["/bin/sh"], env={"a.b": "1"})
    box.script(
        "show", 'tr "\\0" "\\n" < /proc/$$/environ | sed -n "s/^a.b=//p" | grep . || echo dropped'
    )
    box.write("""
        env = { 'a.b' = 1 }
        [component.words]
        up = ["show"]
        [component.plain]
        up = "show"
        [component.syntax]
        up = "show ; true"
    """).revl("boot")
    logs = {name: box.revl("logs", name).stdout for name in ("words", "plain", "syntax")}
    assert logs == {"words": "1\n", "plain": by_shell.stdout, "syntax": by_shell.stdout}


def test_a_python_whose_posix_spawn_cannot_start_a_session(box):
    program = """import os
def spawn(*arguments, spawn=os.posix_spawn, **options):
    if options.get("setsid"):
        raise NotImplementedError
    return spawn(*arguments, **options)
os.posix_spawn = spawn
"""
    box.write("[component.a]\nrun = 'serve a'\nready = { log = 'serving' }")
    box.revl("run", "true", program=[sys.executable, "-c", program + "import revl.__main__"])
    assert box.events() == ["start a", "stop a"]
