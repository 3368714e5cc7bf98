"""What a server gives to the stack, and the variables of its own scripts and clients."""

import os
import shlex
import sys
from collections.abc import Mapping
from urllib.parse import quote

from revl.manifest.model import Server, Variables
from revl.manifest.templates import expand
from revl.packages.store import read_set
from revl.state.journal.records import Instance

Ports = Mapping[str, int]


def facts_of(server: Server, instance: Instance, ports: Ports) -> dict[str, str]:
    """By the names that a kind's file has for them."""
    return {
        **dict.fromkeys(("username", "password", "database", "locale"), ""),
        "root_password": instance.identity.get("password", ""),
        **instance.identity,
        **{name: str(ports.get(variable, 0)) for name, variable in server.ports.items()},
        "server": instance.program,
        "version": instance.version,
        "bin": os.path.dirname(instance.program),
        "dir": instance.dir,
        "data": instance.data,
    }


def outputs_of(server: Server, instance: Instance, ports: Ports) -> dict[str, str]:
    facts = facts_of(server, instance, ports)
    quoted = {name: quote(value, safe="") for name, value in facts.items()}
    credentials = quoted["username"] + (f":{quoted['password']}" if facts["password"] else "")
    quoted["credentials"] = f"{credentials}@" if credentials else ""
    quoted["login"] = quoted["credentials"] if facts["password"] else ""
    values = {
        "URL": expand(server.kind.url, quoted.get),
        "HOST": "127.0.0.1",
        "USER": facts["username"],
        "PASSWORD": facts["password"],
        "NAME": facts["database"],
        "BIN": facts["bin"],
    }
    return {f"REVL_{server.prefix}_{end}": value for end, value in values.items()}


def script_variables(server: Server, instance: Instance, ports: Ports) -> dict[str, str]:
    kind = server.kind
    defaults = {**kind.settings, **({} if instance.is_lasting else kind.throwaway_settings)}
    words = (
        expand(kind.setting, {"name": name, "value": value}.get)
        for name, value in {**defaults, **server.settings}.items()
    )
    lists = {word: server.lists.get(word, "") for word in kind.lists}
    tools = {
        "settings": shlex.join(words),
        "python": sys.executable,
        "memory": memory_folder(instance),
    }
    return facts_of(server, instance, ports) | lists | tools


def with_its_packages(instance: Instance, base: Variables) -> Variables:
    """A fetched server may need its package's other programs, and variables such as JAVA_HOME."""
    if not (installed := read_set(instance.package_folder) if instance.package_folder else None):
        return base
    path = f"{installed.folder}/bin:{base.get('PATH', os.defpath)}"
    return {**base, **installed.variables, "PATH": path}


def client_variables(
    server: Server, instance: Instance, ports: Ports, base: Variables
) -> dict[str, str]:
    """`base`, changed so that a client without arguments reaches this server and no other."""
    facts = facts_of(server, instance, ports)
    own = {name: expand(template, facts.get) for name, template in server.kind.client_env.items()}
    path = [wrappers_folder(instance), facts["bin"], base.get("PATH", os.defpath)]
    variables = {**base, **own, "PATH": ":".join(path)}
    return {name: value for name, value in variables.items() if value or name not in own}


def memory_folder(instance: Instance) -> str:
    """A path that a script may create, where the host has such a file system."""
    return f"/dev/shm/{os.path.basename(instance.dir)}"


def wrappers_folder(instance: Instance) -> str:
    return f"{instance.running}/bin"
