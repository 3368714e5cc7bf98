"""What the kinds' `image` tables make of a service, as its image's entry point would."""

import pytest
import yaml

from revl.manifest.compose.container import CannotRun, Container
from revl.manifest.compose.images import ImageName, image_for
from revl.manifest.compose.project import read_project
from revl.manifest.compose.servers import served

INITDB = "./init:/docker-entrypoint-initdb.d"


@pytest.fixture
def serve(tmp_path):
    def serve(image, files=None, **keys):
        text = yaml.safe_dump({"services": {"db": {"image": image, **keys}}}, sort_keys=False)
        for name, content in {"compose.yaml": text, **(files or {})}.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(content)
        service = read_project([str(tmp_path / "compose.yaml")], {}).services["db"]
        facts = image_for(ImageName.parse(image).repository)
        return served(Container(service, {}), facts, {}, str(tmp_path), is_chosen=False)

    return serve


@pytest.mark.parametrize(
    ("image", "variable", "name"),
    [
        ("postgres", "PGPORT=7000", "port"),
        ("mysql", "MYSQL_TCP_PORT=7000", "port"),
        ("mariadb", "MYSQL_TCP_PORT=7000", "port"),
        ("minio/minio", "MINIO_CONSOLE_ADDRESS=:7000", "console_port"),
        ("axllent/mailpit", "MP_SMTP_BIND_ADDR=0.0.0.0:7000", "port"),
        ("rabbitmq", "RABBITMQ_NODE_PORT=7000", "port"),
        ("maildev/maildev", "MAILDEV_WEB_PORT=7000", "web_port"),
    ],
)
def test_a_variable_moves_the_port(serve, image, variable, name):
    assert serve(image, environment=[variable]).ports[name] == 7000


@pytest.mark.parametrize(
    ("image", "variables", "locale"),
    [
        ("postgres:17", [], None),
        ("postgres:17-alpine", [], "C.UTF-8"),
        ("postgres:17", ["LC_ALL=de_DE.utf8", "LANG=fr_FR.utf8"], "de_DE.utf8"),
        ("postgres:17", ["LANG=fr_FR.utf8", "LC_ALL=de_DE.utf8"], "de_DE.utf8"),
        ("postgres:17", ["POSTGRES_INITDB_ARGS=--lc-collate=C"], "C.UTF-8"),
        ("postgres:17", ["POSTGRES_INITDB_ARGS=--lc-collate=C --lc-ctype=C"], "C"),
    ],
)
def test_the_locale_is_the_images(serve, image, variables, locale):
    assert serve(image, environment=variables).options.get("locale") == locale


@pytest.mark.parametrize(
    ("image", "keys", "settings"),
    [
        ("mysql:8.4", {"command": "--sql_mode="}, {"sql_mode": ""}),
        ("minio/minio", {"environment": ["MINIO_REGION=eu"]}, {"MINIO_SITE_REGION": "eu"}),
        ("postgres", {"environment": ["TZ=${UNSET}"]}, {}),
        ("postgres", {"command": "-c search_path= -c log_min_messages=fatal"}, {"search_path": ""}),
        (
            "postgres",
            {"environment": ["POSTGRES_INITDB_ARGS=-k --set a=1 -c b='2 3'"], "command": "-c a=4"},
            {"a": "4", "b": "2 3"},
        ),
        ("redis", {"command": "--save 60 1 --loglevel warning"}, {"save": "60 1"}),
        ("redis", {"command": ["redis-server", "--appendonly no"]}, {"appendonly": "no"}),
        ("redis", {"command": "--user a on nopass"}, {"user": "a on nopass"}),
        (
            "opensearchproject/opensearch",
            {"environment": ["plugins.security.disabled=true", "node.name=a", "action.b=false"]},
            {"action.b": "false"},
        ),
        ("valkey/valkey", {"environment": ["VALKEY_EXTRA_FLAGS=--hz 5"]}, {"hz": "5"}),
    ],
)
def test_settings(serve, image, keys, settings):
    assert serve(image, **keys).options["settings"] == settings


def test_an_option_file(serve):
    text = "[mysqld]\nsql_mode =\nskip-log-bin  # a=b\nx = ''\n!includedir /etc/mysql/conf.d/\n"
    result = serve("mariadb", {"my.cnf": text}, volumes=["./my.cnf:/etc/mysql/my.cnf"])
    assert result.options["settings"] == {"sql_mode": "", "skip-log-bin": True, "x": ""}


@pytest.mark.parametrize("image", ["mysql", "mariadb"])
def test_a_user_may_be_in_a_file(serve, image):
    variables = ["MYSQL_USER_FILE=/user", "MYSQL_PASSWORD=word"]
    options = serve(image, {"u": "ann\n"}, environment=variables, volumes=["./u:/user"]).options
    assert (options["username"], options["password"]) == ("ann", "word")


@pytest.mark.parametrize("image", ["mysql", "mariadb"])
def test_root_keeps_its_own_password(serve, image):
    variables = ["MYSQL_USER=root", "MYSQL_PASSWORD=other", "MYSQL_ROOT_PASSWORD=word"]
    assert serve(image, environment=variables).options["password"] == "word"


def test_a_mounted_folder_hides_the_script_of_postgis(serve):
    assert "postgis" in serve("postgis/postgis:17-3.5").options["extensions"]
    assert not serve("postgis/postgis:17-3.5", volumes=[INITDB]).options["extensions"]


def test_only_mongodb_runs_javascript(serve):
    assert not serve("postgres", {"init/a.js": ""}, volumes=[INITDB]).options["init"]
    with pytest.raises(CannotRun, match="is a script"):
        serve("mongo", volumes=[INITDB])


@pytest.mark.parametrize(
    "sql",
    [
        "\\i /docker-entrypoint-initdb.d/more/a.sql",
        "COPY a (b)\nFROM '/data/a.csv' CSV;",
        "\\copy a from '/a.csv'",
    ],
)
def test_sql_that_needs_the_container_turns_it_off(serve, sql):
    with pytest.raises(CannotRun, match="which is for a container"):
        serve("postgres", {"init/a.sql": f"SELECT 1;\n{sql}\n"}, volumes=[INITDB])


def test_a_dump_is_plain_sql(serve):
    sql = "-- \\i /a\n\\connect a\n\\if true\n\\endif\nCOPY a FROM stdin;\n\\N\tto '/a'\n\\.\n"
    assert serve("postgres", {"init/a.sql": sql}, volumes=[INITDB]).options["init"]


@pytest.mark.parametrize(
    ("image", "keys", "reason"),
    [
        ("mysql", {"environment": ["MYSQL_USER=${UNSET}"]}, "needs UNSET"),
        ("mariadb", {"environment": ["MARIADB_ROOT_PASSWORD_HASH=*A1"]}, "PASSWORD_HASH"),
        ("mariadb", {"environment": ["MARIADB_MASTER_HOST=other"]}, "MASTER_HOST"),
        ("mariadb", {"files": {"init/a.tar.gz": ""}, "volumes": [INITDB]}, "a.tar.gz"),
        ("redis", {"command": "--user a on --user b on"}, "`user`"),
        ("redis", {"command": "--user default off"}, "`user`"),
        ("mongo", {"command": "--setParameter a=1 --setParameter b=2"}, "setParameter"),
        ("postgres", {"command": ["-c", "a b=1"]}, "`a b`"),
    ],
)
def test_what_cannot_be_honoured_turns_it_off(serve, image, keys, reason):
    with pytest.raises(CannotRun, match=reason):
        serve(image, **keys)
