"""What every adapter promises, on real agents with a scripted model."""

import asyncio
import functools
import subprocess
import sys
import threading

import pytest
from agent_frameworks import FRAMEWORKS, WITH_SEND
from agent_workspace import EDITS, READS, TABLE, edits, named

import revl

ASYNC = [name for name in FRAMEWORKS if not name.endswith(", sync")]


def test_without_revl_an_edit_is_lost(agent, work):
    both_have_read = threading.Barrier(2)

    def edit(path: str, text: str) -> None:
        """Append."""
        before = work.text
        both_have_read.wait(20)
        (work.root / path).write_text(before + text)

    asyncio.run(agent([edit], EDITS, None).run())
    assert work.text in ("1", "2")


@pytest.mark.parametrize(
    "between",
    [[], [("unknown", {"path": "a"})], [("edit", {"path": "a"})], [("edit", {"path": {"x": 1}})]],
    ids=["nothing", "an unknown tool", "a missing argument", "an argument of another type"],
)
def test_edits_of_one_file_survive_in_order_while_reads_overlap(agent, work, between):
    calls = [EDITS[0], *between, READS[0], EDITS[1], READS[1]]
    assert asyncio.run(agent(work.tools, calls, work.setup).run()) == []
    assert (work.text, sorted(work.met)) == ("12", ["b", "c"])


@pytest.mark.parametrize("name", ASYNC)
def test_async_and_plain_tools_share_one_order(name, work):
    calls = [*edits("1", "async_edit"), *edits("2"), *edits("1"), *edits("3", "async_edit")]
    asyncio.run(FRAMEWORKS[name]([work.edit, work.async_edit], calls, work.setup).run())
    assert work.text == "1213"


def test_a_turn_longer_than_any_pool_of_threads_keeps_its_order(agent, work):
    text = "1abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLM"
    asyncio.run(agent(work.tools, edits(text), work.setup).run())
    assert work.text == text


def test_declarations_can_be_data(agent, work):
    setup = {"declarations": TABLE, "root": work.root}
    asyncio.run(agent(work.undeclared, [READS[0], *EDITS, READS[1]], setup).run())
    assert (work.text, len(work.met)) == ("12", 2)


def test_an_undeclared_tool_runs_alone(agent, work):
    seen = []

    def look() -> None:
        """Look."""
        seen.append(work.text)

    asyncio.run(agent([work.edit, look], [EDITS[0], ("look", {}), EDITS[1]], work.setup).run())
    assert seen == ["1"]


def test_only_approved_calls_run_once_each_and_in_order(agent, work):
    async def main():
        calls = [*edits("0"), *READS, *edits("1x2", "guarded")]
        made = agent(work.tools, calls, work.setup)
        assert "id3" in await made.run()
        assert work.text in ("", "0")
        assert await made.resume({"id3": True, "id4": False, "id5": True}) == []

    asyncio.run(main())
    assert (work.text, len(work.met)) == ("012", 2)


def test_approval_can_be_data_and_data_cannot_drop_it(agent, work):
    table = {"edit": {"approval": True}, "guarded": {"writes": ["{path:path}"]}}
    for name in table:
        made = agent(work.tools, edits("1", name), {"declarations": table})
        assert (asyncio.run(made.run()), work.text) == (["id0"], "")


def test_a_named_partial_of_a_tool_still_needs_approval(work):
    tool = named("append", functools.partial(work.guarded, "a"))
    tool.__qualname__ = "append"
    made = FRAMEWORKS["pydantic-ai"]([tool], [("append", {"text": "1"})], work.setup)
    assert (asyncio.run(made.run()), work.text) == (["id0"], "")


def test_a_sub_agent_on_the_same_gate_does_not_wait_for_its_caller(agent, work):
    setup = {"declarations": revl.Gate(root=work.root, limit=1)}

    def delegate() -> None:
        """Run another agent."""
        asyncio.run(agent(work.tools, EDITS, setup).run())

    calls = [*edits("0"), ("delegate", {}), *edits("3")]
    asyncio.run(agent([work.edit, delegate], calls, setup).run())
    assert work.text == "0123"


def test_one_gate_serves_agents_of_every_framework_at_once(work):
    setup = {"declarations": revl.Gate(root=work.root)}
    agents = [
        make(work.tools, edits(["1", f"<{n}", f"{n}>"]), setup)
        for n, make in enumerate(FRAMEWORKS.values())
    ]
    threads = [threading.Thread(target=asyncio.run, args=[made.run()]) for made in agents]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(work.text) == 5 * len(agents)
    assert all(f"<{n}" in work.text and f"{n}>" in work.text for n in range(len(agents)))


