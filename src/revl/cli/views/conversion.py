"""What `revl init` converted, and what did not carry over."""

from collections.abc import Sequence

from revl.cli.views.text import counted, visible
from revl.importers.draft import Draft
from revl.importers.references import shown
from revl.state.locations.location import MANIFEST


def show_conversion(draft: Draft, passed_over: Sequence[str]) -> None:
    sources, count = ", ".join(draft.sources), counted(len(draft.components), "component")
    lines = [f"Wrote {MANIFEST} from {sources}: {count}."]
    if passed_over:
        lines.append(f"Did not convert {', '.join(passed_over)}; `--from FILE` chooses the file.")
    if notes := draft.notes:
        lines.append(f"{counted(len(notes), 'thing')} to check, each also a comment in the file:")
        lines += [f"  {note}" for note in notes]
    lines.append("Look it over, then run `revl boot`.")
    print("\n".join(visible(shown(line)) for line in lines))
