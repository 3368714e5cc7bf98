import anyio
import pytest

import revl

pytestmark = pytest.mark.anyio


@revl.emission(writes="{key}")
async def put(store, key, value, also=None):
    store[key] = value
    store.update({also: value} if also else {})


@revl.emission(reads="{key}")
def get(store, key):
    return store.get(key)


@revl.emission(commutes="count")
async def count(store, pause):
    seen = store.get("count", 0)
    if pause:
        await anyio.lowlevel.checkpoint()
    store["count"] = seen + 1


@revl.emission(reads="count")
async def tell(store):
    store["told"] = store.get("told", 0) + 1
    revl.record(store["told"])


def scenario(*calls):
    def fresh():
        store = {}
        return [revl.call(function, store, *rest) for function, *rest in calls], store.copy

    return fresh


async def pair_of(*calls, **options):
    with pytest.raises(revl.CheckError) as caught:
        await revl.check(scenario(*calls), **{"on_error": "continue"} | options)
    return caught.value.pair, str(caught.value)


async def test_true_declarations_pass():
    calls = [(put, "a", 1), (get, "a"), (put, "b", 2), (count, False), (count, False), (get, "b")]
    await revl.check(scenario(*calls), on_error="continue")


@pytest.mark.parametrize("seed", range(3))
async def test_the_one_pair_among_many_is_named(seed):
    calls = [(put, f"key{number}", number) for number in range(8)]
    calls[2], calls[6] = (put, "a", 1, "b"), (get, "b")
    pair, message = await pair_of(*calls, seed=seed)
    assert pair == (2, 6) and "the result of call 6 is None, not 1" in message


async def test_the_snapshot_and_the_audit_count():
    assert "the snapshot" in (await pair_of((put, "a", 1, "c"), (put, "b", 2, "c")))[1]
    assert "the audit is [2, 1], not [1, 2]" in (await pair_of((tell,), (tell,)))[1]


async def test_a_commutes_that_is_not_atomic():
    pair, message = await pair_of((put, "a", 1), (count, True), (get, "b"), (count, True))
    assert pair == (1, 3) and "at once" in message


async def test_only_what_the_plan_allows_is_tried():
    await revl.check(scenario((put, "a", 1, "c"), (put, "b", 2, "c")))  # no undo, so no bet


async def test_a_scenario_that_cannot_be_compared_is_an_error():
    store = {}
    with pytest.raises(ValueError, match="does not start afresh"):
        await revl.check(lambda: ([revl.call(count, store, False)], lambda: store))
    with pytest.raises(ValueError, match="fails even in sequence"):
        await revl.check(scenario((get,)))
    with pytest.raises(TypeError, match="snapshot"):
        await revl.check(lambda: [revl.call(get, store, "a")])


def shop(undo_restores):
    def fresh():
        orders = {"7": "open", "8": "open", "9": "cancelled"}

        @revl.emission(writes="orders/{number}", idempotent=True, undo=True)
        async def cancel(number):
            earlier = orders[number] if undo_restores else "open"
            revl.on_undo(lambda: orders.update({number: earlier}))
            orders[number] = "cancelled"

        return [revl.call(cancel, number) for number in "7897"], orders.copy

    return fresh


async def test_an_undo_that_does_not_restore_the_earlier_state_is_named():
    await revl.check(shop(undo_restores=True), rounds=1)
    with pytest.raises(revl.CheckError, match=r"(?s)cancel\('9'\).*'9': 'open'}, not") as caught:
        await revl.check(shop(undo_restores=False), rounds=1)
    assert "the undo of call 2" in str(caught.value)


async def test_an_undo_that_is_missing_or_raises_is_found():
    for undo, told in ((True, "the snapshot is"), (lambda *_: 1 / 0, "ZeroDivisionError")):
        early = revl.emission(writes="{key}", idempotent=True, undo=undo)(put)
        pair, message = await pair_of((get, "a"), (early, "b", 1), on_error="stop", rounds=1)
        assert pair is None and told in message and "call 1" in message


@pytest.mark.parametrize("on_error", ["stop", "continue"])
@pytest.mark.parametrize("idempotent", [False, True])
@pytest.mark.parametrize("fault", [None, "late", "nothing", "junk", "half"])
async def test_every_undo_must_restore_what_its_call_found(tmp_path, fault, idempotent, on_error):
    source, target, log = (tmp_path / name for name in ("source", "target", "log"))

    @revl.emission(writes="files", idempotent=idempotent, undo=True)
    async def move():
        revl.restore_on_undo(*{None: [source, target], "half": [source]}.get(fault, []))
        if fault == "junk":
            revl.on_undo(lambda: target.rename(source).write_text("junk"))
        source.rename(target)
        if fault == "late":
            revl.restore_on_undo(source, target)

    def fresh():
        for path in tmp_path.iterdir():
            path.unlink()
        lasting = [revl.call(source.write_text, "text"), revl.call(log.write_text, "moved")]
        calls = [lasting[0], revl.call(move), lasting[1]]
        return calls, lambda: {path.name: path.read_text() for path in tmp_path.iterdir()}

    if fault is None:
        await revl.check(fresh, on_error=on_error, rounds=1)
    else:
        with pytest.raises(revl.CheckError, match=r"undo of call 1, move\(\), does not restore"):
            await revl.check(fresh, on_error=on_error, rounds=1)


async def test_undos_that_share_one_backup_are_found():
    backup = {}

    @revl.emission(writes="a", undo=lambda store, _: store.update(backup))
    async def replace(store, value):
        backup.update(store)
        store["a"] = value

    first = (put, "a", 0)
    await revl.check(scenario(first, (replace, 1), (put, "a", 5), (replace, 2)))
    _, message = await pair_of(first, (replace, 1), (get, "a"), (replace, 2))
    assert "each work alone" in message and "{'a': 1}, not {'a': 0}" in message


async def test_a_snapshot_may_need_what_a_call_makes():
    @revl.emission(writes="a", undo=dict.clear)
    async def make(store):
        store["a"] = 1

    def fresh():
        store = {}
        return [revl.call(make, store)], lambda: store["a"]

    await revl.check(fresh)


async def test_an_undo_that_is_right_only_after_an_earlier_call_is_found():
    @revl.emission(writes="a", idempotent=True, undo=lambda store: store.update(a=0))
    async def early(store):
        store["a"] = 1

    pair, message = await pair_of((put, "b", 0), (early,), on_error="stop", rounds=1)
    assert pair is None and "does not restore" in message

    @revl.emission(writes="a", idempotent=True, undo=lambda store: "b" in store and store.pop("a"))
    async def dependent(store):
        store["a"] = 1

    pair, message = await pair_of((put, "b", 0), (dependent,), on_error="stop", rounds=1)
    assert pair == (0, 1) and "may start before" in message


@pytest.mark.parametrize("on_error", ["stop", "continue"])
async def test_commuting_calls_whose_undos_do_not_commute(on_error):
    @revl.emission(commutes="count", idempotent=True, undo=True)
    async def add(store, name):
        earlier = dict(store)
        revl.on_undo(lambda: (store.clear(), store.update(earlier)))
        store[name] = True

    pair, message = await pair_of((add, "a"), (add, "b"), (get, "c"), on_error=on_error, rounds=1)
    assert pair == (0, 1) and "all is undone" in message
