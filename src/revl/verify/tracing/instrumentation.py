"""Rewrites a manifest for one run: its commands traced or repeated, and its order fixed."""

import os
import shlex
import shutil
import subprocess
from collections.abc import Collection, Mapping
from typing import Literal, NamedTuple

from revl.core.planner import Use
from revl.manifest.model import Command, Component, Manifest, Step
from revl.verify.schedules import Actor, Schedule
from revl.verify.tracing.accesses import FILTER_OPTIONS
from revl.verify.tracing.syscalls import FORMAT_OPTIONS

Phase = Literal["up", "down"]  # a `run` counts as up
PHASES: tuple[Phase, ...] = ("up", "down")

# -DD keeps the command as revl's own child, and does not wait for what it leaves running.
_OPTIONS = ("-DD", "--seccomp-bpf", *FORMAT_OPTIONS, *FILTER_OPTIONS)
_ONE_AT_A_TIME = Use("writes", ("revl verify",))

# Each script has the path of its record as $0, and the command as its arguments. A `down` can
# outlive the records' folder in the journal, and is then run plainly.
_PLAINLY = '[ -d "${0%/*}" ] || exec "$@"\n'
# The first line tells the trace where it starts. Without the second, `git status` is a writer.
_TRACED = 'cd "$PWD" || exit\nexport GIT_OPTIONAL_LOCKS=0\n'
_ONCE = 'exec "$@"'
# The first outputs stay in force. What a second `up` made under new ones, the second `down` undoes.
_TWICE: dict[Phase, str] = {
    "up": """"$@" || exit
[ ! -s "$REVL_OUTPUT" ] || cat "$REVL_OUTPUT" > "$0.first"
: > "$0.second"
REVL_OUTPUT="$0.second" "$@" > "$0.log" 2>&1
echo $? > "$0.status"
""",
    "down": """"$@" || exit
[ ! -s "${0%.down}.up.second" ] || while IFS= read -r line; do
    case $line in [A-Za-z_]*=?*) export "$line" ;; esac
done < "${0%.down}.up.second"
"$@" > "$0.log" 2>&1
echo $? > "$0.status"
""",
}


def find_strace(folder: str) -> tuple[str | None, str]:
    """Returns the path of strace, or the reason why it cannot be used."""
    path, trace = shutil.which("strace"), f"{folder}/trial"
    if path is None:
        return None, "strace is not installed"
    trial = subprocess.run(
        [path, *_OPTIONS, "-o", trace, "/bin/sh", "-c", ":"],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    if trial.returncode or not os.path.getsize(trace):
        complaint = trial.stderr.strip().rpartition("\n")[2]
        return None, f"strace cannot trace here ({complaint})"
    return os.path.abspath(path), ""


class Instrumentation(NamedTuple):
    folder: str  # for the records
    strace: str | None
    schedule: Schedule | None  # None overlaps as a boot does
    repeated: Collection[Actor]
    lent: tuple[int, str] | None  # a component, and a need that it lacks
    limits: Mapping[Actor, float]  # these end a command that waits for a later one
    kept: Collection[Actor]  # steps that are not run again over what they created

    def record(self, actor: Actor, phase: Phase) -> str:
        return f"{self.folder}/{actor.component}.{actor.step}.{phase}"

    def apply(self, manifest: Manifest) -> Manifest:
        components = [self._component(*item) for item in enumerate(manifest.components.values())]
        if self.schedule:
            components = [components[number] for number in self.schedule[0]]
        return manifest._replace(components={one.name: one for one in components})

    def _component(self, number: int, component: Component) -> Component:
        whole, ready, steps = Actor(number), component.ready, list(component.steps)
        for place, step in enumerate(steps):
            name = step.name or (str(place) if len(steps) > 1 else None)
            steps[place] = self._step(Actor(number, place), step)._replace(name=name)
        if ready and whole in self.limits:
            ready = ready._replace(timeout=min(ready.timeout, self.limits[whole]))
        if self.schedule:
            steps = [steps[place]._replace(uses=None) for place in self.schedule[1 + number]]
        lent = [self.lent[1]] if self.lent and self.lent[0] == number else []
        return component._replace(
            needs=(*component.needs, *lent),
            steps=tuple(steps),
            run=component.run and self._wrap(component.run, whole, "up"),
            ready=ready,
            # What an altered command makes must not reach the cache, as a server's data would.
            server=component.server and component.server._replace(inputs=()),
            restart="never",  # a second start would hide what the first lacked
            health=None,
            uses=(_ONE_AT_A_TIME,) if self.schedule else component.uses,
        )

    def _step(self, actor: Actor, step: Step) -> Step:
        if step.is_built_in:  # revl's own commands are not under test
            return step
        times = 2 if actor in self.repeated else 1
        limits = [limit for limit in (step.timeout, self.limits.get(actor)) if limit]
        return step._replace(
            up=":" if actor in self.kept else self._wrap(step.up, actor, "up"),
            down=step.down and self._wrap(step.down, actor, "down"),
            timeout=times * min(limits) if limits else None,
            down_timeout=times * step.down_timeout,
            inputs=() if step.role else step.inputs,
            cache=False,
            retries=0,  # a second try would hide what the first lacked
        )

    def _wrap(self, command: Command, actor: Actor, phase: Phase) -> Command:
        words = ("/bin/sh", "-c", command) if isinstance(command, str) else command
        script = _TWICE[phase] if actor in self.repeated else _ONCE
        if self.strace:
            tracer, inner = shlex.join((self.strace, *_OPTIONS)), _TRACED + script
            script = f'exec {tracer} -o "$0" /bin/sh -c {shlex.quote(inner)} "$0" "$@"'
        return ("/bin/sh", "-c", _PLAINLY + script, self.record(actor, phase), *words)
