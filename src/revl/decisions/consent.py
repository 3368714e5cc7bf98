"""Which `down`s a boot, a start or a restart may run only once the user has agreed to them."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from revl.decisions.actions import down_text
from revl.decisions.debts import DOWN_PHASES, Debt, debts_of
from revl.decisions.teardown_order import Undo
from revl.state.journal.records import ComponentRecord, Owner, Records, State

EVERY_DOWN = "*"  # among those that are approved, for `--yes`


class Down(NamedTuple):
    step: str
    command: str
    reason: str

    @property
    def key(self) -> str:
        return f"{self.step}: {self.command}"


class Consent(NamedTuple):
    approved: Collection[str] = ()  # by key
    named: Collection[str] = ()  # on the command line
    is_run: bool = False  # which undoes nothing that another kind of command brought up

    def lacking(self, records: Records, undo: Undo, reasons: Mapping[str, str]) -> list[Down]:
        """The `down`s of these steps that the user must agree to, and has not."""
        downs = []
        for name, positions in undo.items():
            component = records.components[name].declaration
            for position in reversed(self._guarded(records.components[name])):
                if positions is None or position in positions:
                    label, command = component.step_label(position), down_text(component, position)
                    downs.append(Down(label, command, reasons.get(name, "")))
        return [down for down in downs if down.key not in self.approved]

    def is_complete(self, records: Records) -> bool:
        """Whether it covers every `down` that the stack owes."""
        return not any(map(self._guarded, records.components.values()))

    def _guarded(self, record: ComponentRecord) -> list[int]:
        is_named_task = record.name in self.named and not record.declaration.is_service
        is_leased = record.owner is Owner.RUN or (
            record.owner is Owner.FOREGROUND and not self.is_run
        )
        # What a teardown has left was already asked for, and so was a `down` that failed.
        if EVERY_DOWN in self.approved or is_named_task or is_leased or record.state is State.LEFT:
            return []
        if record.context.settings.is_private:
            return []
        return [
            position
            for position, debt in debts_of(record).items()
            if debt is Debt.OWED and record.steps[position].phase not in DOWN_PHASES
        ]
