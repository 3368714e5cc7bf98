"""The one seam between Linux and other Unix systems. Each side has the same modules and names."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING or sys.platform == "linux":
    from revl.host.platform.linux import files, system
else:
    from revl.host.platform.portable import files, system

if TYPE_CHECKING:
    from revl.host.platform.linux import network
else:

    def __getattr__(name: str) -> object:
        """`network` loads when it is imported by name, as `status` and its like need no socket."""
        if name != "network":
            raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
        return import_module(f"{system.__package__}.network")


__all__ = ["files", "network", "system"]
