"""Finds another stack that is using the paths that a step is about to rebuild."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from revl.decisions.fingerprints import VARIABLE, first_difference, without_doubt
from revl.host.files.folders import is_inside
from revl.host.process.ledger import attempts_in
from revl.manifest.model import Variables
from revl.state.cache.step_stamps import real_paths
from revl.state.journal.records import Phase, State, StepRecord
from revl.state.locations.neighbours import Neighbour


class Rival(NamedTuple):
    cause: str
    will_end: bool  # so it is worth waiting for
    advice: str = ""


def rival_for(
    paths: Sequence[str],
    fingerprint: Variables,
    others: Sequence[Neighbour],
    host: str,
    is_private: bool,
) -> Rival | None:
    """One that will not end comes first."""
    rivals = []
    for other in others:
        if other.records.facts.host != host:  # nothing of it has outlived the restart
            continue
        for path, done in _steps_at(paths, other):
            # The lock on a result dies with a supervisor, but that one's command may still run.
            if done.attempt and _is_running(done, other):
                rivals.append(Rival(f"a command of {other.title} is working on {path}", True))
            is_live = done.phase is Phase.UP_DONE and (not other.is_private or other.is_supervised)
            difference = first_difference(without_doubt(done.basis), fingerprint)
            if is_live and difference:
                cause = f"{other.title} is using {path}, and {difference} since that was made"
                will_end = other.is_private and not is_private
                rivals.append(Rival(cause, will_end, _advice(difference)))
    return min(rivals, key=lambda rival: rival.will_end, default=None)


def _advice(difference: str) -> str:
    if not difference.startswith(VARIABLE):
        return "Run `revl boot` to bring that stack up to date, or tear it down"
    name = difference.removeprefix(VARIABLE).split()[0]
    return (
        f"Give both stacks the same {name}, as by setting it in this component's `env`, or tear "
        "that one down. Apart from build variables such as NODE_ENV and APP_ENV, a step with "
        "`input_env` depends only on those that it or its commands name"
    )


def _steps_at(paths: Sequence[str], other: Neighbour) -> Iterator[tuple[str, StepRecord]]:
    for record in other.records.components.values():
        for position, done in record.steps.items():
            if record.state is State.LEFT and not done.attempt:
                continue
            for theirs in real_paths(done.folder, record.declaration.steps[position].creates):
                if any(is_inside(theirs, path) or is_inside(path, theirs) for path in paths):
                    yield theirs, done


def _is_running(done: StepRecord, other: Neighbour) -> bool:
    attempt = attempts_in(other.location.scratch).get(done.attempt)
    return bool(attempt and attempt.running_process())
