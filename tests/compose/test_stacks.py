"""A Compose file's servers, through the real command."""

import socket
import subprocess
import sys

import pytest
from sandbox import free_port, is_listening

QUERY = ("sh", "-c", 'psql "$DATABASE_URL" -XAtc "$0"')
PING = ("sh", "-c", 'redis-cli -u "$REDIS_URL" "$@"', "-")


@pytest.fixture
def port():
    return free_port()


@pytest.fixture
def cached(box, port):
    """A stack with Redis on a published port, and a service that is off."""
    return box.write(
        f"""
services:
  cache:
    image: redis
    ports: ["{port}:6379"]
  web:
    build: .
    command: serve web
    environment: {{REDIS_URL: "redis://cache"}}
    depends_on: [cache]
""",
        "compose.yaml",
    )


def worktree_of(box):
    git = ["git", "-c", "user.name=n", "-c", "user.email=n@example.com"]
    for words in (["init"], ["add", "-A"], ["commit", "-mx"], ["worktree", "add", "../second"]):
        subprocess.run([*git, *words], cwd=box.folder, check=True, capture_output=True)
    return box.base / "second"


def test_the_example_boots_and_keeps_its_rows_when_it_gets_a_manifest(open_box, port):
    box = open_box
    box.copy_example("compose")
    text = (box.folder / "compose.yaml").read_text().replace("54320", str(port))
    box.write(text.replace("--maxmemory", f"--port {free_port()} --maxmemory"), "compose.yaml")
    said = box.revl("boot").stderr
    assert "read compose.yaml" in said and said.endswith("  web  it is built from a Dockerfile\n")
    box.revl("exec", "web", "--", *QUERY, "insert into products values ('pan')")
    refused = subprocess.run(
        ["psql", "-w", f"postgres://shop:wrong@127.0.0.1:{port}/shop"], capture_output=True
    )
    assert b"password authentication failed" in refused.stderr
    assert not {"DB_URL", "DB_PORT", "CACHE_URL"} & box.json("env").keys()
    box.revl("snapshot", "save", "two")
    box.revl("exec", "web", "--", *QUERY, "delete from products")
    box.revl("init")
    assert '# run = "npm run dev"' in (box.folder / "revl.toml").read_text()
    assert box.json("boot")["started"] == []
    box.revl("snapshot", "restore", "two")
    assert box.revl("exec", "web", "--", *QUERY, "table products").stdout == "kettle\npan\n"
    box.revl("teardown")
    box.assert_nothing_left()


def test_a_taken_port_fails_the_boot_and_the_advice_cures_that(cached, port):
    with socket.create_server(("127.0.0.1", port)):
        said = cached.revl("boot", code=1).stderr
        assert f"cache is published on port {port}" in said
        cached.assert_nothing_left()
        cached.write(said.partition("revl.local.toml:\n")[2], "revl.local.toml")
        cached.revl("boot")
        assert cached.revl("exec", "web", "--", *PING, "ping").stdout == "PONG\n"


def test_an_edit_reaches_the_live_stack(cached, port):
    cached.revl("boot")
    cached.revl("exec", "web", "--", *PING, "set", "k", "kept")
    other = free_port()
    override = f"services:\n  cache:\n    ports: !override ['{other}:6379']\n"
    cached.write(override + "    command: --maxmemory 1234567\n", "compose.override.yaml")
    assert "cache" in cached.revl("status", code=None).stdout.partition("\n\n")[2]
    cached.revl("boot")
    assert is_listening(other) and not is_listening(port)
    assert cached.revl("exec", "web", "--", *PING, "get", "k").stdout == "kept\n"
    assert "1234567" in cached.revl("connect", "cache", "--", "config", "get", "maxmemory").stdout


def test_a_second_worktree_has_its_own_data(cached, port):
    cached.write(f"REDIS_URL=redis://localhost:{port}\nOTHER=1\n", ".env")
    second = worktree_of(cached)
    cached.revl("boot")
    assert cached.json("env").keys() == {"REVL_CACHE_PORT", "REVL_STACK", "REVL_HOST"}
    # As after a shell has loaded .env.
    loaded = {"REDIS_URL": f"redis://localhost:{port}"}
    cached.revl("run", "--", *PING, "set", "k", "second", cwd=second, env=loaded)
    cached.revl("run", "--private", "--", *PING, "set", "k", "private", env=loaded)
    assert cached.revl("connect", "cache", "--", "dbsize").stdout == "0\n"


