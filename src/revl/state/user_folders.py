"""revl's folders in a user's home."""

import os
import sys
from typing import Literal

_USUAL = {"state": ".local/state", "cache": ".cache"}


def user_folder(kind: Literal["state", "cache"]) -> str:
    """As platformdirs gives it. That is slow to load, so it is asked only about unusual cases."""
    home = os.path.join(os.environ.get("HOME", ""), _USUAL[kind])
    base = os.environ.get(f"XDG_{kind.upper()}_HOME") or home
    is_plain = base.startswith("/") and base == os.path.normpath(base.strip())
    if is_plain and sys.platform == "linux" and "ANDROID_DATA" not in os.environ:
        return os.path.join(base, "revl")
    import platformdirs

    return (platformdirs.user_state_dir if kind == "state" else platformdirs.user_cache_dir)("revl")
