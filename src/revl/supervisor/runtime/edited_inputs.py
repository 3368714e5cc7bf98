"""Finds the steps of a live stack whose inputs have changed since they ran."""

import os
from collections.abc import Iterable

from revl.core.errors import RevlError
from revl.decisions.component_diff import is_done
from revl.decisions.debts import can_run_in_place
from revl.decisions.fingerprints import basis_of, first_difference
from revl.decisions.staleness import Stale
from revl.state.cache.input_digests import digest_inputs
from revl.state.journal.records import ComponentRecord, State


def with_edited_inputs(records: Iterable[ComponentRecord]) -> list[Stale]:
    """The components with a step whose own inputs have changed since it ran."""
    return list(filter(None, map(first_edited, records)))


def first_edited(record: ComponentRecord) -> Stale | None:
    if record.state is not State.UP or record.is_one_off:
        return None
    root = record.context.caller.cache_root
    for position, done in record.steps.items():
        step = record.declaration.steps[position]
        if not (step.inputs or step.creates) or not is_done(step, done) or done.is_outdated:
            continue
        try:
            basis = basis_of(digest_inputs(root, done.folder, step.inputs, step.creates), None)
        except RevlError as error:
            return Stale(record.name, str(error), "boot")
        gone = (x for x in step.creates if not os.path.lexists(os.path.join(done.folder, x)))
        cause = first_difference({k: done.basis.get(k, "") for k in basis}, basis)
        if cause := cause or next((f"{path} is missing" for path in gone), ""):
            # The restart of a service runs its step again only once a boot has marked it.
            is_for_boot = can_run_in_place(step, done) or record.declaration.is_service
            return Stale(record.name, cause, "boot" if is_for_boot else "restart")
    return None
