"""Reads rows from PostgreSQL without revl's help: from a live server, or from a folder of data."""

import ctypes
import ctypes.util
import functools
import glob
import os
import pwd
import re
import subprocess
import tempfile
from pathlib import Path


def is_installed():
    return bool(ctypes.util.find_library("pq") and glob.glob("/usr/lib/postgresql/*/bin/postgres"))


@functools.cache
def _libpq():
    library = ctypes.CDLL(ctypes.util.find_library("pq"))
    library.PQconnectdb.restype = library.PQexec.restype = ctypes.c_void_p
    library.PQerrorMessage.restype = library.PQgetvalue.restype = ctypes.c_char_p
    return library


def query(url, text):
    """Gives the values of the first column."""
    pq = _libpq()
    link = ctypes.c_void_p(pq.PQconnectdb(url.encode()))
    result = ctypes.c_void_p(pq.PQexec(link, text.encode()))
    try:
        assert pq.PQresultStatus(result) in (1, 2), pq.PQerrorMessage(link).decode()
        return {pq.PQgetvalue(result, row, 0).decode() for row in range(pq.PQntuples(result))}
    finally:
        pq.PQclear(result)
        pq.PQfinish(link)


def rows_in(folder, scratch):
    """Those of the table `t`. A copy is opened, so that the data stays as it is."""
    version = Path(folder, "PG_VERSION").read_text().strip()
    owner = pwd.getpwuid(os.stat(folder).st_uid)
    as_owner = {} if os.geteuid() else {"user": owner.pw_uid, "group": owner.pw_gid}
    with tempfile.TemporaryDirectory(dir=scratch) as parent:
        os.chmod(parent, 0o755)
        subprocess.run(["cp", "-a", folder, copy := f"{parent}/copy"], check=True)
        Path(copy, "postmaster.pid").unlink(missing_ok=True)
        server = f"/usr/lib/postgresql/{version}/bin/postgres"
        done = subprocess.run(
            [server, "--single", "-F", "-D", copy, "-c", "shared_buffers=1MB", "postgres"],
            input="select name from t\n",
            capture_output=True,
            text=True,
            cwd="/",
            **as_owner,
        )
    assert not done.returncode, f"{folder} is not whole: {done.stderr}"
    return set(re.findall(r'name = "(\w+)"', done.stdout))
