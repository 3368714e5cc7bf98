from typing import Annotated

from revl.cli.parsing import options

EXAMPLES = ("revl cache", "revl cache --clear")


def cache(
    clear: Annotated[bool, options.flag("--clear", "Remove every entry.")] = False,
    as_json: options.Json = False,
) -> int:
    """List or clear the cached results of steps."""
    from revl.cli.views.cache import show_cache
    from revl.state.cache.entries import Cache
    from revl.state.locations.user_folders import cache_root, cache_size

    root, limit = cache_root(), cache_size()
    entries = Cache(root).clear() if clear else Cache(root).entries()
    show_cache(root, limit, entries, clear, as_json)
    return 0
