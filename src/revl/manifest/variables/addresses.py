"""Finds the addresses of a Compose file's servers in variables, and points them at the real ones.

An address book has the variable of the real port for each `HOST:PORT`, and for each `HOST:SCHEME`
that a URL without a port may mean. `localhost` stands for each name of this machine.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple

from revl.manifest.templates import literal

LOCAL = "localhost"
_LOCAL_NAMES = (LOCAL, "127.0.0.1", "0.0.0.0")
_ADDRESS = re.compile(
    r"(?:(?<![\w.+-])(?P<scheme>[A-Za-z][A-Za-z0-9]*)[\w.+-]*://(?:[^/?#\s]*@)?|^(?=[\w.-]+:\d+$))"
    r"(?P<host>[\w.-]++)(?::(?P<port>\d+))?(?![^/?#;,\s\"'\]])"
)
# As in `host=db port=5432` and `Host=db;Port=5432`.
_KEYWORDS = re.compile(
    r"(?i)\b(?:host|server)=(?P<host>[\w.-]+)(?P<gap>[ ;](?:.*?[ ;])?port=)(?P<port>\d+)"
)

# The port's variable, and the port that the address means.
Book = Mapping[str, list[str]]


class Readdressed(NamedTuple):
    written: str
    template: str
    unchanged: str  # what the template gives if the server is where the value says, or empty
    server_ports: list[str]  # the variables of those that it leads to


def readdressed(
    values: Mapping[str, str], book: Book, local: str = LOCAL
) -> dict[str, Readdressed]:
    """Those that hold an address. `local` is the host that `localhost` means to their reader."""

    def look_up(host: str, port: str) -> list[str] | None:
        return book.get(f"{local if host in _LOCAL_NAMES else host}:{port}".lower())

    found: dict[str, Readdressed] = {}
    for name, value in values.items():
        template, unchanged, ports, position, is_local = "", "", [], 0, True
        for address in (*_KEYWORDS.finditer(value),) or _ADDRESS.finditer(value):
            gap = address.groupdict().get("gap", ":")
            if not (entry := look_up(address["host"], address["port"] or address["scheme"])):
                continue
            before = value[position : address.start("host")] + _host_for(address["host"]) + gap
            template += f"{literal(before)}${{{entry[0]}}}"
            unchanged += f"{before}{entry[1]}"
            is_local &= address["host"] in _LOCAL_NAMES
            ports.append(entry[0])
            position = address.end()
        if ports:
            template, unchanged = template + literal(value[position:]), unchanged + value[position:]
            found[name] = Readdressed(value, template, unchanged if is_local else "", ports)
        elif pair := re.fullmatch("(.*)(?:HOST|SERVER)", name):
            port = values.get(f"{pair[1]}PORT", "")
            if port.isdecimal() and (entry := look_up(value, port)):
                found[f"{pair[1]}PORT"] = Readdressed(port, f"${{{entry[0]}}}", port, entry[:1])
                if value not in _LOCAL_NAMES:
                    found[name] = Readdressed(value, _host_for(value), "", entry[:1])
    return found


def _host_for(written: str) -> str:
    return written if written in _LOCAL_NAMES else "127.0.0.1"
