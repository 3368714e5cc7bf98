"""What a service becomes, as far as that needs no server."""

import os

import pytest
import yaml

from revl.manifest.loader import ComposeOptions, load_manifest
from revl.manifest.syntax.errors import ManifestError
from revl.manifest.templates import expand
from revl.manifest.variables.addresses import readdressed

MAIL = {"image": "axllent/mailpit"}  # so that something can always run


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(services, manifest=None, files=(), caller=(), **options):
        (tmp_path / "compose.yaml").write_text(yaml.safe_dump({"services": services}))
        for name, text in dict(files).items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text)
        if manifest is not None:
            (tmp_path / "revl.toml").write_text(f'include = ["compose.yaml"]\n{manifest}')
        stand_ins = [] if manifest is not None else [str(tmp_path / "compose.yaml")]
        options = ComposeOptions(stand_ins, **options)
        return load_manifest(str(tmp_path / "revl.toml"), dict(caller), options=options)

    return load


@pytest.fixture
def server(load):
    def server(manifest=None, files=(), **service):
        loaded = load({"s": service, "mail": MAIL}, manifest, files)
        return loaded.off["s"].reason if "s" in loaded.off else loaded.components["s"].server

    return server


@pytest.mark.parametrize(
    ("image", "kind", "version"),
    [
        ("postgres", "postgres", ""),
        ("docker.io/library/postgres:15.6-alpine", "postgres", "15"),
        ("postgres:9.6.24", "postgres", "9.6"),
        ("postgres:17@sha256:" + "0" * 64, "postgres", "17"),
        ("localhost:5000/postgres:alpine3.20", "postgres", ""),
        ("pgvector/pgvector:0.8.0-pg17", "postgres", "17"),
        ("postgis/postgis:17-3.5-alpine", "postgres", "17"),
        ("bitnami/redis:7.2.4-debian-12", "redis", "7.2"),
        ("valkey/valkey:9", "valkey", "9"),
        ("mysql/mysql-server:8.0.32", "mysql", "8.0"),
        ("quay.io/minio/minio:RELEASE.2021-07-27T02-40-15Z", "minio", ""),
        ("mailhog/mailhog:v1.0.1", "mailpit", ""),
        ("axllent/mailpit:v1.30.4", "mailpit", "1.30"),
    ],
)
def test_an_image_names_a_kind_and_a_version(server, image, kind, version):
    found = server(image=image)
    assert (found.kind.name, found.version) == (kind, version)


def test_an_image_of_pgvector_has_the_extension_and_does_not_create_it(server):
    found = server(image="pgvector/pgvector:pg17")
    assert (found.specs("17"), found.lists) == (["postgresql=17", "pgvector"], {})


@pytest.mark.parametrize(
    ("image", "environment", "identity"),
    [
        ("postgres", {}, {"password": ""}),
        (
            "postgres",
            {"POSTGRES_USER": "u", "POSTGRES_PASSWORD": "a$${b}"},
            {"username": "u", "database": "u", "password": "a${b}"},
        ),
        (
            "postgres",
            {"POSTGRES_PASSWORD": "p", "POSTGRES_HOST_AUTH_METHOD": "trust", "LANG": "de_DE.utf8"},
            {"password": "", "locale": "de_DE.utf8"},
        ),
        ("redis", {"REDIS_PASSWORD": "unread"}, {"password": ""}),
        ("bitnami/redis", {"REDIS_PASSWORD": "p"}, {"password": "p"}),
        (
            "mysql",
            {"MYSQL_ROOT_PASSWORD": "r", "MYSQL_USER": "u", "MYSQL_PASSWORD": "p"},
            {"username": "u", "password": "p", "root_password": "r"},
        ),
        ("minio/minio", {}, {"username": "minioadmin", "password": "minioadmin"}),
    ],
)
def test_a_server_has_exactly_the_files_credentials(server, image, environment, identity):
    found = server(image=image, environment=environment).identity
    assert {word: expand(template, {}.get) for word, template in found.items()} == identity


def test_a_password_may_be_in_a_mounted_file(server):
    found = server(
        image="postgres",
        environment={"POSTGRES_PASSWORD_FILE": "/run/pw"},
        volumes=["./pw:/run/pw"],
        files={"pw": "secret\n"},
    )
    assert found.identity["password"] == "secret"


