"""The executor jobs and processes of an async call, which asyncio lets outlive their caller."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar, copy_context
from functools import partial
from typing import TYPE_CHECKING, Any

import anyio

from revl.agents.invoking import step_by_step

if TYPE_CHECKING:
    import psutil

_SECONDS_BETWEEN_LOOKS = 0.005

_current: ContextVar["_SideWork | None"] = ContextVar("revl_side_work", default=None)


class TimeIsUp(TimeoutError):
    """A call reached the `timeout` of its declaration."""


class _SideWork:
    def __init__(self) -> None:
        self.is_open = True  # a task that the call started keeps its context for ever
        self.jobs: set[Future[None]] = set()
        self.processes: set[psutil.Process] = set()

    def find_descendants(self) -> None:
        if not self.processes:  # spares the import
            return
        import psutil

        for process in list(self.processes):
            with suppress(psutil.Error):
                self.processes.update(process.children(recursive=True))

    def kill(self) -> None:
        import psutil

        stopped: set[psutil.Process] = set()
        while running := self.processes - stopped:  # a stopped process starts no more children
            for process in running:
                with suppress(psutil.Error):
                    process.suspend()
            stopped |= running
            self.find_descendants()
        for process in stopped:
            with suppress(psutil.Error):  # another user's is waited for
                process.kill()

    async def wait(self, is_cut_off: bool) -> None:
        if is_cut_off and self.processes:
            self.kill()
        with anyio.CancelScope(shield=True):
            while self.jobs or (is_cut_off and any(map(_is_alive, self.processes))):
                await anyio.sleep(_SECONDS_BETWEEN_LOOKS)


def _is_alive(process: "psutil.Process") -> bool:
    import psutil

    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


async def within(
    timeout: float | None,
    name: str,
    work: Awaitable[Any],
    may_abandon: Callable[[], bool] | None = None,
) -> Any:
    """Await an async tool. If it is cut off, so is whatever it started, before the next call."""
    watch_running_loop()
    with anyio.move_on_after(timeout):
        return await ending_side_work(work, may_abandon)
    raise TimeIsUp(f"{name} timed out after {timeout:g}s, and was cut off")


async def ending_side_work(work: Awaitable[Any], may_abandon: Callable[[], bool] | None) -> Any:
    """Await a call. If it does not return, nothing that it started can write over what follows.

    Its jobs are waited for, unless they may be abandoned. Its processes are killed only after a
    cancellation or a time limit, as a call that merely fails may have started a shared server.
    """
    outer = _current.get()
    _current.set(side_work := _SideWork())
    try:
        # A cancelled call may kill its shell, and so orphan that shell's children.
        return await step_by_step(work, before_throw=side_work.find_descendants)
    except GeneratorExit:
        raise
    except BaseException as error:
        if may_abandon and may_abandon():
            side_work.jobs.clear()
        is_cut_off = isinstance(error, TimeoutError) or not isinstance(error, Exception)
        await side_work.wait(is_cut_off)
        raise
    finally:
        side_work.is_open = False
        if _current.get() is side_work:  # a dropped call is closed in any context
            _current.set(outer)


def watch_running_loop() -> None:
    """asyncio has no hook for new jobs and processes, so we wrap this one loop's methods."""
    with suppress(RuntimeError, AttributeError):  # under trio, or a loop that is written in C
        loop: Any = asyncio.get_running_loop()
        if "_is_watched_by_revl" not in vars(loop):
            loop._is_watched_by_revl = True
            loop.run_in_executor = partial(_start_job, loop, loop.run_in_executor)
            loop.subprocess_exec = partial(_start_process, loop.subprocess_exec)
            loop.subprocess_shell = partial(_start_process, loop.subprocess_shell)


def _start_job(
    loop: asyncio.AbstractEventLoop,
    start: Callable[..., asyncio.Future[Any]],
    executor: Executor | None,
    func: Callable[..., Any],  # named as in asyncio
    *args: Any,
) -> asyncio.Future[Any]:
    side_work, context = _current.get(), copy_context()
    if side_work is None or not side_work.is_open:
        return start(executor, func, *args)
    job: Future[Any] = Future()

    def run() -> Any:
        if not job.set_running_or_notify_cancel():
            return None
        try:
            return context.run(func, *args)  # so that the job is inside the call
        finally:
            job.set_result(None)

    if executor is None or isinstance(executor, ThreadPoolExecutor):
        future = start(executor, run)
        future.add_done_callback(lambda _: job.cancel())  # which fails once it has started
    else:  # `run` cannot be sent to another process
        job = executor.submit(func, *args)
        future = asyncio.wrap_future(job, loop=loop)
    side_work.jobs.add(job)
    job.add_done_callback(side_work.jobs.discard)
    return future


async def _start_process(start: Callable[..., Awaitable[Any]], /, *args: Any, **kwargs: Any) -> Any:
    transport, protocol = await start(*args, **kwargs)
    if (side_work := _current.get()) and side_work.is_open:
        import psutil

        with suppress(psutil.Error):  # it has already ended
            side_work.processes.add(psutil.Process(transport.get_pid()))
    return transport, protocol
