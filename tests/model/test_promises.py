"""Random edits, crashes, stops and kills, with the promises checked after each.

`REVL_TEST_SEEDS=5000 pytest tests/model` tries more histories than the suite does.
"""

import itertools
import os
import random
from collections import Counter
from dataclasses import dataclass, field
from functools import partial

import anyio
import pytest
from fake_host import Host
from virtual_clock import on_a_virtual_clock

from revl.core.engine.flags import first
from revl.decisions.debts import Policy
from revl.manifest.model import Component, Manifest, Probe, Settings, Step
from revl.manifest.variables.environment import Caller
from revl.protocol import Boot, Release, Restart, Start, Stop, Teardown
from revl.state.journal.records import Owner
from revl.state.locations.location import Location
from revl.supervisor.operations.rehearsal import rehearse

SEEDS = int(os.environ.get("REVL_TEST_SEEDS", 120))
GROUPS = 4
EDITS = "up up insert delete run setting own variable added caller need add remove break"


@dataclass(eq=False)
class StepSpec:
    id: str
    has_down: bool
    idempotent: bool
    output: str
    named: str  # a variable that its commands name
    version: int = 0

    def build(self):
        up, down = f"up {self.id} {self.version} {self.named}", f"down {self.id} 0 {self.named}"
        outputs = (self.output,) if self.output else ()
        down, retries = down if self.has_down else None, int(self.id[1:]) % 3
        return Step(up, down, self.idempotent, outputs=outputs, retries=retries)


@dataclass
class Spec:
    needs: set
    steps: list
    run: int | None
    restart: str
    stop_timeout: float = 10.0
    env: dict = field(default_factory=dict)

    def build(self, name):
        return Component(
            name,
            tuple(sorted(self.needs)),
            steps=tuple(step.build() for step in self.steps),
            run=None if self.run is None else f"run {name} {self.run}",
            ready=None if self.run is None else Probe("log", "ready"),
            restart=self.restart,
            stop_timeout=self.stop_timeout,
            env=dict(self.env),
        )


