"""PostgreSQL's commands, for the tools that have no built-in server. They ask for no password."""

import glob
import os
import socket

BIN = max(glob.glob("/usr/lib/postgresql/*/bin"), default="")
_IS_ROOT = os.geteuid() == 0
_AS_OWNER = "setpriv --reuid postgres --regid postgres --clear-groups " * _IS_ROOT
_OWN = "chown -R postgres pgdata && " * _IS_ROOT + "chmod 700 pgdata"

INITIALISE = (
    f"mkdir pgdata && {_OWN} && TZ=UTC {_AS_OWNER}{BIN}/initdb -D pgdata -U postgres -E UTF8 "
    "--no-locale --wal-segsize=1 --auth=trust --no-sync"
)
# With the settings that revl gives to throwaway data.
SERVE = (
    f"{_OWN} && exec {_AS_OWNER}{BIN}/postgres -D pgdata -h 127.0.0.1 -p $DB_PORT -k '' "
    "-c fsync=off -c full_page_writes=off -c wal_recycle=off -c wal_init_zero=off"
)
READY_LINE = "ready to accept connections"
IS_READY = f"{BIN}/pg_isready -q -h 127.0.0.1 -p $DB_PORT"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


def database_variables():
    port = free_port()
    return {"DB_PORT": port, "DB_URL": f"postgresql://postgres:none@127.0.0.1:{port}/postgres"}
