import sys
from contextlib import suppress
from typing import Annotated, Literal

from revl.cli.parsing.options import File, Json, Name, Profiles, StateDir, names_argument
from revl.cli.parsing.parameters import Option
from revl.cli.views.notices import show_notices
from revl.cli.views.services import services_document, services_lines
from revl.cli.views.text import Painter, print_json
from revl.client.target import Target
from revl.core.errors import UsageError

EXAMPLES = (
    "revl plan",
    "revl plan api --json",
    "revl plan db --commands",
    "revl plan --format dot | dot -Tsvg > plan.svg",
)


def plan(
    names: Annotated[
        list[str] | None, names_argument("Show only these components and what they need.")
    ] = None,
    profiles: Profiles = None,
    form: Annotated[
        Literal["text", "dot", "mermaid"],
        Option(
            "--format",
            metavar="FORMAT",
            help="text (the default), or a graph: dot for Graphviz, or mermaid.",
        ),
    ] = "text",
    commands: Annotated[
        bool, Option("--commands", help="Also print each component's commands.")
    ] = False,
    as_json: Json = False,
    file: File = None,
    name: Name = None,
    state_dir: StateDir = None,
) -> int:
    """Check the manifest and show the boot order. Nothing runs.

    Components in one group can start together. The plan says why the others wait, and what a boot
    would download. To see what a boot would change in a running stack, use `revl boot --dry-run`.
    """
    from revl.cli.views.command_list import command_lines
    from revl.cli.views.downloads import download_lines, downloads_document
    from revl.cli.views.graph import as_dot, as_mermaid
    from revl.cli.views.plan import (
        origin_lines,
        origins_document,
        plan_document,
        plan_lines,
        unasked_document,
        unasked_lines,
    )

    if as_json and form != "text":
        raise UsageError("--json and --format are two forms of output; use one of them")
    if commands and form != "text":
        raise UsageError("a graph cannot show commands; use --commands without --format")
    target = Target.find(file, name, state_dir, to_read=True)
    manifest = target.manifest(is_dry=True, profiles=profiles or ())
    manifest.check_names(names or ())
    show_notices(manifest)
    components = manifest.select(manifest.asked_for(names or ()))
    chosen = {component.name for component in components}
    unasked = (
        [] if names else [one for one in manifest.components.values() if one.name not in chosen]
    )
    planned = manifest.plan(components)
    shown = [*components, *unasked]
    downloads = []
    if manifest.settings.packages or any(one.server for one in components):
        with suppress(ImportError):  # it needs Unix, as a boot does and a plan does not
            from revl.client.downloads import downloads_for

            downloads = downloads_for(target, manifest, components)
    if as_json:
        document = plan_document(planned, components, commands) | unasked_document(unasked)
        document |= origins_document(manifest, shown) | downloads_document(downloads)
        print_json(document | services_document(manifest))
    elif form != "text":
        print((as_dot if form == "dot" else as_mermaid)(planned, components))
    else:
        paint = Painter(sys.stdout)
        lines = plan_lines(planned, components, paint) + unasked_lines(unasked, paint)
        lines += origin_lines(manifest, shown, paint) + download_lines(downloads)
        lines += services_lines(manifest)
        for number in planned.order if commands else ():
            lines += command_lines(components[number], paint)
        print("\n".join(lines))
    return 0