class History:
    """A user, and what really happened on the host, which the journal has no part in."""

    def __init__(self, seed, folder, nursery):
        self.random, self.numbers = random.Random(seed), itertools.count()
        self.location = Location(f"{folder}/revl.toml", "", f"{folder}/state")
        self.location.record()
        self.host = Host(self.location, nursery, self.behave)
        self.specs, self.env = {}, {"EDITED": "0", "MIXED": "${FROM_CALLER}"}
        self.caller = {"FROM_CALLER": "0"}
        self.has_outputs = seed % 2
        self.steps, self.owners = {}, {}  # every step that there ever was, and its component
        self.effects = {}  # of the steps that have a `down`: the variables that `up` had
        self.done = {}  # the version of each step's latest success
        self.broken, self.stopped, self.have_flaked = set(), set(), set()
        self.events, self.diary, self.seen = [], [], Counter()
        # What the user has asked to have undone, since the last boot that succeeded.
        self.undoable, self.ever_needed, self.firm_needs = set(), {}, {}
        self.may_undo_all = False
        self.was_standing = set()
        for _ in range(self.random.randint(2, 5)):
            self.add_component()

    # The commands.

    async def behave(self, process):
        kind, name, version = process.command.split()[:3]
        variables = process.launch.variables
        self.events.append((kind, name))
        self.diary.append(f"  {anyio.current_time():.2f} {process.command}")
        if kind == "down":
            self.check_down(name, variables)
        elif kind == "run":
            assert len(self.processes_of(name)) <= 1, f"{name} runs twice"
        else:
            step = self.steps[name]
            assert name not in self.effects or step.idempotent, f"{name} was done twice"
        if await first(process.ended, timeout=self.random.choice([0.01, 0.2, 1])):
            return
        is_flaky = kind == "up" and step.build().retries and name not in self.have_flaked
        if is_flaky:  # once, so that only a retry lets this boot succeed
            self.have_flaked.add(name)
            if (kind, name) in self.events:  # no dry run foretells a failure
                self.events.remove((kind, name))
        if is_flaky or (kind != "down" and name in self.broken):
            process.exit(1)
        elif kind == "run":
            process.print("ready")
        elif kind == "up":
            self.finish_up(self.steps[name], int(version), process)
        else:
            self.effects.pop(name, None)
            self.done.pop(name, None)
            process.exit(0)

    def finish_up(self, step, version, process):
        variables = process.launch.variables
        if step.output:
            with open(variables["REVL_OUTPUT"], "a") as file:
                file.write(f"{step.output}={version}\n")
        if step.has_down:
            own = ("REVL_OUTPUT", "REVL_EXPORTED")  # the second also lists the outputs, once given
            self.effects[step.id] = {k: v for k, v in variables.items() if k not in own}
        self.done[step.id] = version
        process.exit(0)

    def check_down(self, name, variables):
        self.seen["down"] += 1
        step, owner = self.steps[name], self.owners[name]
        assert name in self.effects or step.idempotent, f"{name} was undone, but not done"
        if name not in self.effects:
            return
        same = {key: variables.get(key) for key in self.effects[name]}
        if not step.idempotent:  # whose failed second `up` may have had other values
            assert same == self.effects[name], f"{name} was undone with other values"
        is_asked_for = self.may_undo_all or name in self.undoable
        assert is_asked_for or name not in self.was_standing, f"{name} was destroyed unasked"
        above = self.reach({owner}, self.firm_needs) - {owner}
        if (name in self.was_standing and not self.may_undo_all) or self.is_tearing_down:
            standing = [other for other in self.effects if self.owners[other] in above]
            assert not standing, f"{name} was undone before {standing}"

    def processes_of(self, name):
        return [one for one in self.host.alive() if one.command.startswith(f"run {name} ")]

    # The manifest.

    def new_step(self, owner):
        number, rng = next(self.numbers), self.random
        output = f"OUT{number}" if self.has_outputs and rng.random() < 0.3 else ""
        named = rng.choice(["", "", "$EDITED", "$MIXED"])
        step = StepSpec(f"s{number}", rng.random() < 0.6, rng.random() < 0.5, output, named)
        self.steps[step.id], self.owners[step.id] = step, owner
        return step

    def add_component(self):
        name, rng = f"c{next(self.numbers)}", self.random
        needs = {other for other in self.specs if rng.random() < 0.5}
        steps = [self.new_step(name) for _ in range(rng.randint(0, 3))]
        self.specs[name] = Spec(
            needs, steps, rng.choice([None, 0]), rng.choice(["never", "always"])
        )
        self.ever_needed[name] = set(needs)

    def manifest(self):
        components = {name: spec.build(name) for name, spec in self.specs.items()}
        outputs = [name for component in components.values() for name in component.outputs]
        folder = os.path.dirname(self.location.manifest)
        return Manifest(Settings(folder, dict(self.env), outputs=outputs), components)

    def reach(self, names, needs):
        reached = set(names)
        while more := {name for name in needs if needs[name] & reached} - reached:
            reached |= more
        return reached

    def allow_undo(self, name, position=0):
        """Of these steps, and of all that is above them."""
        self.undoable |= {step.id for step in self.specs[name].steps[position:]}
        above = self.reach({name}, self.ever_needed) - {name}
        self.undoable |= {step for step, owner in self.owners.items() if owner in above}

    def edit(self):
        rng = self.random
        name = rng.choice(list(self.specs))
        spec, earlier = self.specs[name], list(itertools.takewhile(name.__ne__, self.specs))
        position = rng.randrange(len(spec.steps)) if spec.steps else None
        kind = rng.choice(EDITS.split())
        self.diary.append(f"edit {kind} {name} {position}")
        if kind == "up" and spec.steps:
            spec.steps[position].version += 1
            self.allow_undo(name, position)
        elif kind == "insert" and not self.undoable & self.steps_of(name):
            spec.steps.insert(position or 0, self.new_step(name))
        elif kind == "delete" and spec.steps:
            self.allow_undo(name, position)
            self.undoable.add(spec.steps.pop(position).id)
        elif kind == "run":
            spec.run = rng.choice([None, next(self.numbers), next(self.numbers)])
        elif kind == "setting":
            spec.stop_timeout += 1
        elif kind in ("own", "added"):
            (spec.env if kind == "own" else self.env)[kind.upper()] = str(next(self.numbers))
        elif kind == "variable":
            self.env["EDITED"] = str(next(self.numbers))
            for other, one in self.specs.items():
                for place, step in enumerate(one.steps):
                    if step.named == "$EDITED":
                        self.allow_undo(other, place)
        elif kind == "caller":
            self.caller["FROM_CALLER"] = str(next(self.numbers))
        elif kind == "need" and earlier:
            spec.needs ^= {rng.choice(earlier)}
            self.ever_needed[name] |= spec.needs
            self.firm_needs[name] = self.firm_needs.get(name, set()) & spec.needs
            for step in list(self.undoable):  # the need may be recorded before that edit is made
                self.undoable |= self.steps_above(self.owners[step])
        elif kind == "add":
            self.add_component()
        elif kind == "remove" and len(self.specs) > 1:
            self.allow_undo(name)
            del self.specs[name]
            for other, one in self.specs.items():
                one.needs.discard(name)
                self.firm_needs.get(other, set()).discard(name)
        elif kind == "break":
            self.broken.add(rng.choice([name, *(step.id for step in spec.steps)]))

    def steps_of(self, name):
        return {step for step, owner in self.owners.items() if owner == name}

    def steps_above(self, name):
        above = self.reach({name}, self.ever_needed) - {name}
        return {step for step, owner in self.owners.items() if owner in above}

    # The requests.

    async def ask(self, request, is_calm=False, leases=()):
        interrupt = (
            None if is_calm else self.random.choice([None, None, None, "kill", "kill", "cancel"])
        )
        after = self.random.random() ** 2 * 2
        names = getattr(request, "names", "")
        self.diary.append(f"{type(request).__name__} {names} {leases} {interrupt} {after:.2f}")
        self.events, self.is_tearing_down = [], isinstance(request, Teardown)
        self.was_standing = set(self.effects)
        result = await self.host.ask(request, leases, interrupt, after)
        if result and result.unapproved:
            assert result.error.startswith("nothing was changed"), "it asked too late"
            assert not [event for event in self.events if event[0] != "run"]
            self.seen["question"] += 1
        if result and result.unapproved and not leases:
            request = request._replace(approved=[down.key for down in result.unapproved])
            result = await self.host.ask(request, leases, interrupt, after)
            assert not (result and result.unapproved), "the question left out a `down`"
        self.diary.append(f"  -> {result and {k: v for k, v in vars(result).items() if v}}")
        self.seen["kill" if result is None else "success" if result.is_success else "failure"] += 1
        assert not (result and [one for one in result.left if one.kind == "in doubt"])
        return result

    def boot_request(self, names=(), owner=Owner.BOOT):
        return Boot(self.manifest(), Caller(dict(self.caller), 0o22, 1024), names, owner)

    async def boot(self, is_calm=False):
        names = (
            [] if is_calm or self.random.random() < 0.8 else [self.random.choice(list(self.specs))]
        )
        request, foretold = self.boot_request(names), await self.dry_run(names)
        running = {name for name in self.specs if self.processes_of(name)}
        was_up = self.host.records().components.keys() and all(
            one.is_up for one in self.host.records().components.values()
        )
        result = await self.ask(request, is_calm)
        if not (result and result.is_success):
            if result and was_up and not self.undoable and not self.broken & running:
                await anyio.sleep(2)
                running -= self.stopped  # adoption finishes a stop that a kill cut short
                lost = [
                    n for n in running if self.specs[n].run is not None and not self.processes_of(n)
                ]
                assert not lost, "a rollback stopped what was up before"
            return result
        if foretold is not None and not self.has_outputs:
            assert Counter(event for event in self.events if event[0] != "run") == foretold
            self.seen["dry run"] += 1
        self.stopped -= set(names)
        if not names:
            self.check_all_is_up(result)
            self.undoable, self.may_undo_all = set(), False
            self.ever_needed = {name: set(spec.needs) for name, spec in self.specs.items()}
            self.firm_needs = {name: set(spec.needs) for name, spec in self.specs.items()}
            again = await self.ask(request, is_calm=True)
            assert again.is_success and not self.events, "a second boot had work to do"
        return result

    async def dry_run(self, names):
        records = self.host.records()
        if records.is_orphaned(self.host.identity) and not self.host.supervisor:
            return None
        request, host = self.boot_request(names), self.host.identity
        actions, _ = await rehearse(request, self.location, records, host, is_orphaned=False)
        words = (command.split() for action in actions for command in action.commands)
        return Counter(tuple(one[1:3]) for one in words if one[0] in ("up:", "down:"))

    def check_all_is_up(self, result):
        for name, spec in self.specs.items():
            for step in spec.steps:
                assert self.done.get(step.id) == step.version, f"{step.id} is not up"
                if step.id in self.effects and step.named == "$EDITED":
                    assert self.effects[step.id]["EDITED"] == self.env["EDITED"]
            if spec.run is None or name in result.stopped:
                assert not self.processes_of(name)
                assert name in self.stopped or spec.run is None
                continue
            [process] = self.processes_of(name)
            beneath = [n for n in self.specs if name in self.reach({n}, self.needs())]
            outputs = {
                s.output: str(s.version) for n in beneath for s in self.specs[n].steps if s.output
            }
            wanted = self.env | {"MIXED": self.caller["FROM_CALLER"]} | spec.env | outputs
            assert process.command == f"run {name} {spec.run}"
            assert {key: process.launch.variables.get(key) for key in wanted} == wanted
        declared = {step.id for spec in self.specs.values() for step in spec.steps}
        assert self.effects.keys() <= declared, "a removed step was not undone"
        assert len(self.host.alive()) == sum(bool(self.processes_of(name)) for name in self.specs)

    def needs(self):
        return {name: spec.needs for name, spec in self.specs.items()}

    async def run(self):
        before, was_up = dict(self.effects), self.host.records().components
        is_booted = was_up and all(one.is_up for one in was_up.values()) and self.host.supervisor
        result = await self.ask(self.boot_request(owner=Owner.RUN), True, [Owner.RUN])
        self.undoable |= self.effects.keys() - before.keys()
        undone = {event[1] for event in self.events if event[0] == "down"}
        if result.is_success:
            await self.ask(Release(), is_calm=True)
        if is_booted:
            assert undone.isdisjoint(before) and before.keys() <= self.effects.keys()
            self.seen["run"] += 1

    async def control(self):
        name = self.random.choice(list(self.specs))
        kind = self.random.choice([Stop, Start, Restart])
        record = self.host.records().components.get(name)
        if kind is Restart and record and not record.declaration.run:
            self.undoable |= self.steps_of(name) | self.steps_above(name)
        self.stopped |= {name} if kind is Stop else set()
        result = await self.ask(kind([name]))
        if result and result.is_success and record.declaration.run:
            assert bool(self.processes_of(name)) == (kind is not Stop)
            self.stopped -= set() if kind is Stop else {name}

    async def tear_down(self, is_calm=False):
        self.may_undo_all, broken, self.broken = True, self.broken, set()
        result = await self.ask(Teardown((), Policy(self.random.random() < 0.3)), is_calm)
        self.broken = broken
        if result:
            assert result.is_success and not self.effects and not self.host.alive()
            assert not self.host.records().components
            self.done, self.stopped, self.firm_needs = {}, set(), {}
            self.undoable, self.may_undo_all = set(), False

    async def live(self):
        rng = self.random
        await self.boot()
        for _ in range(25):
            deed = rng.choices(
                ["edit", "boot", "run", "control", "crash", "kill", "mend", "teardown", "reboot"],
                [12, 9, 1.5, 3, 1.5, 1, 2, 0.5, 0.3],
            )[0]
            self.diary.append(deed)
            if deed == "crash":
                services = [one for one in self.host.alive() if one.command.startswith("run")]
                for process in rng.sample(services, min(len(services), 1)):
                    process.exit(1)
            elif deed == "reboot" and all(
                one.command.startswith("run") for one in self.host.alive()
            ):
                if not self.host.records().facts.is_changing:
                    self.host.restart()
            elif deed in ("edit", "kill", "mend"):
                {"edit": self.edit, "kill": self.host.kill_supervisor, "mend": self.broken.clear}[
                    deed
                ]()
            elif deed != "reboot":
                await getattr(self, "tear_down" if deed == "teardown" else deed)()
            await anyio.sleep(rng.choice([0.001, 0.3, 5]))
        self.broken.clear()
        assert (await self.boot(is_calm=True)).is_success
        await self.tear_down(is_calm=True)


async def live_through(seed, folder, nursery):
    history = History(seed, folder, nursery)
    try:
        await history.live()
    except BaseException:
        print(f"seed {seed}", *history.diary, history.specs, sep="\n")
        raise
    return history.seen


@pytest.mark.timeout(SEEDS)
@pytest.mark.parametrize("group", range(GROUPS))
def test_the_promises_hold_in_random_histories(group, tmp_path):
    seen = Counter()
    for seed in range(group * SEEDS // GROUPS, (group + 1) * SEEDS // GROUPS):
        seen += on_a_virtual_clock(partial(live_through, seed, tmp_path / str(seed)), seed)
    assert all(seen[what] for what in ("kill", "success", "failure", "down", "dry run", "run"))
