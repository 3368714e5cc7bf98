from typing import Annotated, Literal

from revl.cli.parsing import options
from revl.cli.parsing.parameters import Argument, Option
from revl.core.errors import UsageError

EXAMPLES = (
    "revl snapshot save seeded",
    "revl snapshot restore seeded",
    "revl snapshot restore --from ../main",
    "revl snapshot list",
)


def snapshot(
    stack: options.StackChoice,
    action: Annotated[
        Literal["save", "restore", "list", "delete"],
        Argument(metavar="ACTION", help="save, restore, list or delete."),
    ],
    label: Annotated[
        str | None, Argument(metavar="NAME", help="The snapshot's name.", offers="snapshots")
    ] = None,
    only: Annotated[
        list[str] | None,
        options.names_option("--only", "Save or restore only this server.", "servers"),
    ] = None,
    source: Annotated[
        str | None,
        Option(
            "--from",
            metavar="FOLDER",
            help="Restore or list the snapshots of another checkout. Without a NAME, `restore` "
            "copies that checkout's current data.",
        ),
    ] = None,
    yes: Annotated[
        bool, Option("--yes", "-y", help="Let `save` replace a snapshot that has this name.")
    ] = False,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
) -> int:
    """Save, restore, list or delete copies of the servers' data.

    `save NAME` copies the data of every server. revl also takes automatic snapshots, such as before
    a server's `setup` runs new migrations.

    `restore NAME` puts a snapshot back, and keeps the data that it replaces as an automatic
    snapshot. Without a NAME it takes the newest automatic snapshot whose `inputs`, such as
    migration files, match those in your checkout now. Use that after you switch branches.

    `list` shows each snapshot's time, size and git branch, and `delete NAME` deletes one.
    """
    from revl.cli.sessions.data_requests import DataCommand

    misplaced = {
        "a NAME": label and action == "list",
        "--only": only and action not in ("save", "restore"),
        "--from": source and action not in ("restore", "list"),
        "--yes": yes and action not in ("save", "restore"),
    }
    for what in (what for what, is_misplaced in misplaced.items() if is_misplaced):
        raise UsageError(f"`revl snapshot {action}` does not take {what}")
    if label is None and action in ("save", "delete"):
        raise UsageError(f"name the snapshot, as in `revl snapshot {action} seeded`")
    target = stack.find(to_read=True)
    target.check_choice(changes_data=action in ("restore", "delete"))
    command = DataCommand(target, quiet, as_json)
    if action == "save":
        return command.save(label or "", only or (), yes)
    if action == "restore":
        return command.restore(label, only or (), source)
    return command.show_list(source) if action == "list" else command.delete(label or "")
