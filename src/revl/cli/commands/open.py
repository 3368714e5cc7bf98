import os
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

from revl.cli.parsing import options
from revl.cli.views.text import one_line_of, say
from revl.client.target import Target
from revl.core.errors import RevlError, UsageError

if TYPE_CHECKING:
    from revl.state.journal.records import Records

EXAMPLES = ("revl open", "revl open mail", "BROWSER=firefox revl open web")

_HOW = 'give {} an `http` probe, or a `url` such as "http://${{REVL_HOST}}:${{PORT}}/"'


def open(
    stack: options.StackChoice,
    component: Annotated[
        str | None, options.names_argument("The component. Default: the only one with a page.")
    ] = None,
) -> int:
    """Open a component's page in your browser, and print its URL.

    A component has a page if it has a `url` or an `http` probe. BROWSER chooses the browser.
    """
    import webbrowser

    from revl.client.status import read_status

    target = stack.find()
    status = read_status(target.location)
    owner, url = _page(target, status.records, component)
    if (state := status.states_of([owner])[owner]) != "up":
        say(one_line_of(f"note: {owner} is {state}"))
    if (server := status.records.components[owner].declaration.server) and not server.is_of_compose:
        say(f"note: `revl env` has the login, in {server.prefix}_USER and {server.prefix}_PASSWORD")
    print(one_line_of(url), flush=True)
    if not os.isatty(1):  # a browser that stays would keep a reader of the URL waiting
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    with suppress(webbrowser.Error, ValueError):  # BROWSER may have a quote that is not closed
        if webbrowser.open(url):
            return 0
    chosen = os.environ.get("BROWSER")
    cause = f"BROWSER is '{chosen}'" if chosen else "set BROWSER to choose one"
    say(one_line_of(f"note: no browser could be started; {cause}"))
    return 0


def _page(target: Target, records: "Records", name: str | None) -> tuple[str, str]:
    """Its component, and its URL."""
    from revl.cli.views.result import page_lines
    from revl.client.variables import pages_of, record_of

    if not records.components:
        raise target.down_error()
    every = pages_of(target, records)
    owners: dict[str, str] = {}
    for one in every:  # the first of its replicas stands for a component
        owners.setdefault(records.components[one].declaration.replica_of or one, one)
    pages = {shown: every[one] for shown, one in owners.items()}
    if name is not None:
        record_of(target, records, name)
        if (owner := owners.get(name, name)) in every:
            return owner, every[owner]
        raise RevlError(f"{name} has no page; {_HOW.format('it')}")
    if not pages and (unmet := records.unmet()):
        names = ", ".join(unmet)
        raise RevlError(f"nothing that is up has a page; the last boot did not bring up {names}")
    if not pages:
        raise RevlError(f"nothing that is up has a page; {_HOW.format('a component')}")
    if len(pages) > 1:
        example = target.command("open", next(iter(pages)))
        cause = f"several components have a page; name one, as in `{example}`:"
        raise UsageError("\n".join([cause, *page_lines(pages, target)]))
    [owner] = owners.values()
    return owner, every[owner]