def test_without_the_real_address_a_command_is_refused_until_its_line_is_added(cached):
    manifest = 'include = ["compose.yaml"]\n[component.job]\nneeds = "cache"\nup = "note job"'
    second = worktree_of(cached.write(manifest))
    assert "could reach another stack's data" in cached.revl("boot", cwd=second, code=1).stderr
    assert "REDIS_URL =" in cached.revl("boot", "cache", cwd=second).stderr
    cached.revl("exec", "cache", "--", "note", "exec", cwd=second, code=1)
    cached.revl("teardown", cwd=second)
    said = cached.revl("run", "--only", "cache", "--", "note", "run", cwd=second, code=1).stderr
    assert (cached.events(), cached.processes()) == ([], [])
    (second / "revl.local.toml").write_text(said.partition("boot again:\n")[2])
    assert cached.revl("run", "--", *PING, "ping", cwd=second).stdout == "PONG\n"
    assert cached.events() == ["job"]


def test_a_setup_is_refused_without_the_real_address(cached):
    cached.write('include = ["compose.yaml"]\n[component.cache]\nwith.setup = "note setup"')
    assert "another stack's data" in cached.revl("boot", "--name", "b", code=1).stderr
    assert cached.events() == []


def test_an_env_file_for_tests_that_disagrees_must_be_chosen(cached, port):
    cached.write(f"REDIS_URL=redis://localhost:{port}/0\n", ".env")
    cached.write(f"REDIS_URL=redis://localhost:{port}/1\n", ".env.test")
    cached.revl("run", "--", "true")  # nothing has to change here
    real = cached.json("boot", "--name", "b")["ports"]["REVL_CACHE_PORT"]
    for words in (["env"], ["run", "--", "true"], ["exec", "cache", "--", "true"]):
        assert "--env-file .env.test" in cached.revl(*words, env={"REVL_NAME": "b"}, code=1).stderr
    for file, number in ((".env", 0), (".env.test", 1)):
        variables = cached.json("env", "--name", "b", "--env-file", file)
        assert variables["REDIS_URL"] == f"redis://localhost:{real}/{number}"
    cached.revl("teardown", "--name", "b")


def test_later_commands_remember_the_file(cached, port):
    (cached.folder / "dev").mkdir()
    (cached.folder / "compose.yaml").rename(cached.folder / "dev/servers.yml")
    cached.write("services: {app: {build: .}}", "compose.yaml")
    cached.revl("boot", "-f", "dev/servers.yml")
    assert cached.json("boot")["unchanged"] == ["cache"]
    assert cached.json("plan", cwd=cached.folder / "dev")["off"].keys() == {"web"}
    assert cached.json("status", "--all")["abandoned_data"] == []
    (cached.folder / "dev/servers.yml").unlink()
    cached.revl("teardown")
    assert cached.processes() == []


def test_a_manifest_must_include_the_file_that_is_named(cached):
    cached.write('[component.a]\nup = "true"')
    assert "does not include" in cached.revl("boot", "-f", "compose.yaml", code=2).stderr


def test_a_profile_is_chosen_by_a_flag_or_by_a_name(box, port):
    service = f"{{image: redis, profiles: [extra], ports: ['{port}:6379']}}"
    box.write(f"services:\n  cache: {service}\n  web: {{build: .}}", "compose.yaml")
    assert "--profile with one of extra" in box.revl("boot", code=2).stderr
    assert "the profiles are: extra" in box.revl("boot", "--profile", "x", code=2).stderr
    assert "compose.yaml:3) is off" in box.revl("boot", "web", code=2).stderr
    assert "cache" in box.revl("boot", "--profile", "extra", "--dry-run").stdout
    for words in (["--profile", "extra"], ["cache"]):
        assert box.json("boot", *words)["started"] == ["cache"]
        box.revl("teardown")


def test_a_teardown_after_a_kill_leaves_nothing(cached):
    cached.write('[component.web]\nrun = "serve web"', "revl.local.toml")
    assert cached.json("boot")["started"] == ["cache", "web"]
    cached.kill_supervisor()
    cached.revl("teardown")
    cached.assert_nothing_left()


def test_a_stack_in_python_is_private_and_has_the_address(cached, port):
    cached.write(f"REDIS_URL=redis://localhost:{port}\n", ".env")
    program = "import revl\nwith revl.stack() as s: print(s.env['REDIS_URL'])"
    url = cached.revl("-c", program, program=[sys.executable]).stdout
    assert url.startswith("redis://localhost:") and str(port) not in url


def test_verify_takes_a_compose_file(cached):
    assert cached.json("verify", "--yes", "--rounds", "1")["findings"] == []


