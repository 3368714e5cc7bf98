"""What differs between the built-in servers.

In the commands, `$dir` is a private folder for sockets and settings, `$data` the folder of the
data, `$port` and `$password` its own, `$server` its program, and `$bin` the folder of that.
"""

from typing import NamedTuple

from revl.manifest.model import Component


class ServerKind(NamedTuple):
    programs: tuple[str, ...]
    formulas: tuple[str, ...]  # Homebrew's, which may be off PATH
    folders: tuple[str, ...]  # globs, searched last
    packages: str
    url: str
    initialise: str  # makes the folder `new`, in the current one
    marker: str  # what an initialised folder holds. Empty if any folder will do
    run: str  # started in the folder of the data
    ready: str  # the line that it logs
    stop_signal: str = "TERM"
    throwaway: str = ""  # added to `run` when the data need not survive a loss of power
    lasting: str = ""
    admit: str = ""  # sets the password on the live server, unless `run` does
    companion: str = ""  # a program beside it, which a partial installation lacks
    owners: tuple[str, ...] = ()  # if it refuses to run as root: the first of these that exists


SERVERS = {
    "postgres": ServerKind(
        programs=("postgres",),
        companion="initdb",
        formulas=("postgresql",),
        folders=(
            "/usr/lib/postgresql/*/bin",
            "/usr/pgsql-*/bin",
            "/Applications/Postgres.app/Contents/Versions/latest/bin",
        ),
        packages="postgresql, in Debian, Homebrew and conda-forge",
        url="postgresql://postgres:{password}@127.0.0.1:{port}/postgres",
        # Small segments of the write-ahead log make the data quicker to copy.
        # It would take its locale and time zone from the caller, who is no part of the fingerprint.
        initialise='LC_ALL=C TZ=UTC "$bin/initdb" -D new -U postgres -E UTF8 --no-locale '
        "--wal-segsize=1 --auth-local=trust --auth-host=scram-sha-256 --no-sync",
        marker="PG_VERSION",
        # Under root it runs as another user, who may be unable to reach the data by its path.
        run='[ -x "$data" ] || { exec 9<.; data=/proc/self/fd/9; }; cd /\n'
        'LC_ALL=C exec "$server" -D "$data" -h 127.0.0.1 -p "$port" -k "$dir" '
        "-c lc_messages=C -c logging_collector=off -c log_destination=stderr",
        # Spare segments of the log would be copied to the cache, and back in every boot.
        throwaway=" -c fsync=off -c full_page_writes=off -c wal_recycle=off -c wal_init_zero=off",
        ready="ready to accept connections",
        stop_signal="INT",  # on TERM it waits for its clients
        admit='env -i "$bin/psql" -Xq -v ON_ERROR_STOP=1 -h "$dir" -p "$port" -U postgres <<SQL\n'
        "ALTER ROLE postgres PASSWORD '$password'\nSQL",
        owners=("postgres", "nobody"),
    ),
    "redis": ServerKind(
        programs=("redis-server", "valkey-server"),
        formulas=("redis", "valkey"),
        folders=(),
        packages="redis-server in Debian and conda-forge, and redis in Homebrew",
        url="redis://default:{password}@127.0.0.1:{port}/0",
        initialise="mkdir -m 700 new",
        marker="",
        run='echo "requirepass $password" > "$dir/redis.conf"\n'
        'LC_ALL=C exec "$server" "$dir/redis.conf" --bind 127.0.0.1 --port "$port" --dir .',
        throwaway=' --save "86400 1"',  # so that it saves as it stops
        lasting=' --save "60 1"',
        ready="Ready to accept connections",
    ),
    "mariadb": ServerKind(
        programs=("mariadbd",),
        formulas=("mariadb",),
        folders=("/usr/sbin", "/usr/libexec"),
        packages="mariadb-server in Debian, and mariadb in Homebrew",
        url="mysql://root:{password}@127.0.0.1:{port}/app",
        initialise='PATH="$bin:$bin/../bin:$bin/../scripts:$PATH" mariadb-install-db --no-defaults '
        '--datadir="$PWD/new" --auth-root-authentication-method=normal --skip-test-db '
        "--skip-name-resolve --innodb-log-file-size=8M",
        marker="mysql",
        run='cat > "$dir/start.sql" <<SQL\nCREATE DATABASE IF NOT EXISTS app;\n'
        "CREATE OR REPLACE USER root@'127.0.0.1' IDENTIFIED BY '$password';\n"
        "GRANT ALL ON *.* TO root@'127.0.0.1' WITH GRANT OPTION;\nSQL\n"
        'exec "$server" --no-defaults --user="$(id -un)" --datadir="$data" --port="$port" '
        '--bind-address=127.0.0.1 --skip-name-resolve --socket="$dir/socket" --tmpdir="$dir" '
        '--pid-file="$dir/pid" --init-file="$dir/start.sql" --character-set-server=utf8mb4 '
        "--innodb-log-file-size=8M",
        throwaway=" --innodb-flush-log-at-trx-commit=2",
        ready="ready for connections",
    ),
}


def saves_as_it_stops(component: Component) -> bool:
    """With a `run` or a stop of the user's, the data may be elsewhere, or only in memory."""
    assert component.server
    kind = SERVERS[component.server.kind]
    is_own_run = str(component.run).endswith(kind.run + kind.throwaway)
    return is_own_run and not component.stop and component.stop_signal == kind.stop_signal
