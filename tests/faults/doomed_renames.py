"""`revl`, with a supervisor that kills itself after the rename that the file `doom` numbers."""

import os
import signal
from pathlib import Path

from revl.cli import main

DOOM = Path(os.environ["SANDBOX"], "doom")
_rename = os.rename


def rename(source, target, **options):
    _rename(source, target, **options)
    if DOOM.exists():
        left = int(DOOM.read_text()) - 1
        if not left:
            DOOM.unlink()
            os.kill(os.getpid(), signal.SIGKILL)
        DOOM.write_text(str(left))


if __name__ == "__main__":
    os.rename = rename
    main()
