"""A mistyped name in a table never skips an approval or loses an edit."""

import asyncio
import warnings

import pytest
from agent_workspace import EDITS, edits, named

import revl
from revl.agents.gate.tool_names import strays

WRITES = {"writes": ["{path:path}"]}
REST_READS = {"*": {"reads": ["*"]}}


@pytest.mark.parametrize("name", ["sh*", "**", "shel?", "sh[e]ll", "a|b", "a, b", "{a,b}", " *"])
def test_a_pattern_is_not_a_name(name):
    for entry in ({"approval": True}, revl.emission(approval=True)(lambda: None)):
        with pytest.raises(ValueError, match="not a pattern"):
            revl.Gate({name: entry})


@pytest.mark.parametrize(
    "name",
    [
        "Edit_File",
        "editFile",
        "EDITFILE",
        "edit-file",
        "edti_file",
        "edit_fil",
        "edit_files",
        "edit_fale",
        "edit",
        "file_edit",
        "fs.edit_file",
        "edit_text_file",
    ],
)
def test_names_that_look_alike(name):
    [stray] = strays([name, "*"], ["read_file", "edit_file"])
    assert (stray.lookalikes, stray.hint) == (["edit_file"], "; did you mean 'edit_file'?")


def test_other_tools_of_a_family_and_tools_with_an_entry_are_no_lookalikes():
    table = ["edit_file", "write_file", "create_file", "Shell", "shell"]
    assert [stray.lookalikes for stray in strays(table, ["read_file", "shell"])] == [[]] * 4


@pytest.mark.parametrize("share", [dict, revl.Gate], ids=["table", "shared gate"])
@pytest.mark.parametrize(
    ("table", "is_decorated", "harm"),
    [
        ({"Edit": {"approval": True}}, False, "without approval"),
        ({"Edit": {"approval": True}}, True, "without approval"),
        ({"edit_file": WRITES, **REST_READS}, False, "declared by"),
    ],
)
def test_a_harmful_typo_stops_every_call(agent, work, share, table, is_decorated, harm):
    ran = []

    def first() -> None:
        """Look."""
        ran.append(True)

    tools = [first, work.edit if is_decorated else work.undeclared[0]]
    with pytest.raises(ValueError, match=f"no such tool, and its tool 'edit' .*{harm}"):
        asyncio.run(agent(tools, [("first", {}), *EDITS], {"declarations": share(table)}).run())
    assert (ran, work.text) == ([], "")


def test_a_harmless_lookalike_is_an_error_only_in_the_agents_own_table(agent, work):
    table = {"edit_file": WRITES}
    with pytest.raises(ValueError, match="'edit' has no declaration"):
        asyncio.run(agent(work.undeclared, EDITS, {"declarations": table}).run())
    asyncio.run(agent(work.undeclared, EDITS, {"declarations": revl.Gate(table)}).run())
    assert work.text == "12"


@pytest.mark.parametrize(("share", "count"), [(dict, 1), (revl.Gate, 0)])
def test_another_unknown_name_warns_once_unless_the_gate_is_shared(agent, work, share, count):
    table = {"edit": WRITES, "edit_all": WRITES, **REST_READS}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        asyncio.run(agent(work.undeclared, EDITS, {"declarations": share(table)}).run())
    assert sum("tools.edit_all: the agent has no" in str(one.message) for one in caught) == count
    assert work.text == "12"


def test_approval_for_the_rest_covers_a_decorated_tool_but_not_a_named_one(agent, work):
    table = {"*": {"approval": True}}
    made = agent(work.tools, edits("1"), {"declarations": table})
    assert (asyncio.run(made.run()), work.text) == (["id0"], "")
    made = agent(work.tools, edits("1"), {"declarations": {**table, "edit": WRITES}})
    assert (asyncio.run(made.run()), work.text) == ([], "1")


def test_approval_is_refused_for_a_tool_that_bypasses_the_gate():
    from agents import ShellTool, function_tool

    from revl.openai_agents import gated

    gate = revl.Gate({"shell": {"approval": True}})
    for declarations in (gate, {"*": {"approval": True}}):
        with pytest.raises(ValueError, match="ShellTool does not pass through the gate"):
            gated([ShellTool(executor=str)], declarations)
    asking = ShellTool(executor=str, needs_approval=True)
    assert gated([asking], gate) == [asking]
    assert gated([function_tool(named("shell", lambda: ""))], gate)[0].needs_approval is True


@pytest.mark.parametrize("share", [dict, revl.Gate], ids=["table", "shared gate"])
def test_approval_for_a_tool_that_is_missing_is_an_error_unless_it_is_optional(agent, work, share):
    table = share({"shell": {"approval": True}})
    with pytest.raises(ValueError, match=r"tools\.shell: .*no such tool.*`optional`"):
        asyncio.run(agent(work.tools, EDITS, {"declarations": table}).run())
    table = share({"shell": {"approval": True, "optional": True}})
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        asyncio.run(agent(work.tools, EDITS, {"declarations": table}).run())
    assert (work.text, [one for one in caught if "revl" in str(one.message)]) == ("12", [])
