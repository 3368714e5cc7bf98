"""The time of each command, against 0.1.0."""

import itertools
import shutil

import peers
from measuring import interleaved, ratios, show, timed
from sandbox import REVL, scratch

# In an order in which each can follow the one before.
EVERY_COMMAND = {
    "--version": "--version",
    "--help": "--help",
    "schema": "schema",
    "plan": "plan",
    "boot --dry-run": "boot --dry-run",
    "run, from nothing": "run -- true",
    "boot": "boot",
    "boot, unchanged": "boot",
    "run, on a live stack": "run -- true",
    "status": "status",
    "status --json": "status --json",
    "env": "env",
    "logs --tail 1": "logs --tail 1",
    "logs": "logs",
    "timeline": "timeline",
    "exec": "exec s0 -- true",
    "stop": "stop s0",
    "start": "start s0",
    "restart": "restart s0",
    "emit": "emit steps.toml",
    "cache": "cache",
    "teardown": "teardown",
    "teardown, with nothing up": "teardown",
}
SINCE_THE_FIRST_RELEASE = ("exec", "stop", "start", "cache")


def against_first_release(title, rounds, prepare, measure):
    """`measure` gets a box and a `revl`, and yields each name and its seconds."""
    with scratch() as new, scratch() as old:
        prepare(new)
        prepare(old)

        def both():
            seconds = {}
            for ours, theirs in zip(
                measure(new, REVL), measure(old, peers.first_release()), strict=True
            ):
                seconds |= {(ours[0], "new"): ours[1], (theirs[0], "old"): theirs[1]}
            return seconds

        seconds = interleaved(rounds, both)
    figures = {}
    for name in dict.fromkeys(name for name, _ in seconds):
        ours, theirs = seconds[name, "new"], seconds[name, "old"]
        figures[name] = f"{ours:.3f}" + (f"  {theirs:.3f}  {ours / theirs:.2f}" if theirs else "")
    show(f"{title} (s, s in 0.1.0, ratio)", **figures)


def bench_start(rounds):
    task, numbers = "[component.task]\nup = 'echo {}'\n".format, itertools.count()

    def measure(box, revl):
        for name, word in (("seen before", "hello"), ("new", next(numbers))):
            box.write(task(word))
            yield f"boot, its manifest {name}", timed(box, [*revl, "boot"])
            for command in ("status", "env", "logs --tail 1") if name == "new" else ():
                yield command, timed(box, [*revl, *command.split()])
            timed(box, [*revl, "teardown"])
            if name == "new":
                yield "teardown, with nothing up", timed(box, [*revl, "teardown"])
                box.write(task("hello"))
                timed(box, [*revl, "run", "true"])

    against_first_release("One task", 4 * rounds, lambda box: None, measure)


def bench_commands(rounds):
    def measure(box, revl):
        shutil.rmtree(box.folder / "empty", ignore_errors=True)
        (box.folder / "empty").mkdir()
        yield "init", timed(box, ["env", "-C", "empty", *revl, "init"])
        for name, line in EVERY_COMMAND.items():
            is_missing = revl is not REVL and name in SINCE_THE_FIRST_RELEASE
            yield name, 0.0 if is_missing else timed(box, [*revl, *line.split()])

    for services, tasks in ((1, 2), (100, 900)):

        def prepare(box, services=services, tasks=tasks):
            service = "[component.s{}]\nrun = 'seq 1000; exec sleep 1000'\nready.log = '^1000$'\n"
            task = "[component.t{}]\nneeds = 's{}'\nup = 'echo up'\ndown = 'true'\n"
            tables = [task.format(n, n % services) for n in range(tasks)]
            box.write("".join([*map(service.format, range(services)), *tables]))
            box.write("[[step]]\nup = 'true'\n" * services, "steps.toml")

        against_first_release(f"{services + tasks} components", rounds, prepare, measure)


def bench_verify(rounds):
    for size in (3, 30):
        text = "".join(
            f"[component.t{n}]\nup = 'touch {n}'\ndown = 'rm {n}'\n" for n in range(size)
        )
        against_first_release(
            f"{size} tasks",
            rounds,
            lambda box, text=text: box.write(text),
            lambda box, revl: [("verify", timed(box, [*revl, "verify", "--yes", "--seed", "1"]))],
        )


def bench_inputs(rounds):
    task = "[component.build]\nup = 'true'\nidempotent = true\n"
    with scratch() as with_them, scratch() as without:
        for n in range(20_000):
            (with_them.folder / f"src/{n // 50}").mkdir(parents=True, exist_ok=True)
            with_them.write(f"{n}\n" * 200, f"src/{n // 50}/{n}.txt")
        boxes = {
            "with_them": with_them.write(task + "inputs = ['src']"),
            "without": without.write(task),
        }
        for box in boxes.values():
            box.revl("boot")
        seconds = interleaved(
            4 * rounds, lambda: {name: timed(box, [*REVL, "boot"]) for name, box in boxes.items()}
        )
        for box in boxes.values():
            box.revl("teardown")
    title = "An unchanged boot with 20,000 files in `inputs` (s)"
    show(title, **seconds, **ratios(seconds, tuple(boxes)))
