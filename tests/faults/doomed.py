"""`revl`, with a supervisor that kills itself at the point that the file `doom` numbers.

There is a point before and after each journal write and each spawn. Each is appended to the file
`points` as it is passed. If the number is followed by "all", its keeper and client die with it.
"""

import os
import signal
from contextlib import suppress
from pathlib import Path

from revl.cli import main
from revl.host.process.spawner import Spawner
from revl.state.journal.file import JournalFile

SANDBOX = Path(os.environ["SANDBOX"])


def _pass(point):
    with open(SANDBOX / "points", "a") as points:
        points.write(point + "\n")
    number, _, others = (SANDBOX / "doom").read_text().partition(" ")
    if str((SANDBOX / "points").read_text().count("\n")) == number:
        for pid in (int((SANDBOX / "client").read_text()), os.getppid()) if others else ():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        os.kill(os.getpid(), signal.SIGKILL)


def _surround(owner, name):
    original = getattr(owner, name)

    def surrounded(*arguments, **options):
        _pass(f"before {name}")
        result = original(*arguments, **options)
        _pass(f"after {name}")
        return result

    setattr(owner, name, surrounded)


if __name__ == "__main__":
    (SANDBOX / "client").write_text(str(os.getpid()))
    _surround(JournalFile, "_execute")
    _surround(Spawner, "spawn")
    main()
