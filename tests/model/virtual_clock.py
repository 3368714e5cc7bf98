"""An event loop that skips to its next timer, and runs ready tasks in a seeded order."""

import asyncio
import random
import selectors

import anyio


class _Selector(selectors.DefaultSelector):
    now = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "every task waits for ever"
        self.now += timeout
        return []


class _Loop(asyncio.SelectorEventLoop):
    def __init__(self, seed):
        super().__init__(_Selector())
        self._random = random.Random(seed)

    def time(self):
        return self._selector.now

    def _run_once(self):
        self._random.shuffle(self._ready)
        super()._run_once()


def on_a_virtual_clock(work, seed=0):
    """`work` gets a task group, whose tasks are cancelled once it returns."""

    async def main():
        async with anyio.create_task_group() as nursery:
            outcome = await work(nursery)
            nursery.cancel_scope.cancel()
        return outcome

    with asyncio.Runner(loop_factory=lambda: _Loop(seed)) as runner:
        return runner.run(main())
