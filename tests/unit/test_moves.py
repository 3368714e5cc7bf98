"""Each cell of the table of changes: what differs, against the kind of step that meets it."""

import pytest

from revl.decisions.boot_plan import plan_boot
from revl.decisions.component_diff import Goal, diff_of
from revl.decisions.edits import match_steps
from revl.manifest.loader import load_manifest
from revl.manifest.model import Step
from revl.manifest.variables.environment import Caller, Context, Resolver
from revl.state.journal.journal import Journal
from revl.state.journal.records import (
    Actual,
    ComponentRecord,
    Owner,
    Phase,
    Records,
    ServiceRecord,
    State,
    StepRecord,
    Wanted,
)

STACK = """
env = { TOP = "1", PATH = "${PATH}:bin", BUILT = "${PART}/x", PART = "p" }
env_file = "vars"
[component.base]
ports = "BASE_PORT"
up = "give"
outputs = "GIVEN"
[component.unrelated]
ports = "OTHER_PORT"
[component.it]
needs = "base"
ports = "PORT"
env = { OWN = "1", NAMED = "1", MIXED = "${LEVEL:-1}" }
cwd = "."
user = ""
up = "make $NAMED $MIXED $FILED $BUILT $GIVEN $BASE_PORT $PATH"
KIND
run = "serve"
ready = { log = "ready", timeout = 5 }
[component.above]
needs = "it"
up = "true"
down = "true"
"""
KINDS = {
    "with down": 'down = "unmake"',
    "idempotent with down": 'down = "unmake"\nidempotent = true',
    "idempotent": "idempotent = true",
    "plain": "",
}
RECORD, RESTART = ("record",) * 4, ("restart",) * 4
NOTHING, REDO = ("",) * 4, ("down, up, restart",) * 2 + ("up, restart",) * 2
REFRESH = ("restart, stale", "restart, stale", "up, restart", "restart, stale")
# What differs: an edit of the manifest, or something else. Then the move, for each of KINDS.
TABLE = {
    "nothing": ({}, NOTHING),
    "a probe": (('log = "ready"', 'log = "up"'), RECORD),
    "a probe's time limit": (("timeout = 5", "timeout = 6"), RECORD),
    "health": (("run =", "health = { tcp = 80 }\nrun ="), RECORD),
    "restart": (("run =", "restart = 'always'\nrun ="), RECORD),
    "stop": (("run =", "stop = 'x'\nstop_signal = 'INT'\nstop_timeout = 1\nrun ="), RECORD),
    "a time limit": (("run =", "timeout = 9\nrun ="), RECORD),
    "a capability": (("run =", "writes = 'db'\nrun ="), RECORD),
    "the same cwd, spelled otherwise": (('cwd = "."', 'cwd = "./"'), RECORD),
    "run": (('"serve"', '"serve more"'), RESTART),
    "ports": (('ports = "PORT"', 'ports = ["PORT", "MORE"]'), RESTART),
    "needs": (
        ('needs = "base"', 'needs = ["base", "unrelated"]'),
        ("restart", "restart", "up, restart", "restart"),
    ),
    "its own variable": (('OWN = "1"', 'OWN = "2"'), REFRESH),
    "a top-level variable": (('TOP = "1"', 'TOP = "2"'), REFRESH),
    "a new variable": (('TOP = "1"', 'TOP = "1", NEW = "1"'), REFRESH),
    "a variable of the env file": ({"vars": "FILED=1\nUNNAMED=2"}, REFRESH),
    "up": (('"make ', '"remake '), REDO),
    "cwd": (('cwd = "."', 'cwd = "sub"'), REDO),
    "user": (('user = ""', 'user = "nobody"'), REDO),
    "a variable that it names": (('NAMED = "1"', 'NAMED = "2"'), REDO),
    "one that a named one is built from": (('PART = "p"', 'PART = "q"'), REDO),
    "a named variable of the env file": ({"vars": "FILED=2\nUNNAMED=1"}, REDO),
    "the caller's variable, expanded": ({"caller": {"LEVEL": "2"}}, REFRESH),
    "the caller's PATH": ({"caller": {"PATH": "/venv:/bin"}}, REFRESH),
    "the caller's variable, not expanded": ({"caller": {"FILED": "2", "OTHER": "2"}}, NOTHING),
    "a needed port": ({"ports": {"BASE_PORT": 9}}, REFRESH),
    "an unrelated port": ({"ports": {"OTHER_PORT": 9}}, NOTHING),
    "a new unrelated port": (('"OTHER_PORT"', '["OTHER_PORT", "NEW_PORT"]'), NOTHING),
    "an output": ({"given": "other"}, REFRESH),
}


