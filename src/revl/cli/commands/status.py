import sys
from typing import Annotated

from revl.cli.parsing import options
from revl.cli.views.text import Painter, complain, print_json, safe, size, table
from revl.client.reports.text import style_of
from revl.core.errors import RevlError, UsageError

EXAMPLES = ("revl status", "revl status --json | jq -r .state", "revl status --all")

_EXIT_CODES = {"up": 0, "changing": 0, "degraded": 1, "orphaned": 1, "down": 3}


def status(
    stack: options.StackChoice,
    every: Annotated[
        bool, options.flag("--all", "List all of your stacks, and the data of deleted checkouts.")
    ] = False,
    ready: Annotated[
        bool,
        options.flag("--ready", "Exit 0 if all that was booted is up and running, or else 1."),
    ] = False,
    as_json: options.Json = False,
) -> int:
    """Show the state, ports and URL of each component.

    The exit status is 0 if the stack is up or changing, 1 if something has failed, and 3 if the
    stack is down.
    """
    from revl.cli.views.status import status_lines
    from revl.client.reports.status_document import status_document
    from revl.client.status import find_stale, read_status

    if every:
        if stack.file or ready:
            raise UsageError("--all lists every stack, so it cannot be used with -f or --ready")
        return _list_all(stack.state_dir, as_json)
    target = stack.find()
    found = read_status(target.location)
    if as_json:
        is_known = found.records.facts.declared
        declared = () if is_known else target.declared_names()
        stale = find_stale(target.location, found.records)[0]
        print_json(status_document(found, target, stale, declared))
    else:
        print("\n".join(status_lines(found, target, Painter(sys.stdout))))
    return int(not found.is_ready) if ready else _EXIT_CODES[found.state]


def _list_all(state_dir: str | None, as_json: bool) -> int:
    from revl.cli.views.result import page_lines
    from revl.cli.views.status import title_of
    from revl.client.data import abandoned_data
    from revl.client.reports.status_document import status_document
    from revl.client.status import every_stack, find_stale, read_status

    paint, code = Painter(sys.stdout), 0
    documents = []
    rows = [tuple(paint(word, "dim") for word in ("STATE", "UP", "STACK"))]
    for target in every_stack(state_dir):
        try:
            found = read_status(target.location)
            stale = find_stale(target.location, found.records)[0] if as_json else ()
            document = status_document(found, target, stale)
        except RevlError as error:
            complain(str(error))
            code = 1
            continue
        documents.append(document)
        # What nobody asked for, such as an optional task, is not missing from the stack.
        asked_for = document["components"].keys() & found.records.components.keys()
        states = [document["components"][name]["state"] for name in asked_for]
        count = f"{states.count('up')}/{len(states)}" if states else "-"
        state = paint(document["state"], style_of(document["state"]))
        rows.append((state, count, safe(title_of(target))))
        urls = {name: one["url"] for name, one in document["components"].items() if one["url"]}
        rows += [("", "", line) for line in page_lines(urls, target)]
    abandoned = abandoned_data(state_dir)
    if as_json:
        print_json({"stacks": documents, "abandoned_data": abandoned})
        return code
    print("\n".join(table(rows)) if documents else "No stack has been booted.")
    for one in abandoned:
        gone = f"{one['manifest']} is gone, but has {size(one['size'])} of data"
        print(safe(f"\n{gone}. To delete it:\n  {one['delete']}"))
    return code