@pytest.mark.parametrize(
    "command",
    [
        "--requirepass 'a b' --save 60 1 --dir /data",
        "redis-server --requirepass 'a b' --save 60 1",
        """sh -c 'exec redis-server --requirepass "$${WORD:?}" --save 60 1'""",
        ["bash", "-ec", 'set -u\nredis-server \\\n --requirepass "$$WORD" --save $$EVERY'],
        "redis-server /etc/redis/redis.conf",
    ],
)
def test_settings_come_from_the_command_or_a_mounted_file(server, command):
    found = server(
        image="redis",
        command=command,
        environment={"WORD": "a b", "EVERY": "60 1"},
        volumes=["./conf:/etc/redis"],
        files={"conf/redis.conf": '# mine\nbind 0.0.0.0\nrequirepass "a b"\nsave 60 1\n'},
    )
    assert (found.identity, found.settings) == ({"password": "a b"}, {"save": "60 1"})


def test_a_folder_beneath_the_data_of_minio_is_a_bucket(server):
    script = "mkdir -p /data/media/x /other && minio server --console-address :9001 /data"
    found = server(image="minio/minio", entrypoint="sh", command=["-c", script])
    assert found.lists == {"buckets": "media"}


@pytest.mark.parametrize(
    ("path", "is_throwaway"),
    [("/var/lib/postgresql/data", True), ("/var/lib/postgresql", True), ("/tmp", False)],
)
def test_data_lasts_unless_it_is_on_tmpfs(server, path, is_throwaway):
    assert server(image="postgres", tmpfs=[path]).is_throwaway is is_throwaway


@pytest.mark.parametrize(
    ("service", "reason"),
    [
        ({"build": ".", "image": "postgres"}, "built from a Dockerfile"),
        ({"image": "supabase/postgres"}, "no server for the image supabase/postgres"),
        ({"image": "redis@sha256:" + "0" * 64}, 'give it use = "redis@VERSION"'),
        ({"image": "redis", "env_file": "gone.env"}, "gone.env does not exist"),
        ({"image": "postgres", "environment": {"POSTGRES_PASSWORD": "$PW"}}, "needs PW"),
        ({"image": "postgres", "environment": ["POSTGRES_USER=$POSTGRES_USER"]}, "USER is not set"),
        ({"image": "redis", "command": "--requirepass $PW"}, "needs PW"),
        ({"image": "redis", "command": "redis-cli ping"}, "runs `redis-cli`"),
        ({"image": "redis", "command": "sh -c 'touch x && redis-server'"}, "runs `touch`"),
        ({"image": "redis", "command": "sh -c 'redis-server $$(touch x)'"}, "a shell script"),
        ({"image": "redis", "command": "sh -c 'redis-server | tee x'"}, "a shell script"),
        ({"image": "redis", "command": "--cluster-enabled yes"}, "`cluster-enabled`"),
        ({"image": "redis", "command": "--aclfile /etc/users"}, "`aclfile`"),
        (
            {"image": "postgres", "volumes": ["./d:/docker-entrypoint-initdb.d"]},
            "d/2.sh is a script",
        ),
    ],
)
def test_a_service_is_off_alone_and_with_its_reason(server, service, reason):
    assert reason in server(files={"d/1.sql": "", "d/2.sh": "touch x"}, **service)
    assert not os.path.exists("x")


def test_a_manifest_cures_a_service_that_is_off(server):
    service = {
        "image": "postgres@sha256:" + "0" * 64,
        "command": "-c archive_command=cp -c work_mem=9MB",
        "environment": {"POSTGRES_PASSWORD": "p"},
        "volumes": ["./d:/docker-entrypoint-initdb.d"],
    }
    keys = '[component.s]\nuse = "postgres@17"\nwith.init = ""\nwith.settings.jit = false'
    found = server(keys, {"d/2.sh": ""}, **service)
    assert (found.version, found.identity) == ("17", {"password": "p"})
    assert found.settings == {"work_mem": "9MB", "jit": "off"}


