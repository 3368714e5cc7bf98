"""In real git worktrees: ports that hold, REVL_HOST, and each component's page."""

import socket
import subprocess

import pytest
from sandbox import free_port

from revl.client.manifests import load_stack
from revl.host.net import ports
from revl.host.net.port_reservation import PortReservation
from revl.manifest.loader import Worktree, load_manifest
from revl.manifest.syntax.errors import ManifestError
from revl.manifest.variables.environment import Caller, Context, Resolver
from revl.state.locations.location import Location

WEB = """
[component.web]
ports = { PORT = %d }
run = 'python -m http.server --bind 127.0.0.1 "$PORT"'
ready = { http = "http://${REVL_HOST}:${PORT}/revl.toml" }
"""
TASK = "[component.web]\nup = 'true'\nports = { PORT = %d }\n"


def git(folder, *words):
    options = ("user.name=n", "user.email=n@example.com", "protocol.file.allow=always")
    settings = [word for option in options for word in ("-c", option)]
    subprocess.run(["git", *settings, *words], cwd=folder, check=True, capture_output=True)


def commit(folder):
    for words in (["init"], ["add", "-A"], ["commit", "-mx"]):
        git(folder, *words)


def linked(box, path, repository=None):
    git(repository or box.folder, "worktree", "add", "--detach", box.base / path)
    return box.base / path


def settings_in(folder, may_claim=True):
    location = Location(str(folder / "revl.toml"), "", str(folder / "state"))
    return load_stack(location, {}, may_claim).settings


@pytest.fixture
def port():
    return free_port()


def test_urls_hold_whichever_checkout_boots_first(box, port):
    commit(box.write(WEB % port).folder)
    second = linked(box, "Fix_Login")
    said = box.revl("boot", cwd=second).stderr
    variables = box.json("env", cwd=second)
    url = f"http://fix-login.localhost:{variables['PORT']}/"
    assert variables["REVL_HOST"] == "fix-login.localhost" and f"  web  {url}\n" in said
    assert box.json("boot")["urls"] == {"web": f"http://localhost:{port}/"}
    assert url in box.revl("status", cwd=second).stdout
    assert url in box.revl("status", "--all").stdout
    for words in (("exec", "web"), ("run",)):
        shown = box.revl(*words, "--", "printenv", "REVL_HOST", cwd=second).stdout
        assert shown == "fix-login.localhost\n"
    box.revl("teardown", "--all")
    assert box.json("boot")["urls"] == {"web": f"http://localhost:{port}/"}
    assert box.json("boot", cwd=second)["urls"] == {"web": url}
    box.revl("teardown", "--all")


def test_a_worktree_comes_back_to_its_first_port(box, port):
    commit(box.write(TASK % port).folder)
    second = linked(box, "second")

    def port_of_a_run():
        done = box.revl("run", "--", "printenv", "PORT", cwd=second)
        return int(done.stdout), done.stderr

    first, _ = port_of_a_run()
    with socket.create_server(("127.0.0.1", first)):
        stand_in, said = port_of_a_run()
    assert f"port {first} is not free, so PORT is {stand_in}" in said
    (second / "revl.local.toml").write_text(TASK % port)
    assert port_of_a_run()[0] == port
    (second / "revl.local.toml").unlink()
    assert port_of_a_run()[0] == first != port


def test_the_ports_of_a_stack_that_is_down_are_given_out_last(box, monkeypatch):
    box.write(TASK % 0)
    usual = int(box.revl("run", "--", "printenv", "PORT").stdout)
    spoken_for = PortReservation(str(box.state / "other")).usual_of_all
    assert spoken_for() == {usual}
    monkeypatch.setattr(ports, "_CANDIDATES", [usual, *range(1, 20)])
    monkeypatch.setattr(ports, "_is_free", lambda *_, **__: True)
    monkeypatch.setattr(ports.Ports, "_claim", lambda *_: True)
    given = ports.Ports().allocate([f"P{n}" for n in range(20)], {}, False, spoken_for=spoken_for)
    assert given["P19"] == usual


