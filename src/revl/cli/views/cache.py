"""The entries of the cache."""

import time
from collections.abc import Sequence

from revl.cli.views.text import duration, print_json, safe, size, table
from revl.state.cache.entries import Entry


def show_cache(
    root: str, limit: int, entries: Sequence[Entry], is_removed: bool, as_json: bool
) -> None:
    if as_json:
        listed = {"removed" if is_removed else "entries": [entry._asdict() for entry in entries]}
        print_json({"folder": root, "limit": limit, **listed})
        return
    count = f"{len(entries)} {'entry' if len(entries) == 1 else 'entries'}"
    total = size(sum(entry.size for entry in entries))
    if is_removed:
        print(safe(f"Removed {count} ({total}) from {root}."))
        return
    print(safe(f"{root}: {count}, {total} of at most {size(limit)}"))
    if entries:
        print("\n".join(["", *table([("STEP", "SIZE", "LAST USED", "FROM"), *map(_row, entries)])]))


def _row(entry: Entry) -> tuple[str, ...]:
    if not entry.used:
        return "(damaged)", "-", "-", ""
    ago = duration(max(time.time() - entry.used, 0))
    return safe(entry.step), size(entry.size), f"{ago} ago", safe(entry.manifest)
