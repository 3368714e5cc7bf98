"""The entries of the cache."""

import time
from collections.abc import Sequence

from revl.cli.views.text import duration, print_json, safe, size, table
from revl.packages.store import InstalledSet
from revl.state.cache.entries import Entry


def show_cache(
    root: str,
    limit: int,
    entries: Sequence[Entry],
    sets: Sequence[InstalledSet],
    is_removed: bool,
    as_json: bool,
) -> None:
    if as_json:
        listed = {"removed" if is_removed else "entries": [entry._asdict() for entry in entries]}
        packages = [{"packages": x.packages, "folder": x.folder, "size": x.size} for x in sets]
        print_json({"folder": root, "limit": limit, **listed, "packages": packages})
        return
    count = f"{len(entries)} {'entry' if len(entries) == 1 else 'entries'}"
    total = size(sum(entry.size for entry in entries))
    if is_removed:
        print(safe(f"Removed {count} ({total}) from {root}."))
        for one in sets:
            print(safe(f"Removed {', '.join(one.packages)} ({size(one.size)})."))
        return
    print(safe(f"{root}: {count}, {total} of at most {size(limit)}"))
    if entries:
        print("\n".join(["", *table([("STEP", "SIZE", "LAST USED", "FROM"), *map(_row, entries)])]))
    if sets:
        rows = [(", ".join(one.packages), size(one.size), safe(one.folder)) for one in sets]
        print("\n".join(["", *table([("PACKAGES", "SIZE", "FOLDER"), *rows], widest=60)]))


def _row(entry: Entry) -> tuple[str, ...]:
    if not entry.used:
        return "(damaged)", "-", "-", ""
    ago = duration(max(time.time() - entry.used, 0))
    return safe(entry.step), size(entry.size), f"{ago} ago", safe(entry.manifest)