def test_only_a_worktrees_own_local_file_gets_it_a_preferred_port(box):
    (box.folder / "api").mkdir()
    box.write(
        "[component.web]\nrun = 'x'\nreplicas = 2\nports = { A = 3000, B = 4000 }", "api/revl.toml"
    )
    commit(box.folder)
    inner = linked(box, "project/.worktrees/inner") / "api"
    local = "[component.web]\nports = { A = 5000 }\n[component.own]\nup = 'x'\nports = { C = 6000 }"
    box.write(local, "api/revl.local.toml")
    assert settings_in(box.folder / "api").preferred_ports.keys() == {
        "A_1",
        "A_2",
        "B_1",
        "B_2",
        "C",
    }
    (inner / "revl.local.toml").symlink_to(box.folder / "api/revl.local.toml")
    assert settings_in(inner).preferred_ports == {}
    (inner / "revl.local.toml").unlink()
    (inner / "revl.local.toml").write_text(local)
    assert settings_in(inner).preferred_ports == {"A_1": 5000, "A_2": 5001, "C": 6000}
    assert settings_in(inner).spared_ports == [4000, 4001]


def test_a_live_worktree_gives_back_the_port_that_its_local_file_asked_for(box, port):
    commit(box.write(TASK % port).folder)
    second = linked(box, "second")
    own = box.json("boot", cwd=second)["ports"]
    (second / "revl.local.toml").write_text(f"component.web.ports.PORT = {port}")
    for _ in range(2):
        assert box.json("boot", cwd=second)["ports"] == {"PORT": port}
    (second / "revl.local.toml").unlink()
    assert box.json("boot", cwd=second)["ports"] == own
    box.revl("teardown", cwd=second)


def test_a_compose_server_follows_the_same_rule(box):
    commit(box.write("services: {db: {image: redis, ports: ['7000:6379']}}", "compose.yaml").folder)
    second = linked(box, "second")
    assert settings_in(box.folder).required_ports == ["REVL_DB_PORT"]
    assert (settings_in(second).preferred_ports, settings_in(second).required_ports) == ({}, [])
    (second / "revl.local.toml").write_text("[component.db]\nports = { DB_PORT = 7000 }")
    assert settings_in(second).preferred_ports == {"REVL_DB_PORT": 7000}


def test_labels_are_valid_unique_and_stable(box):
    commit(box.write(TASK % 0).folder)
    names = ("b/my-app", "a/My App", "c/my_app", "Größe.é", "日本", "x" * 70, "d/" + "x" * 70)
    folders = [linked(box, name) for name in names]
    assert settings_in(folders[1], may_claim=False).host == "my-app.localhost"
    hosts = [settings_in(folder).host for folder in folders]
    labels = [host.removesuffix(".localhost") for host in hosts]
    assert [labels[0], *labels[3:6]] == ["my-app", "grosse-e", "worktree", "x" * 63]
    assert len(set(labels)) == len(names) and max(map(len, labels)) == 63
    git(box.folder, "worktree", "remove", folders[0])
    assert [settings_in(folder).host for folder in folders[1:]] == hosts[1:]
    git(box.folder, "worktree", "move", folders[1], box.base / "moved")
    assert settings_in(box.base / "moved").host == "moved.localhost"


def test_a_submodule_goes_by_its_checkout_and_a_bare_repository_has_only_worktrees(box):
    commit(box.write(TASK % 3000).folder)
    (outer := box.base / "modules/outer").mkdir(parents=True)
    git(outer, "init")
    git(outer, "submodule", "add", box.folder, "sub")
    commit(outer)
    git(second := linked(box, "second", outer), "submodule", "update", "--init")
    git(box.base, "clone", "--bare", box.folder, "bare.git")
    folders = (outer / "sub", second / "sub", linked(box, "main", box.base / "bare.git"))
    assert [(one.host, one.preferred_ports) for one in map(settings_in, folders)] == [
        ("localhost", {"PORT": 3000}),
        ("second.localhost", {}),
        ("main.localhost", {}),
    ]


