"""`--dry-run`: a boot or a teardown, decided by the same code on a copy of the records."""

import shlex
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from revl.client.status import read_status
from revl.client.step_preview import StepPreview
from revl.decisions.boot_plan import correct_downs, first_obstacle, foreseen_obstacle, plan_boot
from revl.decisions.component_diff import ComponentDiff, Goal, diff_of
from revl.decisions.debts import Fate, Policy, fate_of, phase_after
from revl.decisions.fingerprints import waits_among
from revl.decisions.record_updates import (
    drop_need,
    record_diff,
    record_host_restart,
    record_interruptions,
    record_taken_down,
)
from revl.decisions.teardown_order import (
    Undo,
    abandoned,
    among_all_in_order,
    dependants_of,
    going_down,
)
from revl.host.process.accounts import account_variables
from revl.host.process.ledger import LedgerContents, ledgers_in
from revl.manifest.model import Command, Component
from revl.manifest.variables.environment import Context, Resolver
from revl.protocol import Boot, Teardown
from revl.state.journal.journal import Journal
from revl.state.journal.records import ComponentRecord, Phase, State
from revl.state.locations.location import Location
from revl.supervisor.operations.checks import check_folder, check_request
from revl.supervisor.runtime.reuse import Source, Verdict


class Action(NamedTuple):
    # up, down, left, record, refresh, redo, start, restart or stale; or refuse, for the whole boot
    action: str
    name: str
    reason: str = ""
    commands: Sequence[str] = ()


def one_line(command: Command) -> str:
    return " ".join(command.split()) if isinstance(command, str) else shlex.join(command)


def _up_text(component: Component, position: int) -> str:
    """A built-in server's own scripts are long, and `revl plan --commands` has them."""
    step = component.steps[position]
    return f"({step.role}, built in)" if step.is_built_in else one_line(step.up)


def _down_text(component: Component, position: int) -> str:
    step, server = component.steps[position], component.server
    if not (server and step.is_built_in):
        return one_line(step.down or "")
    return f"(release {server.data}, which is kept)" if server.data else "(delete all of its data)"


def _run_text(component: Component) -> str:
    server, run = component.server, component.run or ""
    is_built_in = server and isinstance(run, str) and f"${server.prefix}_DIR" in run
    return f"({server.kind}, built in)" if server and is_built_in else one_line(run)


def _step_lines(component: Component, verdicts: Mapping[int, Verdict]) -> list[str]:
    words = {Source.RUN: "up", Source.SKIPPED: "skip", Source.RESTORED: "restore"}
    is_restored = any(verdict.source is Source.RESTORED for verdict in verdicts.values())
    return [
        f"{words[verdict.source]}: {_up_text(component, position)}"
        for position, verdict in verdicts.items()
        if not (is_restored and component.steps[position].role == "initialise")
    ]


