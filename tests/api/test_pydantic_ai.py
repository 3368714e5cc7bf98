"""A real agent with a scripted model."""

import asyncio
from dataclasses import dataclass

import pytest
from pydantic_ai import (
    Agent,
    DeferredToolRequests,
    DeferredToolResults,
    FunctionToolset,
    ModelResponse,
    RunContext,
    TextPart,
    Tool,
    ToolCallPart,
)
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.models.function import FunctionModel

import revl
from revl.pydantic_ai import Emissions

EDITS = [("edit", {"path": "a", "text": "1"}), ("edit", {"path": "./a", "text": "2"})]
READS = [("read", {"path": "b"}), ("read", {"path": "c"})]


class Workspace:
    def __init__(self, root):
        self.root = root
        self.readers = asyncio.Barrier(2)
        (root / "a").write_text("")

        @revl.emission(writes="files/{path:path}")
        async def edit(ctx: RunContext, path: str, text: str) -> str:
            before = (root / path).read_text()
            await asyncio.sleep(0.05 if text == "1" else 0)  # so the later edit would end first
            (root / path).write_text(before + text)
            return "done"

        @revl.emission(reads="files/{path:path}")
        async def read(path: str) -> str:
            await asyncio.wait_for(self.readers.wait(), 20)
            return path

        self.edit, self.read = edit, read

    def agent(self, calls, tools=(), capabilities=None, **options):
        def model(messages, _):
            if len(messages) > 1:
                return ModelResponse([TextPart("finished")])
            return ModelResponse([ToolCallPart(*call, f"id{n}") for n, call in enumerate(calls)])

        return Agent(
            FunctionModel(model),
            tools=[self.edit, self.read, *tools],
            output_type=[str, DeferredToolRequests],
            capabilities=[Emissions(self.root)] if capabilities is None else capabilities,
            **options,
        )

    @property
    def text(self):
        return (self.root / "a").read_text()


@pytest.fixture
def work(tmp_path):
    return Workspace(tmp_path)


def run(agent, prompt="go", **options):
    return asyncio.run(agent.run(prompt, **options))


def test_without_revl_an_edit_is_lost(work):
    run(work.agent(EDITS, capabilities=[]))
    assert work.text != "12"


@pytest.mark.parametrize(
    "between",
    [[], [("unknown", {"path": "a"})], [("edit", {"path": "a"})], [("edit", "{not json")]],
    ids=["nothing", "an unknown tool", "bad arguments", "broken arguments"],
)
def test_edits_of_one_file_survive_in_order_while_reads_overlap(work, between):
    assert run(work.agent([READS[0], EDITS[0], *between, EDITS[1], READS[1]])).output == "finished"
    assert work.text == "12"


def test_a_call_that_needs_approval_holds_up_nobody_and_resumed_calls_keep_their_order(work):
    guarded = Tool(work.edit, name="guarded", requires_approval=True)
    edits = [("guarded", {"path": "a", "text": text}) for text in "1x2"]
    agent = work.agent(
        [READS[0], *edits, ("edit", {"path": "a", "text": "0"}), READS[1]], [guarded]
    )
    first = run(agent)
    assert (len(first.output.approvals), work.text) == (3, "0")
    answers = DeferredToolResults(approvals={"id3": True, "id2": False, "id1": True})
    resumed = run(agent, None, message_history=first.all_messages(), deferred_tool_results=answers)
    assert (resumed.output, work.text) == ("finished", "012")


def test_revls_own_approval_becomes_the_agents(work):
    paid = []

    @revl.emission(writes="account", approval=True)
    def pay() -> None:
        paid.append(1)

    agent = work.agent([("pay", {})], [pay])
    first = run(agent)
    assert paid == []
    answers = first.output.build_results(approve_all=True)
    run(agent, None, message_history=first.all_messages(), deferred_tool_results=answers)
    assert paid == [1]


def test_an_undeclared_tool_runs_alone(work):
    seen = []

    def look() -> None:
        seen.append(work.text)

    run(work.agent([EDITS[0], ("look", {}), EDITS[1]], [look]))
    assert seen == ["1"]


def test_another_capability_that_awaits_does_not_reorder_calls(work):
    @dataclass
    class Slow(AbstractCapability):
        async def wrap_tool_execute(self, ctx, *, call, tool_def, args, handler):
            await asyncio.sleep(0.1 if args["text"] == "1" else 0)
            return await handler(args)

    run(work.agent(EDITS, capabilities=[Slow(), Emissions(work.root)]))
    assert work.text == "12"


def test_the_agents_own_cap_on_tools_keeps_the_order(work):
    edits = [("edit", {"path": "a", "text": text}) for text in "12345"]
    run(work.agent(edits, max_tool_concurrency=2))
    assert work.text == "12345"


def test_declarations_are_found_through_a_wrapped_toolset(work):
    toolset = FunctionToolset([work.read]).prefixed("fs")
    agent = work.agent([(f"fs_{name}", args) for name, args in READS], toolsets=[toolset])
    assert run(agent).output == "finished"


def test_a_tool_that_calls_tools_does_not_wait_for_itself(work):
    async def batch(ctx: RunContext) -> None:
        await asyncio.gather(*(ctx.tool_manager.handle_call(ToolCallPart(*call)) for call in EDITS))

    run(work.agent([("batch", {})], [batch]))
    assert work.text == "12"