def test_a_service_with_a_command_keeps_its_variables_and_what_it_depends_on(load):
    services = {
        "db": {"image": "postgres"},
        "migrate": {"build": ".", "depends_on": ["db"]},
        "web": {"build": ".", "depends_on": ["migrate"], "environment": {"A": "db:5432", "B": "1"}},
    }
    manifest = load(services, '[component.web]\nrun = "x"\nenv.B = "${DB_URL}"')
    web = manifest.components["web"]
    assert web.needs == ("db",)
    assert web.env == {"A": "127.0.0.1:${REVL_DB_PORT}", "B": "${REVL_DB_URL}"}
    assert "web depends on migrate, which is off" in manifest.notices
    assert (manifest.settings.env, manifest.settings.ports) == ({}, ["REVL_DB_PORT"])


@pytest.mark.parametrize(
    ("services", "manifest", "error"),
    [
        ({"w": {"build": "."}}, None, "compose.yaml: has no service that revl can run\n  w: it is"),
        ({"w": {"build": "."}}, '[component.t]\nup = "x"\nneeds = "w"', r"toml:4: .* is off"),
        ({"w": {"build": "."}, "m": MAIL}, '[component.w]\nrnu = "x"', r"toml:3: .*'run'"),
        (
            {"m": MAIL, "w": {"build": ".", "environment": {"REVL_STACK": "1"}}},
            '[component.w]\nrun = "x"',
            "compose.yaml:4: services.w: ",
        ),
    ],
)
def test_an_error_names_its_file_and_line(load, services, manifest, error):
    with pytest.raises(ManifestError, match=error):
        load(services, manifest)


def test_published_ports_are_required_and_a_usual_one_is_preferred(load):
    services = {
        "a": {"image": "postgres", "ports": ["127.0.0.1:5433:5432"]},
        "b": {"image": "postgres"},
        "c": {"image": "redis"},
        "d": {"image": "redis", "command": "--port 7000", "ports": ["6379:7000"]},
    }
    settings = load(services).settings
    assert settings.preferred_ports == {
        "REVL_A_PORT": 5433,
        "REVL_B_PORT": 5432,
        "REVL_D_PORT": 6379,
    }
    assert settings.required_ports == ["REVL_A_PORT", "REVL_D_PORT"]
    own = load(services, has_own_ports=True).settings
    assert (own.preferred_ports, own.required_ports) == ({}, [])


@pytest.mark.parametrize(
    ("values", "changed"),
    [
        ({"U": "postgres://u:p@db/x?a=b"}, {"U": "postgres://u:p@127.0.0.1:7/x?a=b"}),
        ({"U": "jdbc:postgresql://db:5432/x"}, {"U": "jdbc:postgresql://127.0.0.1:7/x"}),
        ({"U": "postgresql+psycopg://u:p@w@db"}, {"U": "postgresql+psycopg://u:p@w@127.0.0.1:7"}),
        ({"U": "postgres://localhost:5433/x"}, {"U": "postgres://localhost:7/x"}),
        ({"U": "Host=db;User=u;Port=5432"}, {"U": "Host=127.0.0.1;User=u;Port=7"}),
        ({"U": "0.0.0.0:5433"}, {"U": "0.0.0.0:7"}),
        ({"X_SERVER": "db", "X_PORT": "5432"}, {"X_SERVER": "127.0.0.1", "X_PORT": "7"}),
        ({"PGHOST": "localhost", "PGPORT": "5433"}, {"PGPORT": "7"}),
        ({"U": "postgres://localhost/x", "V": "http://db/", "W": "postgres://db.example.com"}, {}),
        ({"U": "postgres://db:5432@other/x", "V": "see db:5432", "X_HOST": "db", "N": "db"}, {}),
    ],
)
def test_only_addresses_change(load, values, changed):
    book = load({"db": {"image": "postgres", "ports": ["5433:5432"]}}).settings.address_book
    found = readdressed(values, book)
    assert {k: expand(x.template, {"REVL_DB_PORT": "7"}.get) for k, x in found.items()} == changed


@pytest.mark.parametrize(
    "command", ["sh -c 'redis-server --requirepass p | tee x'", "--aclfile /etc/users"]
)
def test_what_is_left_out_does_not_leave_a_server_open(server, command):
    keys = '[component.s]\nuse = "redis"\n'
    assert "give it `with.password`" in server(keys, image="redis", command=command)
    found = server(keys + 'with.password = "p"', image="redis", command=command)
    assert found.identity == {"password": "p"}
