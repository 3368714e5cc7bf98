"""What loading a manifest found surprising, though not wrong."""

from collections.abc import Callable

from revl.cli.views.text import safe, say
from revl.client.target import Target
from revl.manifest.model import Manifest
from revl.state.locations.stack_search import up_by_themselves


def show_notices(manifest: Manifest) -> None:
    for notice in manifest.notices:
        say(f"note: {safe(notice)}")


def teller(quiet: bool) -> Callable[[str], None]:
    """For progress from before a request is sent."""

    def tell(text: str) -> None:
        if not quiet:
            say(f"    note  {safe(text)}")

    return tell


def show_notices_of_boot(manifest: Manifest, target: Target) -> None:
    show_notices(manifest)
    for path in up_by_themselves(manifest.files.values(), target.location):
        own = target.beside(target.location._replace(manifest=path))
        advice = f"`{own.command('teardown')}` takes that stack down"
        say(safe(f"note: an included manifest is also up as a stack of its own; {advice}"))