@pytest.mark.parametrize("name", ASYNC)
def test_a_cancelled_run_holds_up_nobody(name, work):
    setup = {"declarations": revl.Gate(root=work.root)}

    async def main():
        started = asyncio.Event()

        @revl.emission(writes="{path:path}")
        async def stuck(path: str) -> None:
            """Never end."""
            started.set()
            await asyncio.Event().wait()

        calls = [("stuck", {"path": "a"}), *edits("x")]
        first = asyncio.create_task(FRAMEWORKS[name]([stuck, work.edit], calls, setup).run())
        await started.wait()
        first.cancel()
        with pytest.raises(asyncio.CancelledError):
            await first
        await FRAMEWORKS[name](work.tools, [READS[0], *EDITS, READS[1]], setup).run()

    asyncio.run(main())
    assert (work.text, len(work.met)) == ("12", 2)


@pytest.mark.parametrize("name", ASYNC)
def test_a_plain_tool_that_is_cancelled_keeps_its_place_until_its_thread_ends(name, work):
    setup = {"declarations": revl.Gate(root=work.root)}
    started, may_end = threading.Event(), threading.Event()

    @revl.emission(writes="{path:path}")
    def slow(path: str) -> None:
        """Append, slowly."""
        before = work.text
        started.set()
        may_end.wait(20)
        (work.root / path).write_text(before + "0")

    async def main():
        calls = [("slow", {"path": "a"}), *edits("x")]
        first = asyncio.create_task(FRAMEWORKS[name]([slow, work.edit], calls, setup).run())
        await asyncio.to_thread(started.wait, 20)
        first.cancel()
        second = asyncio.create_task(FRAMEWORKS[name](work.tools, edits("2"), setup).run())
        await asyncio.wait([second], timeout=0.2)  # its chance to overtake
        may_end.set()
        await second
        with pytest.raises(asyncio.CancelledError):
            await first

    asyncio.run(main())
    assert work.text == "02"


def test_a_shared_gate_takes_no_second_root(agent, work):
    with pytest.raises(TypeError, match="its own `root`"):
        agent(work.tools, [], {"declarations": revl.Gate(), "root": work.root})


@pytest.mark.parametrize(
    ("module", "package"),
    [("pydantic_ai", "pydantic_ai"), ("langgraph", "langchain_core"), ("openai_agents", "agents")],
)
def test_a_missing_extra_is_named(module, package):
    program = f"import sys; sys.modules[{package!r}] = None; import revl.{module}"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert f"pip install '.[{module.replace('_', '-')}]'" in done.stderr.splitlines()[-1]


@pytest.mark.parametrize("is_approved", [True, False])
@pytest.mark.parametrize("name", WITH_SEND)
def test_no_edit_overtakes_a_call_that_waits_for_approval(name, work, is_approved):
    calls = [*edits("0"), *edits("1", "guarded"), *edits("2")]
    made = WITH_SEND[name](work.tools, calls, work.setup)
    assert asyncio.run(made.run()) == ["id1"]
    asyncio.run(made.resume({"id1": is_approved}))
    before = "01" if is_approved else "0"
    if name in ("pydantic-ai", "OpenAI Agents"):
        assert work.text == before
        assert "an earlier call had to wait for approval" in made.history
    else:
        assert work.text == before + "2"


@pytest.mark.parametrize("name", ASYNC)
def test_a_declared_timeout_cuts_an_async_tool_off(name, work):
    @revl.emission(writes="{path:path}", timeout=0.05)
    async def stuck(path: str) -> str:
        """Outlast the limit."""
        await asyncio.sleep(5)
        return work.edit(path, "late")

    made = FRAMEWORKS[name]([stuck, work.edit], [("stuck", {"path": "a"}), *edits("2")], work.setup)
    asyncio.run(made.run())
    assert work.text == "2"
    assert "timed out after 0.05" in made.history.lower()


def test_a_tool_cannot_call_a_function_that_needs_approval_unless_it_is_approved(agent, work):
    def indirect(path: str, text: str) -> str:
        """Call a guarded function."""
        try:
            return work.guarded(path, text)
        except revl.NotApproved:
            return "refused"

    asyncio.run(agent([indirect], edits("x", "indirect"), work.setup).run())
    made = agent([indirect], edits("1", "indirect"), {"declarations": {"*": {"approval": True}}})
    asyncio.run(made.run())
    asyncio.run(made.resume({"id0": True}))
    assert work.text == "1"
