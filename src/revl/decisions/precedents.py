"""What a step's result is built on: all the steps that it waits for, directly or not."""

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from revl.core.planner import Plan, plan_list
from revl.decisions.fingerprints import digest
from revl.manifest.model import Manifest
from revl.state.journal.records import ComponentRecord, Flaw, Phase, Records


class Precedent(NamedTuple):
    digest: str = ""  # of their `up`s and inputs
    flaw: int = Flaw.NONE  # the worst among their results


class Precedents:
    """For one pass over a plan. Each component is summed up once, so a long chain stays cheap.

    It goes by the whole manifest, so a fingerprint is the same whichever components are named.
    """

    def __init__(self, manifest: Manifest | None) -> None:
        self._manifest = manifest
        self._known: dict[tuple[int, bool], Precedent] = {}

    def of(
        self, records: Records, record: ComponentRecord, position: int, with_servers: bool
    ) -> Precedent:
        """A step that has no server's address cannot reach it, so it is not `with_servers`."""
        parts = []
        if (node := self._numbers.get(record.name)) is not None:
            parts = [self._through(records, one, with_servers) for one in self._plan.waits[node]]
        if position:
            plan = plan_list([step.item for step in record.declaration.steps])
            parts.append(_of_steps(record, plan.with_earlier([position]) - {position}))
        return _joined(parts)

    @cached_property
    def _names(self) -> list[str]:
        return list(self._manifest.components) if self._manifest else []

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self._names)}

    @cached_property
    def _plan(self) -> Plan:
        assert self._manifest
        return self._manifest.plan(list(self._manifest.components.values()))

    def _through(self, records: Records, top: int, with_servers: bool) -> Precedent:
        # Without recursion, as a chain may be thousands deep.
        waiting = [top]
        while waiting:
            node, waits = waiting[-1], self._plan.waits[waiting[-1]]
            if (node, with_servers) in self._known:
                waiting.pop()
            elif unknown := [one for one in waits if (one, with_servers) not in self._known]:
                waiting += unknown
            else:
                parts = [self._known[one, with_servers] for one in waits]
                is_join = node >= len(self._names)
                record = None if is_join else records.components.get(self._names[node])
                if record and (with_servers or not record.declaration.server):
                    parts.append(_of_steps(record, record.steps))
                self._known[node, with_servers] = _joined(parts)
        return self._known[top, with_servers]


def _of_steps(record: ComponentRecord, positions: Iterable[int]) -> Precedent:
    summaries, flaw = [], int(Flaw.NONE)
    for position in sorted(positions):
        step, done = record.declaration.steps[position], record.steps.get(position)
        if done and done.phase is Phase.UP_DONE and not step.is_built_in:
            # The basis of a step with `creates` is its whole fingerprint.
            summaries.append([step.up, dict(done.basis)])
            flaw = max(flaw, done.flaw)
    return Precedent(digest(summaries) if summaries else "", flaw)


def _joined(parts: list[Precedent]) -> Precedent:
    """A component without steps changes nothing by standing in between."""
    digests = sorted({part.digest for part in parts if part.digest})
    flaw = max((part.flaw for part in parts), default=Flaw.NONE)
    return Precedent(digest(digests) if len(digests) > 1 else "".join(digests), flaw)
