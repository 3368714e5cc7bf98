"""What loading a manifest found surprising, though not wrong."""

from revl.cli.views.text import safe, say
from revl.manifest.model import Manifest


def show_notices(manifest: Manifest, quiet: bool = False) -> None:
    for notice in () if quiet else manifest.notices:
        say(f"note: {safe(notice)}")
