"""The one seam between Linux and other Unix systems. Each side has the same modules and names."""

import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING or sys.platform == "linux":
    from revl.host.platform.linux import files, network, system
else:
    from revl.host.platform.portable import files, network, system

__all__ = ["files", "network", "system"]
