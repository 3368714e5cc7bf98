"""Turns `use` and `with` into the steps, the service and the variables of a built-in server."""

import glob
import os
import re
import shlex
from collections.abc import Mapping
from typing import Any

from revl.manifest.kinds.server_kinds import SERVERS, ServerKind
from revl.manifest.model import Server, Variables

_SHORT_NAMES = ("dir", "data", "password", "server", "owner")
_HOMEBREW_PREFIXES = ("/opt/homebrew", "/usr/local", "/home/linuxbrew/.linuxbrew")

# $REVL_SECRET stays the same for as long as the step stands, so this can run again after a restart
# of the host. Its first half names the folder, in /tmp because a socket's path must be short.
_PREPARE = """\
top=/tmp/revl-{kind}.${{REVL_SECRET%-*}} owner={owner}; dir=$top/own; data={data}
mkdir -m 711 "$top" 2> /dev/null || {{ [ -O "$top" ] && [ ! -L "$top" ]; }} ||
    {{ echo "$top cannot be made" >&2; exit 1; }}
printf '{prefix}_%s\\n' "DIR=$dir" "DATA=$data" "PASSWORD=${{REVL_SECRET#*-}}" \\
    SERVER={server} "OWNER=$owner" >> "$REVL_OUTPUT"
[ -d "$dir" ] || mkdir -m 700 "$dir" || exit
[ "$owner" = {uid} ] || chown "$owner" "$dir" || exit
"""
# The link says which stack has the data, for as long as that stack's folder exists. One that was
# copied with a checkout leads to a stack that has other data.
_CLAIM = """\
mkdir -p "${{data%/*}}" || exit
[ -L "$dir/claimed" ] || ln -s "$data" "$dir/claimed" || exit
[ ! -L "$data.in-use" ] || [ -e "$data.in-use" ] || rm -f "$data.in-use"
if claimed=$(readlink "$data.in-use/claimed") && [ -e "$claimed" ] && [ ! "$claimed" -ef "$data" ]
then rm -f "$data.in-use"
fi
[ "$(readlink "$data.in-use")" = "$dir" ] || problem=$(ln -sn "$dir" "$data.in-use" 2>&1) || {{
    [ ! -L "$data.in-use" ] ||
        problem="another stack is using $data; tear it down, or if it is gone remove $data.in-use"
    echo "$problem" >&2; exit 1
}}
if [ -e "$data/{marker}" ]; then : > "$dir/initialised"
elif [ -e "$data" ] && ! rmdir "$data" 2> /dev/null; then
    echo "$data holds no data of {kind}, and cannot be replaced; choose a new folder" >&2; exit 1
fi
"""
_RELEASE = '[ "$(readlink "$data.in-use")" != "$dir" ] || rm "$data.in-use"\n'
_REMOVE = 'rm -rf "${dir%/own}"'
# Each rename keeps half of the data from passing for all of it.
_INITIALISE = "[ -e data ] || [ -e initialised ] || {{ rm -rf new && {command} && mv new data; }}"
_PLACE = """\
[ -e "$data" ] || {
    draft=$data.revl-new
    rm -rf "$draft" && mv "$dir/data" "$draft" && sync && mv "$draft" "$data"
}"""


def _prefix_of(name: str) -> str:
    """`db` has the variables DB_URL and DB_PORT."""
    return re.sub(r"^(?=\d)|[^A-Za-z0-9]", "_", name).upper()


def _url(name: str, kind: ServerKind) -> tuple[str, str]:
    """The variable, and its template for the top-level `env`."""
    prefix = _prefix_of(name)
    password, port = f"${{REVL_{prefix}_PASSWORD}}", f"${{{prefix}_PORT}}"
    return f"{prefix}_URL", kind.url.format(password=password, port=port)


