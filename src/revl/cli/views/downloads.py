"""The part of a plan that says what a boot would fetch."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from revl.cli.views.text import safe, size, table

if TYPE_CHECKING:
    from revl.client.downloads import Download


def downloads_document(downloads: Sequence["Download"]) -> dict[str, Any]:
    return {
        "fetch": [{"packages": x.packages, "for": x.servers, "size": x.size} for x in downloads]
    }


def download_lines(downloads: Sequence["Download"]) -> list[str]:
    rows = [
        (
            f"  {', '.join(one.packages)}",
            "not locked yet" if one.size is None else size(one.size),
            f"for {safe(', '.join(one.servers))}" if one.servers else "",
        )
        for one in downloads
    ]
    return ["", "A boot would fetch:", *table(rows)] if rows else []
