"""A Redis server whose keys stand for rows, for tests of data that must last."""

import re
import shlex
import shutil
import socket
from urllib.parse import urlsplit

from sandbox import require

DB = '[component.db]\nuse = "redis"\n'


def need_redis():
    require(shutil.which("redis-server"), "redis is not installed")


def ask(url, command):
    """Gives the words of the reply."""
    parts = urlsplit(url)
    with socket.create_connection((parts.hostname, parts.port)) as link:
        link.sendall(f"AUTH {parts.username} {parts.password}\r\n{command}\r\nQUIT\r\n".encode())
        lines = b"".join(iter(lambda: link.recv(65536), b"")).decode().split("\r\n")
    assert not any(line.startswith("-") for line in lines), lines
    return [line for line in lines[1:-2] if not line.startswith(("*", "$"))]


def live_url(box, name="db"):
    return box.record(name).outputs()[f"REVL_{name.upper()}_URL"]


def put(box, row, name="db"):
    ask(live_url(box, name), f"SET {row} 1")


def rows(box, name="db"):
    return sorted(ask(live_url(box, name), "KEYS *"))


def password(box, name="db"):
    return urlsplit(live_url(box, name)).password


def snapshots(box):
    return [one["name"] for one in box.json("snapshot", "list")["snapshots"]]


def advice(text, start):
    """The arguments of the command that `text` names and that begins with those words."""
    return shlex.split(re.search(rf"`revl ({start}[^`]*)`", text)[1])
