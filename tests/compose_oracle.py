"""Puts the reader's result and that of `docker-compose config` into one shape."""

import json
import os
import posixpath
import shutil
import subprocess

from revl.manifest.compose.project import read_project


class Refused(Exception):
    """Compose does not accept the files."""


def as_revl_reads(paths, variables):
    shaped = {}
    for name, service in read_project([str(path) for path in paths], variables).services.items():
        fields = service._asdict()
        for own in ("name", "file", "line", "unset"):
            del fields[own]
        shaped[name] = fields | {
            "ports": set(service.ports),
            "aliases": set(service.aliases),
            "tmpfs": set(service.tmpfs),
        }
    return shaped


def as_compose_reads(paths, variables):
    files = [word for path in paths for word in ("-f", str(path))]
    command = [shutil.which("docker-compose"), *files, "--profile=*", "config", "--format=json"]
    done = subprocess.run(
        command,
        env={"HOME": os.path.expanduser("~"), **variables},
        cwd=os.path.dirname(paths[0]),
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise Refused(done.stderr)
    # It doubles each dollar sign, so that its output is a Compose file again.
    project = json.loads(done.stdout.replace("$$", "$"))
    return {name: _service(name, project, variables) for name in project["services"]}


def _service(name, project, variables):
    service = project["services"][name]
    aliases = {service.get("container_name"), service.get("hostname")}
    for network in service.get("networks", {}).values():
        aliases.update((network or {}).get("aliases", ()))
    for other in project["services"].values():
        links = (link.partition(":") for link in other.get("links", ()))
        aliases.update(alias for target, _, alias in links if target == name)
    environment = service.get("environment", {})
    return {
        "image": service.get("image", ""),
        "has_build": "build" in service,
        "command": _words(service.get("command")),
        "entrypoint": _words(service.get("entrypoint")),
        "environment": {key: value for key, value in environment.items() if value is not None},
        "missing_env_files": (),
        "problems": (),
        "ports": {_port(port) for port in service.get("ports", ())},
        "volumes": tuple(_volume(volume) for volume in service.get("volumes", ())),
        "tmpfs": {one.partition(":")[0] for one in service.get("tmpfs", ())},
        "depends_on": {key: one["required"] for key, one in service.get("depends_on", {}).items()},
        "profiles": tuple(service.get("profiles", ())),
        "aliases": aliases - {None, "", name},
        "secrets": _contents(service, project, "secrets", "/run/secrets", variables),
        "configs": _contents(service, project, "configs", "/", variables),
        "network_mode": service.get("network_mode", ""),
        "replicas": service.get("scale", service.get("deploy", {}).get("replicas", 1)),
    }


def _words(command):
    return None if command is None else tuple(command)


def _port(port):
    first, _, last = port.get("published", "").partition("-")
    published, last = int(first or 0) or None, int(last) if last else None
    return port["target"], published, port.get("host_ip", ""), port["protocol"], last


def _volume(volume):
    source = volume.get("source", "")
    source = os.path.normpath(source) if volume["type"] == "bind" else source
    return volume["type"], source, volume["target"]


def _contents(service, project, section, base, variables):
    contents = {}
    for mount in service.get(section, ()):
        declared = project[section][mount["source"]]
        text = declared.get("content", variables.get(declared.get("environment")))
        target = posixpath.join(base, mount.get("target", mount["source"]))
        contents[target] = (declared.get("file"), text)
    return contents


def differences(paths, variables):
    ours, theirs = as_revl_reads(paths, variables), as_compose_reads(paths, variables)
    return list(_differences(ours, theirs, ""))


def _differences(ours, theirs, path):
    if isinstance(ours, dict) and isinstance(theirs, dict):
        for key in sorted(ours.keys() | theirs.keys()):
            yield from _differences(ours.get(key, ...), theirs.get(key, ...), f"{path}/{key}")
    elif ours != theirs:
        yield f"{path}: revl reads {ours!r}, and Compose {theirs!r}"
