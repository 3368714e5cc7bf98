from typing import Annotated

from revl.cli.parsing import options

EXAMPLES = ("revl cache", "revl cache --clear")


def cache(
    clear: Annotated[
        bool,
        options.flag("--clear", "Remove every result, and packages that no running stack uses."),
    ] = False,
    as_json: options.Json = False,
) -> int:
    """List or clear cached results and downloaded packages.

    The cache has the results of steps with `cache = true`, and all of your projects share it.
    Clearing it leaves your projects' files and the servers' data alone.
    """
    import os

    from revl.cli.views.cache import show_cache
    from revl.client.packages import sets_in_use
    from revl.packages.store import Store
    from revl.state.cache.entries import Cache
    from revl.state.locations.stack_search import state_root
    from revl.state.locations.user_folders import cache_root, cache_size

    root, limit = cache_root(), cache_size()
    entries, store = Cache(root).clear() if clear else Cache(root).entries(), Store(root)
    sets = (
        store.clear(lambda: sets_in_use(state_root(os.environ.get("REVL_STATE_DIR"))))
        if clear
        else store.sets()
    )
    show_cache(root, limit, entries, sets, clear, as_json)
    return 0
