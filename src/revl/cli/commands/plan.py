import sys
from contextlib import suppress
from typing import Annotated, Literal

from revl.cli.parsing import options
from revl.cli.parsing.parameters import Option
from revl.cli.views.notices import show_notices
from revl.cli.views.text import Painter, print_json
from revl.core.errors import UsageError

EXAMPLES = (
    "revl plan",
    "revl plan api --json",
    "revl plan db --commands",
    "revl plan --format dot | dot -Tsvg > plan.svg",
)


def plan(
    stack: options.StackChoice,
    names: Annotated[
        list[str] | None, options.names_argument("Show only these components and what they need.")
    ] = None,
    profiles: options.Profiles = None,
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
    as_json: options.Json = False,
) -> int:
    """Check the manifest and show the boot order. Nothing runs.

    Components in one group can start together. The plan says why the others wait, and what a boot
    would download. To see what a boot would change in a running stack, use `revl boot --dry-run`.
    """
    from revl.cli.views.graph import as_dot, as_mermaid
    from revl.cli.views.plan import PlanView

    if as_json and form != "text":
        raise UsageError("--json and --format are two forms of output; use one of them")
    if commands and form != "text":
        raise UsageError("a graph cannot show commands; use --commands without --format")
    target = stack.find(to_read=True)
    manifest = target.manifest(is_dry=True, profiles=profiles or ())
    manifest.check_names(names or ())
    show_notices(manifest)
    components = manifest.select(manifest.asked_for(names or ()))
    chosen = {component.name for component in components}
    unasked = [one for one in manifest.components.values() if not (names or one.name in chosen)]
    downloads = []
    if manifest.settings.packages or any(one.server for one in components):
        with suppress(ImportError):  # it needs Unix, as a boot does and a plan does not
            from revl.client.downloads import downloads_for

            downloads = downloads_for(target, manifest, components)
    view = PlanView(manifest, manifest.plan(components), components, unasked, downloads, commands)
    if as_json:
        print_json(view.document())
    elif form != "text":
        print((as_dot if form == "dot" else as_mermaid)(view.plan, components))
    else:
        print("\n".join(view.lines(Painter(sys.stdout))))
    return 0