def test_a_result_holds_the_host_only_if_its_step_names_it(box):
    step = (
        "[component.{0}]\nup = '{1} > {0}'\ninputs = 'revl.toml'\ncreates = '{0}'\ncache = true\n"
    )
    box.write(step.format("shared", "env | cut -d= -f1") + step.format("own", "echo $REVL_HOST"))
    commit(box.folder)
    box.revl("run", "true")
    assert box.json("boot", cwd=(second := linked(box, "second")))["reused"] == {
        "shared": "restored"
    }
    assert (second / "own").read_text() == "second.localhost\n"
    assert "REVL_HOST" not in (second / "shared").read_text()


def test_open_finds_the_page_and_an_edit_of_url_restarts_nothing(box):
    box.script("browser", 'note "$1"')
    box.env["BROWSER"] = "browser"
    web = "[component.web]\nrun = 'serve web'\nreplicas = 2\nports = ['PORT']\nurl = false\n"
    box.write(web + "[component.docs]\nup = 'echo AT=a >> $REVL_OUTPUT'\noutputs = 'AT'\n")
    assert "the stack is down" in box.revl("open", code=1).stderr
    given = box.json("boot")["ports"]
    assert "nothing that is up has a page" in box.revl("open", code=1).stderr
    box.edit("false", "'http://${REVL_HOST}:${PORT}/x'")
    assert box.json("boot")["started"] == []
    assert "docs has no page" in box.revl("open", "docs", code=1).stderr
    urls = [f"http://localhost:{given[name]}/x" for name in ("PORT_1", "PORT_2")]
    assert box.revl("open").stdout == f"{urls[0]}\n"
    box.revl("open", "web.2")
    assert box.events() == ["start web", "start web", *urls]
    box.edit("outputs", "url = 'http://localhost/${AT}'\noutputs")
    assert box.json("boot")["started"] == []
    assert "  docs  http://localhost/a" in box.revl("open", code=2).stderr
    done = box.revl(
        "open", "docs", env={"BROWSER": "", "DISPLAY": "", "WAYLAND_DISPLAY": "", "TERM": ""}
    )
    assert done.stdout == "http://localhost/a\n" and "no browser" in done.stderr
    assert box.json("status")["components"]["web.2"]["url"] == urls[1]
    box.edit("//localhost/", "//me:secret@localhost/")
    for said in (box.revl("boot").stderr, box.revl("status").stdout):
        assert "http://me:***@localhost/a" in said
    box.edit("http://me:secret@localhost/", "")
    assert "docs has no page, as its `url` (${AT})" in box.revl("boot").stderr
    box.revl("stop", "web")
    assert "web.1 is stopped" in box.revl("open", "web").stderr
    box.revl("teardown")


@pytest.mark.parametrize(
    ("keys", "page"),
    [
        ("ready.http = 'https://u:secret@127.0.0.1:1/up?x'", "https://w.localhost:1/"),
        ("ready.tcp = 1\nhealth.http = 'http://[::1]/up'", "http://w.localhost/"),
        ("ready.http = 'http://api.${REVL_HOST}:1/up'", "http://api.w.localhost:1/"),
        ("ready.http = 'http://elsewhere.invalid/up'", ""),
        ("ready.http = 'http://localhost:1'\nurl = false", ""),
        ("use = 'mailpit'", "http://w.localhost:2/"),
        ("use = 'minio'", "http://w.localhost:2/"),
        ("use = 'rabbitmq'", "http://w.localhost:2/"),
        ("use = 'opensearch'", ""),
    ],
)
def test_the_default_page(box, keys, page):
    box.write(f"[component.a]\nrun = 'x'\n{keys}")
    manifest = load_manifest(str(box.folder / "revl.toml"), {}, worktree=Worktree("/w", "w"))
    numbers = {name: number for number, name in enumerate(manifest.settings.ports, 1)}
    context = Context(manifest.settings, Caller({}, 0, 0))
    assert Resolver("", numbers, dict).page_of(manifest.components["a"], context, {}) == page


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("url = 'localhost:3000'", "is not a URL"),
        ("url = 'http://localhost:${PROT}'", "is not defined"),
        ("url = true", "or false for no page"),
        ("env.REVL_HOST = 'x'", "revl sets REVL_HOST itself"),
    ],
)
def test_a_wrong_page_or_host_is_refused(box, line, cause):
    with pytest.raises(ManifestError, match=cause):
        settings_in(box.write(TASK % 0 + line).folder)
