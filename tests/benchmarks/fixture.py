"""What the pytest fixture costs beyond `revl run`, and what the plugin costs when it is unused."""

import sys

from measuring import interleaved, show, timed
from sandbox import REVL, scratch

MANIFEST = """
[component.scratch]
up = "true"
down = "true"
[component.api]
needs = "scratch"
ports = ["PORT"]
run = "echo serving; exec sleep 1000"
ready = { log = "serving" }
"""
# Other plugins would add only noise.
PYTEST = [sys.executable, "-m", "pytest", "-q", "--disable-plugin-autoload"]


def bench_fixture(rounds):
    with scratch() as box:
        box.write(MANIFEST).write("def test_it(): pass", "test_plain.py")
        box.write("def test_it(revl_stack): pass", "test_fixture.py")
        many = "import pytest\n@pytest.mark.parametrize('n', range(1000))\ndef test_it(n{}): pass"
        box.write(many.format(""), "test_many.py")
        box.write(many.format(", revl_stack"), "test_many_with_it.py")
        plain, plugged = [*PYTEST, "test_plain.py"], [*PYTEST, "-p", "revl.pytest_plugin"]

        def measure():
            seconds = {
                "pytest": timed(box, plain),
                "pytest_with_the_plugin_unused": timed(box, [*plugged, "test_plain.py"]),
                "revl_run_--_pytest": timed(box, [*REVL, "run", "--", *plain]),
                "pytest_with_the_fixture": timed(box, [*plugged, "test_fixture.py"]),
            }
            alone, unused, under_run, fixture = seconds.values()
            added = {
                "the_fixture_adds": fixture - under_run,
                "the_unused_plugin_adds": unused - alone,
            }
            without, with_it = (
                timed(box, [*plugged, name]) for name in ("test_many.py", "test_many_with_it.py")
            )
            added["it_adds_to_1,000_more_tests"] = (with_it - without) - (fixture - unused)
            return seconds | added

        show("One test, on a task and a service (s)", **interleaved(rounds, measure))
