"""Inside an emit or a gate, a function that needs approval never runs without it."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial

import pytest

import revl


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid):
    @revl.emission(writes="account", approval=True)
    def pay(amount):
        paid.append(amount)

    return pay


def test_a_gate_without_approve_refuses(pay, paid):
    for gate, function in [
        (revl.Gate(), pay),
        (revl.Gate(), partial(pay)),
        (revl.Gate(), lambda amount: pay(amount)),
        (revl.Gate({"pay": {"approval": True}}), lambda amount: paid.append(amount)),
    ]:
        with pytest.raises(revl.NotApproved):
            asyncio.run(gate.run("pay", {"amount": 1}, function))
    assert paid == []


@pytest.mark.parametrize("is_approved", [False, True])
def test_a_thread_is_no_way_around_approval(pay, paid, is_approved):
    async def in_an_executor():
        await asyncio.get_running_loop().run_in_executor(None, pay, 1)

    def in_a_pool(wrap):
        with ThreadPoolExecutor() as pool:
            pool.submit(wrap(pay), 1).result()

    gate = revl.Gate({"tool": {"approval": is_approved}}, approve=lambda _: True)
    for tool in (in_an_executor, partial(in_a_pool, revl.in_this_call)):
        with nullcontext() if is_approved else pytest.raises(revl.NotApproved):
            asyncio.run(gate.run("tool", {}, tool))
    with pytest.raises(revl.NotApproved, match="in_this_call"):
        asyncio.run(gate.run("tool", {}, partial(in_a_pool, lambda function: function)))
    assert paid == ([1, 1] if is_approved else [])
    in_a_pool(lambda function: function)  # while no call is running


@pytest.mark.parametrize("is_async", [False, True])
def test_a_gate_asks_and_only_true_approves(pay, paid, is_async):
    def approve(call):
        assert (call.name, call.function) == ("transfer", pay)
        return {1: True, 2: False, 3: "n"}[call.kwargs["amount"]]

    async def approve_later(call):
        return approve(call)

    async def main():
        gate = revl.Gate(approve=approve_later if is_async else approve)
        calls = [gate.run("transfer", {"amount": amount}, pay) for amount in (2, 3, 1)]
        return await asyncio.gather(*calls, return_exceptions=True)

    assert list(map(type, asyncio.run(main()))) == [revl.NotApproved, revl.NotApproved, type(None)]
    assert paid == [1]


def test_a_block_is_asked_about_and_its_approval_ends_with_it(pay, paid):
    gate = revl.Gate({"pay": {"approval": True}}, approve=lambda call: call.kwargs["amount"] < 5)
    with gate.enter("pay", {"amount": 1}):
        pay(1)
        with gate.enter("inner", {}), pytest.raises(revl.NotApproved):
            pay(2)
    with pytest.raises(revl.NotApproved), gate.enter("pay", {"amount": 9}):
        paid.append(9)
    with gate.enter("other", {}), pytest.raises(revl.NotApproved):
        pay(3)
    pay(4)  # outside any gate it is an ordinary function
    assert paid == [1, 4]


def test_emit_asks_about_a_function_that_is_handed_on_and_refuses_a_hidden_one(pay, paid):
    async def in_a_pool(function):
        await asyncio.get_running_loop().run_in_executor(None, function)

    async def main(**options):
        calls = [
            revl.call(asyncio.to_thread, pay, 1),
            revl.call(in_a_pool, partial(pay, 2)),
            revl.call(lambda: pay(3)),
        ]
        return (await revl.emit(calls, on_error="continue", **options)).results

    assert list(map(type, asyncio.run(main()))) == [revl.NotApproved] * 3
    assert paid == []
    assert isinstance(asyncio.run(main(approve=lambda call: True))[2], revl.NotApproved)
    assert paid == [1, 2]


def test_a_gate_keeps_to_the_timeout_of_an_async_function():
    stuck = revl.emission(timeout=0.01)(asyncio.sleep)
    with pytest.raises(TimeoutError, match="nap timed out"):
        asyncio.run(revl.Gate().run("nap", {"delay": 5}, stuck))
