import os
from contextlib import suppress
from typing import Annotated

from revl.cli.parsing import options
from revl.cli.views.text import one_line_of, say
from revl.client.target import Target
from revl.core.errors import RevlError, UsageError

EXAMPLES = ("revl open", "revl open mail", "BROWSER=firefox revl open web")

_HOW = 'give {} an `http` probe, or a `url` such as "http://${{REVL_HOST}}:${{PORT}}/"'


def open(
    component: Annotated[
        str | None, options.names_argument("The component. Default: the only one with a page.")
    ] = None,
    file: options.File = None,
    name: options.Name = None,
    state_dir: options.StateDir = None,
) -> int:
    """Open a component's page in your browser, and print its URL."""
    import webbrowser

    url = _page(Target.find(file, name, state_dir), component)
    print(one_line_of(url), flush=True)
    if not os.isatty(1):  # a browser that stays would keep a reader of the URL waiting
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    with suppress(webbrowser.Error, ValueError):  # BROWSER may have a quote that is not closed
        if webbrowser.open(url):
            return 0
    say("note: no browser could be started; set BROWSER to choose one")
    return 0


def _page(target: Target, name: str | None) -> str:
    from revl.cli.views.result import page_lines
    from revl.client.status import read_status
    from revl.client.variables import pages_of, record_of

    records = read_status(target.location).records
    if not records.components:
        raise RevlError(f"the stack is down; `{target.command('boot')}` starts it")
    pages: dict[str, str] = {}
    for one, url in (every := pages_of(target, records)).items():
        # The first of its replicas stands for a component.
        pages.setdefault(records.components[one].declaration.replica_of or one, url)
    if name is not None:
        record_of(target, records, name)
        if found := every.get(name) or pages.get(name):
            return found
        raise RevlError(f"{name} has no page; {_HOW.format('it')}")
    if not pages:
        raise RevlError(f"nothing that is up has a page; {_HOW.format('a component')}")
    if len(pages) > 1:
        example = target.command("open", next(iter(pages)))
        cause = f"several components have a page; name one, as in `{example}`:"
        raise UsageError("\n".join([cause, *page_lines(pages, target)]))
    return next(iter(pages.values()))