class Booted:
    """The records that a boot of this manifest leaves."""

    def __init__(self, folder, text):
        self.folder, self.text, self.records = folder, text, Records()
        self.journal = Journal(self.records)
        manifest, context, resolver = self.load()
        for component in manifest.components.values():
            record = ComponentRecord(
                *self.journal.new_serials(1), component, context, state=State.UP
            )
            steps, outputs = {}, {}
            for position, step in enumerate(component.steps):
                outputs |= dict.fromkeys(step.outputs, "given")
                inherited = self.records.inherited_by(component, outputs)
                environment = resolver.for_step(component, step, context, inherited)
                steps[position] = StepRecord(
                    position, Phase.UP_DONE, environment, "/", dict(outputs)
                )
            inherited = self.records.inherited_by(component, outputs)
            environment = resolver.for_service(component, context, inherited)
            service = ServiceRecord(Wanted.UP, Actual.RUNNING, environment=environment)
            self.journal.declare(record._replace(service=service), steps)

    def load(self, vars="FILED=1\nUNNAMED=1", caller=(), ports=()):
        (self.folder / "revl.toml").write_text(self.text)
        (self.folder / "vars").write_text(vars)
        variables = {"PATH": "/bin", **dict(caller)}
        manifest = load_manifest(str(self.folder / "revl.toml"), variables)
        numbers = {name: sum(name.encode()) for name in manifest.settings.ports} | dict(ports)
        context = Context(manifest.settings, Caller(variables, 0, 0))
        return manifest, context, Resolver("id", numbers, lambda _: {})

    def change(self, difference):
        """The moves for `it`, and the plan for the whole boot."""
        if isinstance(difference, tuple):
            assert difference[0] in self.text
            self.text, difference = self.text.replace(*difference), {}
        if given := difference.get("given"):
            self.journal.update_step("base", 0, outputs={"GIVEN": given})
        manifest, context, resolver = self.load(
            **{k: v for k, v in difference.items() if k != "given"}
        )
        goal = Goal(manifest.components["it"], context)
        moves = diff_of(self.records.components["it"], goal, self.records, resolver)
        return moves, plan_boot(self.records, manifest, context, resolver, (), Owner.BOOT)


def in_words(moves):
    words = {"down": moves.undo, "up": moves.to_run, "restart": moves.restarts_service}
    words["stale"] = moves.stale
    return ", ".join(word for word in words if words[word]) or "record" * (not moves.is_recorded)


@pytest.mark.parametrize("what", TABLE)
def test_each_cell(what, tmp_path):
    difference, row = TABLE[what]
    for (kind, keys), expected in zip(KINDS.items(), row, strict=True):
        moves, plan = Booted(tmp_path, STACK.replace("KIND", keys)).change(difference)
        assert in_words(moves) == expected, kind
        # What needs it goes down only with a `down`, and is refreshed only after an `up`.
        assert ("above" in plan.undo) == ("down" in expected), kind
        assert moves.refreshes_dependants == ("up" in expected), kind


@pytest.mark.parametrize("edit", ['down = "other"', 'down = "unmake"\nvolatile = true', ""])
def test_a_downs_text_and_flags_are_only_recorded(tmp_path, edit):
    booted = Booted(tmp_path, STACK.replace("KIND", KINDS["with down"]))
    assert in_words(booted.change(('down = "unmake"', edit))[0]) == "record"


def test_a_new_down_gets_the_new_variable_that_it_names(tmp_path):
    booted = Booted(tmp_path, STACK.replace("KIND", KINDS["with down"]))
    booted.text = booted.text.replace('OWN = "1"', 'OWN = "1", DIR = "/data"')
    moves, _ = booted.change(('"unmake"', '"rm -rf $DIR/"'))
    assert not moves.undo and moves.steps[0].environment.variables["DIR"] == "/data"


LIST = "".join(f"[[component.it.step]]\nup = '{up}'\ndown = 'un{up}'\n" for up in "abc")


@pytest.mark.parametrize(
    ("edit", "undo", "to_run"),
    [
        (("up = 'b'", "up = 'B'"), (1, 2), (1, 2)),
        (("up = 'b'", "up = 'new'\n[[component.it.step]]\nup = 'b'"), (), (1,)),
        (("up = 'b'\ndown = 'unb'\n[[component.it.step]]\n", ""), (1, 2), (1,)),
        (("up = 'b'", "up = 'b'\nname = 'named'"), (), ()),
    ],
)
def test_a_redo_takes_the_later_steps_along_and_an_insertion_takes_none(
    tmp_path, edit, undo, to_run
):
    moves, _ = Booted(tmp_path, LIST).change(edit)
    assert (moves.undo, moves.to_run) == (undo, to_run)


def test_steps_are_matched_by_name_then_by_up_then_by_place():
    old = [Step("a", name="first"), Step("b"), Step("c"), Step("b")]
    new = [Step("b"), Step("C"), Step("x"), Step("b"), Step("A", name="first")]
    assert match_steps(old, new) == {4: 0, 0: 1, 3: 3, 1: 2}


@pytest.mark.parametrize(
    ("keys", "needs", "goes_down"),
    [("down = 'x'", "[]", False), ("down = 'x'", "'new'", True), ("", "'new'", False)],
)
def test_what_needed_a_removed_component_stays_unless_that_was_undone_and_renamed(
    tmp_path, keys, needs, goes_down
):
    booted = Booted(tmp_path, f"[component.old]\nup = 'x'\n{keys}\n[component.it]\nneeds = 'old'")
    booted.text = booted.text.replace("component.old", "component.new")
    _, plan = booted.change(("needs = 'old'", f"needs = {needs}"))
    assert set(plan.undo) == ({"old", "it"} if goes_down else {"old"})