class Preview:
    """As it would go if every command succeeded, and gave the outputs that it gave before."""

    def __init__(self, location: Location) -> None:
        self._location = location
        self._status = read_status(location)
        self._records = self._status.records
        self._journal = Journal(self._records)  # without a file
        self._actions: list[Action] = []
        self._redone: dict[str, str] = {}  # why some steps of a component that was up are undone

    def of_teardown(self, request: Teardown) -> list[Action]:
        check_request(request, self._records)
        self._adopt(request.policy, takes_abandoned=bool(request.names))
        names = going_down(self._records, request.names)
        along = dict.fromkeys(
            names - set(request.names or names), "it goes down with a named component"
        )
        self._undo(dict.fromkeys(names), along, request.policy)
        return self._actions

    def of_boot(self, request: Boot) -> list[Action]:
        records, manifest, policy = self._records, request.manifest, Policy(forget=request.forget)
        check_request(request, records)
        check_folder(self._location, records)
        self._adopt(policy, takes_abandoned=True)
        ports = dict.fromkeys(manifest.settings.ports, 0) | dict(records.facts.ports)
        before = records.facts.context.settings.preferred_ports if records.facts.context else {}
        ports |= dict(manifest.settings.preferred_ports.items() - before.items())
        resolver = Resolver(self._location.id, ports, account_variables)
        context = Context(manifest.settings, request.caller)
        plan = plan_boot(records, manifest, context, resolver, request.names, request.owner)
        if not request.forget and (doubt := foreseen_obstacle(records, plan, resolver)):
            return [*self._actions, Action("refuse", *doubt)]
        correct_downs(self._journal, plan)
        self._undo(plan.undo, plan.reasons, policy, plan.coming_back)
        is_left = any(action.action == "left" for action in self._actions)
        if is_left and (name := first_obstacle(records, plan, resolver)):
            return [*self._actions, Action("refuse", name, "it cannot be undone")]
        dependants, goals = dependants_of(records), list(plan.goals.values())
        graph = manifest.plan([goal.declaration for goal in goals])
        waited_for = waits_among(manifest)
        steps = StepPreview(self._journal, resolver, dependants, waited_for, request.fresh)
        named = manifest.asked_for(request.names) if request.names else ()
        for number in graph.order:
            is_named = goals[number].declaration.name in named
            self._bring_up(goals[number], is_named, resolver, dependants, steps)
        return self._actions

    def _adopt(self, policy: Policy, takes_abandoned: bool) -> None:
        status, journal = self._status, self._journal
        if status.state != "orphaned":
            return
        ledgers = () if status.has_host_restarted else ledgers_in(self._location.scratch).values()
        attempts = {k: one for path in ledgers for k, one in LedgerContents(path).attempts.items()}
        if status.has_host_restarted:
            record_host_restart(journal, "")
        for name, record in self._records.components.items():
            for position, step in list(record.steps.items()):
                if step.phase in (Phase.UP_RUNNING, Phase.DOWN_RUNNING):
                    attempt = attempts.get(step.attempt)
                    ending = attempt and (0 if attempt.running_process() else attempt.status)
                    phase = phase_after(step.phase, ending if isinstance(ending, int) else None)
                    if attempt and attempt.has_not_started:
                        phase = step.phase_before or Phase.UNDONE
                    journal.update_step(name, position, phase=phase)
        loose = abandoned(self._records) if takes_abandoned else set()
        record_interruptions(journal)
        self._undo(
            dict.fromkeys(loose),
            dict.fromkeys(loose, "the command that started it has ended"),
            policy,
        )

    def _undo(
        self,
        undo: Undo,
        reasons: Mapping[str, str],
        policy: Policy,
        coming_back: Collection[str] = (),
    ) -> None:
        held: set[str] = set()
        dependants = dependants_of(self._records)
        for record in reversed(among_all_in_order(self._records, undo)):
            name, positions = record.name, undo[record.name]
            pid = self._status.pid_of(record)
            commands, stays = [f"stop: pid {pid}"] if pid else [], name in held
            for position in sorted(record.steps if positions is None else positions, reverse=True):
                step = record.declaration.steps[position]
                fate = fate_of(step, record.steps[position], stays, policy)
                stays |= fate is Fate.IN_DOUBT
                commands += [f"{fate}: {_down_text(record.declaration, position)}"] * (
                    fate is not Fate.NOTHING
                )
                if fate in (Fate.DOWN, Fate.FORGET) or (fate is Fate.NOTHING and not stays):
                    self._journal.update_step(name, position, phase=Phase.UNDONE, is_due=False)
            self._actions.append(
                Action("left" if stays else "down", name, reasons.get(name, ""), commands)
            )
            if positions is not None and record.state is State.UP:
                self._redone[name] = reasons.get(name, "")
            if stays:
                held.update(record.declaration.needs)
            if stays or positions is not None:
                self._journal.update(name, state=State.LEFT if positions is None else State.FAILED)
                self._journal.update_service(name, is_due=True)
            elif name in coming_back and record.state is not State.LEFT:
                record_taken_down(self._journal, name)
            else:
                self._journal.remove(name)
                drop_need(self._journal, name, dependants.get(name, ()))

    def _bring_up(
        self,
        goal: Goal,
        is_named: bool,
        resolver: Resolver,
        dependants: Mapping[str, Sequence[str]],
        steps: StepPreview,
    ) -> None:
        component, records = goal.declaration, self._records
        before, moves = records.components.get(component.name), None
        if before is None:
            self._journal.declare(ComponentRecord(0, component, goal.context), {})
        elif not (moves := diff_of(before, goal, records, resolver)).is_recorded:
            record_diff(self._journal, goal, moves, dependants)
        verdicts, obstacle = steps.of(component.name)
        commands = _step_lines(component, verdicts)
        if component.run and self._is_started(records.components[component.name], is_named):
            commands.append(f"run: {_run_text(component)}")
        why = next((verdict.reason for verdict in verdicts.values() if verdict.reason), "")
        if obstacle:
            self._actions.append(Action("refuse", component.name, obstacle))
        elif before and moves:
            self._describe(before, component, moves, commands, why)
        elif not component.only_names_replicas:
            is_skipped = commands and all(line.startswith("skip:") for line in commands)
            self._actions.append(
                Action("skip" if is_skipped else "up", component.name, why, commands)
            )

    def _describe(
        self,
        before: ComponentRecord,
        component: Component,
        moves: ComponentDiff,
        commands: list[str],
        why: str,
    ) -> None:
        """For a component that is recorded. `why` is the reason that its inputs give."""
        action, reason = "restart", moves.reason or "it is not running"
        if before.is_stopped:
            action, reason = "start", "it is stopped"
        if component.name in self._redone:
            action, reason = "redo", self._redone[component.name]
        elif before.state is not State.UP or set(moves.to_run) == moves.inserted != set():
            action, reason = "up", "it is not up" if before.state is not State.UP else moves.reason
        elif why and not moves.reason:
            action, reason = "refresh", why
        elif moves.to_run:
            action = "redo" if moves.is_redo else "refresh"
        elif before.declaration.run and not component.run:
            action, commands = (
                "down",
                [f"stop: pid {pid}"] if (pid := self._status.pid_of(before)) else [],
            )
        elif not commands:
            action, reason = "record" if before.declaration != component else "", "nothing runs"
        if action:
            self._actions.append(Action(action, component.name, reason, commands))
        if moves.stale:
            self._actions.append(
                Action(
                    "stale",
                    component.name,
                    f"{moves.stale} changed, but the step does not run again",
                )
            )

    def _is_started(self, record: ComponentRecord, is_named: bool) -> bool:
        if record.is_stopped:
            return is_named
        return record.service.is_due or not self._status.is_running(record)
