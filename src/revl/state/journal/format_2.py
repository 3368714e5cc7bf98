"""Reads a built-in server of a journal of format 2, whose own work was done by shell steps."""

from collections.abc import Sequence

from revl.manifest.kinds.loader import load_kind, path_of
from revl.manifest.model import SERVER_PRELUDE, Server
from revl.state.journal.records import ComponentRecord, Instance, Owner


def with_server(record: ComponentRecord, fields: Sequence[str]) -> ComponentRecord:
    """Its process and its data stay as they are, until a change moves the data to last."""
    kind_name, prefix, data, user, program = fields
    old, outputs = record.declaration, record.outputs()
    kind, setup = load_kind(path_of(kind_name, "")).kind, old.position_of("setup")
    is_kinds_run = f"${prefix}_SERVER" in str(old.run)
    server = Server(
        kind,
        prefix.removeprefix("REVL_"),
        data=data,
        user=user,
        inputs=() if setup is None else old.steps[setup].inputs,
        has_own_commands=bool(old.stop) or not is_kinds_run,
    )
    kept = [0] if setup is None else [0, setup]
    declared = [old.steps[0]._replace(up="", down=None, idempotent=False), *old.steps[1:]]
    instance = None
    if f"{prefix}_DIR" in outputs:
        defaults = {"username": kind.username or "", "database": kind.database or ""}
        instance = Instance(
            program,
            "",
            outputs[f"{prefix}_OWNER"],
            dir=outputs[f"{prefix}_DIR"],
            running=outputs[f"{prefix}_DIR"],
            data=outputs[f"{prefix}_DATA"],
            is_lasting=bool(data) or record.owner is not Owner.RUN,
            identity=defaults | {"password": outputs[f"{prefix}_PASSWORD"]},
            is_of_format_2=True,
        )
    return record._replace(
        declaration=old._replace(
            server=server,
            steps=tuple(declared[position] for position in kept),
            run=SERVER_PRELUDE + kind.run if is_kinds_run else old.run,
        ),
        steps={new: record.steps[n] for new, n in enumerate(kept) if n in record.steps},
        instance=instance,
    )
