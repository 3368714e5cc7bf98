import os

from revl.errors import RevlError
from revl.state.location import MANIFEST

EXAMPLES = ("revl init && revl boot",)

_FIRST_MANIFEST = """\
# `revl plan` checks this file, `revl boot` brings it up, and `revl teardown` undoes it.

# A task: `up` runs to its end, and `down` undoes it. It hands DATA to all that needs it.
[component.scratch]
up = 'echo "DATA=$(mktemp -d)" >> "$REVL_OUTPUT"'
down = 'rm -rf "$DATA"'
outputs = ["DATA"]

# A service: `run` stays running, and it is up once `ready` passes.
[component.web]
needs = ["scratch"]
ports = ["WEB_PORT"]  # a free port, in this variable
up = 'echo "hello from revl" > "$DATA/index.html"'
run = 'python3 -u -m http.server --bind 127.0.0.1 --directory "$DATA" "$WEB_PORT"'
ready = { http = "http://127.0.0.1:${WEB_PORT}/" }
"""


def init() -> int:
    """Write a first revl.toml here, from the Procfile if there is one."""
    from revl.importers.procfile import convert_procfile

    exists = RevlError(f"{MANIFEST} already exists, and was left as it is; `revl plan` shows it")
    if os.path.lexists(MANIFEST):
        raise exists
    procfile = next(filter(os.path.isfile, ("Procfile", "Procfile.dev")), None)
    text = convert_procfile(procfile) if procfile else _FIRST_MANIFEST
    try:
        with open(MANIFEST, "x", encoding="utf-8") as stream:
            stream.write(text)
    except FileExistsError:
        raise exists from None
    source = f" from {procfile}" if procfile else ""
    print(f"Wrote {MANIFEST}{source}. Look it over, then run `revl boot`.")
    return 0
