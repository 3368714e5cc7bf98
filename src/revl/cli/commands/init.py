import os
import shlex
from typing import Annotated

from revl.cli.parsing.parameters import Option
from revl.cli.views.text import safe
from revl.core.errors import RevlError
from revl.state.locations.location import MANIFEST, Location
from revl.state.locations.stack_search import state_root

EXAMPLES = ("revl init && revl boot", "revl init --from deploy/supervisord.conf")

_EXISTS = f"{MANIFEST} already exists, and was left as it is; `revl plan` shows it"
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


def init(
    source: Annotated[
        str | None,
        Option(
            "--from", metavar="FILE", help="The file to start from. Default: one in this folder."
        ),
    ] = None,
) -> int:
    """Create a revl.toml, or convert another tool's file to one.

    revl converts a Procfile, a process-compose file or a supervisord file. For a Compose file, it
    writes a manifest that includes it. With none of these, it writes a short example. It never
    overwrites a revl.toml.
    """
    from revl.importers.formats import compose_files_for, convert, find_sources

    if os.path.lexists(MANIFEST):
        raise RevlError(_EXISTS)
    sources = find_sources() if source is None else [source]
    if (source or not sources) and (paths := compose_files_for(source, state_root(None))):
        from revl.importers.compose import manifest_for

        _write(manifest_for(paths, os.environ))
        included = safe(os.path.relpath(paths[0]))
        print(f"Wrote {MANIFEST}, which includes {included}. Look it over, then run `revl boot`.")
        _mention_earlier_stack(os.path.dirname(included))
        return 0
    if not sources:
        _write(_FIRST_MANIFEST)
        print(f"Wrote {MANIFEST}. Look it over, then run `revl boot`.")
        return 0
    from revl.cli.views.conversion import show_conversion
    from revl.importers.manifest_text import checked_text

    draft = convert(sources[0], was_found=source is None)
    _write(checked_text(draft))
    show_conversion(draft, passed_over=sources[1:])
    return 0


def _mention_earlier_stack(folder: str) -> None:
    """A Compose file in another folder was a stack of that folder."""
    earlier = Location(os.path.realpath(os.path.join(folder, MANIFEST)), "", state_root(None))
    if folder and earlier.is_recorded:
        folder = shlex.quote(folder)
        print(
            f"This is a new stack. To bring the data over, run `revl teardown -f {folder}` first, "
            f"and `revl snapshot restore --from {folder}` after the boot."
        )


def _write(text: str) -> None:
    try:
        stream = open(MANIFEST, "x", encoding="utf-8")  # noqa: SIM115
    except FileExistsError:
        raise RevlError(_EXISTS) from None
    try:
        with stream:
            stream.write(text)
    except OSError:
        os.unlink(MANIFEST)  # half a manifest would block the next try
        raise
