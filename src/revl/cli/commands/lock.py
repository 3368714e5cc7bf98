from typing import Annotated

from revl.cli.parsing import options
from revl.cli.views.text import print_json, safe, say, table
from revl.client.target import Target

EXAMPLES = ("revl lock", "revl lock --update")


def lock(
    update: Annotated[
        bool, options.flag("--update", "Move to the newest versions that the manifest allows.")
    ] = False,
    as_json: options.Json = False,
    file: options.File = None,
) -> int:
    """Pin the versions of packages and servers in revl.lock.

    This installs and starts nothing. `revl boot` also pins whatever is missing. Commit revl.lock,
    so that everyone gets the same versions.
    """
    from revl.client.packages import Locking, Pins, locked_versions
    from revl.packages.lock_file import read_lock

    target = Target.find(file, None, None, to_read=True)
    pins = Pins(target.manifest(), target.location, target.variables, lambda text: say(safe(text)))
    before = locked_versions(read_lock(pins.path))
    pins.resolve(Locking.UPDATE if update else Locking.COMPLETE)
    versions = locked_versions(read_lock(pins.path))
    if as_json:
        print_json({"file": pins.path, "versions": versions})
    elif versions:
        rows = [
            (spec, now, f"(was {before[spec]})" if before.get(spec, now) not in (now, "") else "")
            for spec, now in versions.items()
        ]
        print(safe("\n".join(table(rows))))
    elif target.location.compose_files:
        print("A Compose file has no lock. `revl init` writes a manifest for it, which has one.")
    else:
        print(
            "There is nothing to lock: the manifest has no `packages`, and no `use` with a version."
        )
    return 0