def test_a_second_file_cannot_change_or_delete_what_the_first_has(cached):
    cached.write("services: {cache: {image: redis, ports: ['6379']}}", "compose.test.yaml")
    other = ("-f", "compose.test.yaml")
    cached.revl("boot")
    cached.revl("exec", "cache", "--", "redis-cli", "set", "k", "kept")
    for words in (["boot"], ["teardown"], ["run", "true"]):
        assert "is up from compose.yaml" in cached.revl(words[0], *other, *words[1:], code=1).stderr
    cached.revl("boot", *other, "--name", "test")
    cached.revl("teardown", *other, "--name", "test", "--delete-data", "--yes")
    cached.revl("teardown")
    for words in (["teardown", "--delete-data"], ["reset"]):
        assert "has the data of compose.yaml" in cached.revl(*words, *other, "-y", code=1).stderr
    assert "read compose.yaml" in cached.revl("boot").stderr
    assert cached.revl("exec", "cache", "--", "redis-cli", "get", "k").stdout == "kept\n"


def test_no_address_of_the_published_port_is_left_over(cached, port):
    url, private = f"redis://localhost:{port}", ("run", "--private")
    cached.write(f"REDIS_URL={url}/0\n", ".env").write(f"REDIS_URL={url}/2\n", ".env.local")
    said = cached.revl(*private, "true", env={"DIRECT_URL": url}, code=1).stderr
    assert "DIRECT_URL has the published port of cache" in said
    (cached.folder / "api").mkdir()
    cached.write(f"API_URL={url}/3\n", "api/.env")
    assert "API_URL" in cached.revl(*private, "true", cwd=cached.folder / "api", code=1).stderr
    seen = cached.revl(*private, "printenv", "REDIS_URL").stdout
    assert seen.endswith("/2\n") and not seen.startswith(url)
    cached.write('env.REDIS_URL = "${CACHE_URL}"', "revl.local.toml")
    cached.write(f"REDIS_URL={url}/1\n", ".env.test")
    seen = cached.revl(*private, "--env-file", ".env.test", "printenv", "REDIS_URL").stdout
    assert seen.endswith("/1\n") and not seen.startswith(url)


def test_sql_that_runs_a_program_is_refused(open_box):
    open_box.copy_example("compose")
    open_box.write("select 1; \\! touch ran\n", "schema.sql")
    assert "schema.sql runs a program" in open_box.revl("boot", "db", "--name", "a", code=1).stderr
    assert not (open_box.folder / "ran").exists()


def test_a_compose_file_alone_has_no_lock(cached):
    assert "`revl init`" in cached.revl("lock").stdout
    assert [path.name for path in cached.folder.iterdir()] == ["compose.yaml"]


def test_a_file_of_process_compose_is_told_apart(box):
    box.write("processes: {a: {command: x}}", "compose.yaml")
    assert "`revl init` converts it" in box.revl("boot", code=2).stderr


SECRET_CACHE = """
services:
  cache: {image: redis, env_file: secret.env}
  other: {image: redis}
"""


def test_a_stack_with_its_own_ports_does_not_boot_without_a_servers_env_file(box):
    second = worktree_of(box.write(SECRET_CACHE, "compose.yaml"))
    for said in (
        box.revl("run", "--private", "--", "note", "run", code=2).stderr,
        box.revl("boot", cwd=second, code=2).stderr,
    ):
        assert "cache cannot run, as its env file secret.env does not exist" in said
    assert (box.events(), box.processes()) == ([], [])


@pytest.mark.parametrize("use", ['component.cache.with.setup = "true"', 'env.U = "${CACHE_URL}"'])
def test_a_server_that_the_manifest_uses_is_not_off_for_lack_of_an_env_file(box, use):
    box.write(SECRET_CACHE, "compose.yaml").write(f'include = ["compose.yaml"]\n{use}')
    said = box.revl("boot", code=2).stderr
    assert "secret.env does not exist" in said and "not defined" not in said


def test_a_setup_that_is_refused_gives_no_advice_on_data_and_env_is_refused_too(cached):
    cached.revl("boot", "--name", "b")
    assert "another stack's data" in cached.revl("env", "--name", "b", code=1).stderr
    assert "REVL_CACHE_PORT" in cached.json("env", "--name", "b")
    cached.write('include = ["compose.yaml"]\n[component.cache]\nwith.setup = "note setup"')
    said = cached.revl("boot", "--name", "b", code=1).stderr
    assert "`setup` did not start" in said and "existing data" not in said