def with_server(
    name: str, table: Mapping[str, Any], folder: str, caller: Variables
) -> dict[str, Any]:
    """The component's table, as if all of it had been written out. Its own keys win."""
    kind, options, port = SERVERS[table["use"]], table.get("with", {}), f"{_prefix_of(name)}_PORT"
    data = os.path.realpath(os.path.join(folder, options["data"])) if "data" in options else ""
    server = Server(
        table["use"], f"REVL_{_prefix_of(name)}", data, table.get("user", ""), _find(kind, caller)
    )
    written = {key: value for key, value in table.items() if key not in ("user", "with")}
    run = kind.run + (kind.lasting if data else kind.throwaway)
    return {
        "run": _script(server, port, run),
        "ready": {"log": kind.ready},
        "stop_signal": kind.stop_signal,
        **written,
        "step": _steps(server, port, options),
        "ports": list(({port: 0} | dict(table.get("ports", ()))).items()),
        "server": server,
        "url": _url(name, kind),
    }


def _steps(server: Server, port: str, options: Mapping[str, Any]) -> list[dict[str, Any]]:
    kind = SERVERS[server.kind]
    later = {
        "initialise": _INITIALISE.format(command=kind.initialise),
        "place": _PLACE if server.data else "",
        "admit": kind.admit,
    }
    steps: list[dict[str, Any]] = [
        {"role": role, "up": _script(server, port, text)} for role, text in later.items() if text
    ]
    if "setup" in options:
        steps.append({"role": "setup", "up": options["setup"], "inputs": options.get("inputs", ())})
    prepare = {
        "role": "prepare",
        "up": _prepare(server),
        "down": _script(server, port, _RELEASE * bool(server.data) + _REMOVE),
        "idempotent": True,
        "outputs": tuple(f"{server.prefix}_{name.upper()}" for name in _SHORT_NAMES),
    }
    return [step | {"name": step["role"]} for step in (prepare, *steps)]


def _prepare(server: Server) -> str:
    kind = SERVERS[server.kind]
    if not server.program:
        missing = f"{kind.programs[0]} is not installed; its package is {kind.packages}"
        return f"echo {shlex.quote(missing)} >&2; exit 1"
    script = _PREPARE + _CLAIM * bool(server.data)
    uid = str(os.geteuid()) if hasattr(os, "geteuid") else "0"
    return script.format(
        kind=server.kind,
        prefix=server.prefix,
        server=shlex.quote(server.program),
        owner=shlex.quote(server.user or _owner_under_root(kind, uid) or uid),
        uid=uid,
        data=shlex.quote(server.data) if server.data else '"$dir/data"',
        marker=kind.marker,
    )


def _owner_under_root(kind: ServerKind, uid: str) -> str:
    for name in kind.owners if uid == "0" else ():
        import pwd

        try:
            return pwd.getpwnam(name).pw_name
        except KeyError:
            continue
    return ""


def _script(server: Server, port: str, text: str) -> str:
    """With the short names that the text uses set first."""
    values = {name: f"${server.prefix}_{name.upper()}" for name in _SHORT_NAMES}
    values |= {"port": f"${port}", "bin": f"${{{server.prefix}_SERVER%/*}}"}
    used = [
        f"{name}={value}" for name, value in values.items() if re.search(rf"\$\{{?{name}\b", text)
    ]
    return "\n".join([" ".join(used), text]) if used else text


def _find(kind: ServerKind, caller: Variables) -> str:
    """On PATH, in the active conda environment, or where a package puts it, newest first."""
    folders = [
        folder for folder in caller.get("PATH", os.defpath).split(":") if os.path.isabs(folder)
    ]
    folders += [f"{caller['CONDA_PREFIX']}/bin"] if caller.get("CONDA_PREFIX") else []
    brewed = (
        f"{glob.escape(prefix)}/opt/{formula}*/bin"
        for prefix in filter(None, (caller.get("HOMEBREW_PREFIX"), *_HOMEBREW_PREFIXES))
        for formula in kind.formulas
    )
    for pattern in (*brewed, *kind.folders):
        folders += sorted(glob.glob(pattern), key=_version_in, reverse=True)
    for path in (f"{folder}/{program}" for program in kind.programs for folder in folders):
        if os.access(path, os.X_OK) and not os.path.isdir(path):
            path = os.path.realpath(path) if kind.companion else path
            if os.path.exists(f"{os.path.dirname(path)}/{kind.companion}"):
                return path
    return ""


def _version_in(path: str) -> list[int]:
    return [int(digits) for digits in re.findall(r"\d+", path)]
