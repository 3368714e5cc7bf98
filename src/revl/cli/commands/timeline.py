from typing import Annotated

from revl.cli.parsing import options
from revl.cli.parsing.parameters import Option
from revl.cli.views.text import print_json, say

EXAMPLES = ("revl timeline", "revl timeline --svg boot.svg --trace boot.json")


def timeline(
    stack: options.StackChoice,
    svg: Annotated[
        str | None, Option("--svg", metavar="FILE", help="Save the chart as an SVG image.")
    ] = None,
    trace: Annotated[
        str | None, Option("--trace", metavar="FILE", help="Save a trace that Perfetto can open.")
    ] = None,
    as_json: options.Json = False,
) -> int:
    """Show where the last boot spent its time.

    The chart marks the critical path: the chain of components that decided how long the boot took.
    For the others it gives the slack: how much longer each could have taken without delaying the
    boot.
    """
    from revl.cli.views.timeline import as_svg, as_trace, print_chart
    from revl.client.reports.timeline import analyse
    from revl.state.timings import read_timings

    found = analyse(read_timings(stack.find().location.timings))
    for path, render in ((svg, as_svg), (trace, as_trace)):
        if path:
            with open(path, "w", encoding="utf-8") as stream:
                stream.write(render(found))
            say(f"Wrote {path}")
    if as_json:
        print_json(found.document())
    elif not (svg or trace):
        print_chart(found)
    return 0
