"""One declaration of a service, as a flat table in which a later file's entry replaces an earlier.

A key is the path of a setting, then whatever makes an item unique for Compose:
`("image",)`, `("environment", NAME)` or `("volumes", TARGET)`.
"""

import posixpath
from collections.abc import Iterator
from typing import Any

from revl.core.errors import did_you_mean
from revl.manifest.compose import short_syntax
from revl.manifest.compose.inputs import Inputs, absolute
from revl.manifest.compose.interpolation import Text
from revl.manifest.compose.model import Port, Volume
from revl.manifest.compose.nodes import KeyPath, Node
from revl.manifest.syntax.errors import ManifestError

Settings = dict[KeyPath, Any]
Entries = Iterator[tuple[KeyPath, Any]]

PLACE = ("#place",)
PROBLEMS = "#problems"
# Compose resets single variables only while `environment` is a table, and resolves an included
# file's pass-through names only once it is a list. Merging two makes a list.
ENVIRONMENT_IS_LIST = ("environment",)
NAMESPACES = ("network_mode", "ipc", "pid", "uts", "cgroup")

_KNOWN_KEYS = """
    annotations attach blkio_config build cap_add cap_drop cgroup cgroup_parent command configs
    container_name cpu_count cpu_percent cpu_period cpu_quota cpu_rt_period cpu_rt_runtime
    cpu_shares cpus cpuset credential_spec depends_on deploy develop device_cgroup_rules devices
    dns dns_opt dns_search domainname entrypoint env_file environment expose extends
    external_links extra_hosts gpus group_add healthcheck hostname image init ipc isolation
    label_file labels links logging mac_address mem_limit mem_reservation mem_swappiness
    memswap_limit models network_mode networks oom_kill_disable oom_score_adj pid pids_limit
    platform ports post_start pre_start pre_stop privileged profiles provider pull_policy
    pull_refresh_after read_only restart runtime scale secrets security_opt shm_size stdin_open
    stop_grace_period stop_signal storage_opt sysctls tmpfs tty ulimits use_api_socket user
    userns_mode uts volumes volumes_from working_dir
"""


def service_settings(service: Node, folder: str, inputs: Inputs) -> Settings:
    settings: Settings = {PLACE: service.place}
    problems = [problem for text in service.texts() for problem in text.problems]
    known = _KNOWN_KEYS.split()
    for key, node in service.table().items():
        if key not in known and not key.startswith("x-"):
            raise node.error(f"Compose has no such key{did_you_mean(key, known)}")
        try:
            settings.update(_entries(key, node, folder, inputs))
        except (ManifestError, ValueError) as error:
            located = error if isinstance(error, ManifestError) else node.error(str(error))
            unset = sorted({name for text in node.texts() for name in text.unset})
            if not unset:
                raise located from None
            # The file may be right once the variable is set, and other services do not need it.
            problems.append(f"{located} (not set: {', '.join(unset)})")
    for problem in problems:
        settings[PROBLEMS, problem] = problem
    return settings


def content_settings(declaration: Node, folder: str) -> Settings:
    """For an entry in the top-level `secrets` or `configs`."""
    settings: Settings = {
        (key,): node.text()
        for key, node in declaration.table().items()
        if key in ("file", "content", "environment")
    }
    if file := settings.get(("file",)):
        settings["file",] = file._replace(value=absolute(file.value, folder))
    return settings


def _entries(key: str, node: Node, folder: str, inputs: Inputs) -> Entries:
    match key:
        case "command" | "entrypoint":
            yield (key,), _command(node)
        case _ if node.value is None:
            pass
        case _ if key in ("image", "container_name", "hostname", *NAMESPACES):
            yield (key,), node.text()
        case "build" | "provider":
            yield (key,), True
        case "scale":
            yield (key,), _count(node)
        case "deploy" if node.get("replicas").value is not None:
            yield (key, "replicas"), _count(node.get("replicas"))
        case "environment":
            yield from _environment(node)
        case "env_file":
            for item in node.one_or_more():
                written, is_required = item.main("path").string(), item.option("required")
                form = item.option("format").string("")
                if form not in ("", "raw"):
                    raise item.error(f"the format '{form}' is unknown; the only one is raw")
                file = (absolute(written, folder), is_required.flag(True), form == "raw")
                yield (key, folder, written), file
        case "ports":
            for item in node.items():
                ports = _ports(item)
                inputs.grow(item.place, values=len(ports))
                for port in ports:
                    yield (key, str(port._replace(host_ip=port.host_ip or "0.0.0.0"))), port
        case "volumes":
            for item in node.items():
                volume = _volume(item, folder)
                yield (key, volume.target), volume
        case "tmpfs" | "profiles" | "links" | "volumes_from":
            for item in node.one_or_more():
                yield (key, item.string()), item.string()
        case "depends_on":
            yield from _dependencies(node)
        case "networks" if isinstance(node.value, dict):
            for name, network in node.value.items():
                for alias in network.get("aliases").items():
                    yield (key, name, "aliases", alias.string()), alias.string()
        case "secrets" | "configs":
            base = "/run/secrets" if key == "secrets" else "/"
            for item in node.items():
                source = item.main("source").string()
                target = posixpath.join(base, item.option("target").string(source))
                yield (key, target), (target, source, item.place)


def _command(node: Node) -> tuple[Text, ...] | None:
    if not isinstance(node.value, Text):
        return None if node.value is None else tuple(item.text() for item in node.items())
    words = short_syntax.split_words(node.value.value)
    return tuple(node.value._replace(value=word) for word in words)


def _count(node: Node) -> int:
    if not node.string().isdecimal() or len(node.string()) > 9:
        raise node.error(f"expected a whole number, not '{node.string()}'")
    return int(node.string())


def _environment(node: Node) -> Entries:
    """A name without a value has None, and is passed through."""
    yield ENVIRONMENT_IS_LIST, isinstance(node.value, list)
    if isinstance(node.value, list):
        for item in node.value:
            name, equals, value = item.string().partition("=")
            yield ("environment", name), item.text()._replace(value=value) if equals else None
    else:
        for name, item in node.table().items():
            yield ("environment", name), None if item.value is None else item.text()


def _dependencies(node: Node) -> Entries:
    if isinstance(node.value, list):
        for item in node.value:
            yield ("depends_on", item.string()), item.place
            yield ("depends_on", item.string(), "required"), True
    else:
        for name, item in node.table().items():
            yield ("depends_on", name), item.place
            if "required" in item.table():
                yield ("depends_on", name, "required"), item.get("required").flag(True)


def _ports(item: Node) -> list[Port]:
    try:
        if not isinstance(item.value, dict):
            return short_syntax.parse_ports(item.string())
        target = short_syntax.port_range(item.get("target").string())[0]
        published, host_ip = item.get("published").string(""), item.get("host_ip").string("")
        protocol = item.get("protocol").string("tcp")
        return [short_syntax.port_of(target, published, host_ip, protocol)]
    except ValueError as error:
        raise item.error(str(error)) from None


def _volume(item: Node, folder: str) -> Volume:
    if isinstance(item.value, dict):
        kind, source = item.get("type").string(), item.get("source").string("")
        target = item.get("target").string()
    else:
        try:
            kind, source, target = short_syntax.parse_volume(item.string())
        except ValueError as error:
            raise item.error(str(error)) from None
    source = absolute(source, folder) if kind == "bind" else source
    return Volume(kind, source, posixpath.normpath(target))
