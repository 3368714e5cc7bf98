"""The executor jobs and processes of an async call, which asyncio lets outlive their caller."""

import asyncio
import types
from collections.abc import Awaitable, Callable, Generator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar, copy_context
from functools import partial
from typing import TYPE_CHECKING, Any

import anyio

if TYPE_CHECKING:
    import psutil

_SECONDS_BETWEEN_LOOKS = 0.005

_current: ContextVar["_SideWork | None"] = ContextVar("revl_side_work", default=None)


class _SideWork:
    def __init__(self) -> None:
        self.is_open = True  # a task that the call started keeps its context for ever
        self.jobs: set[Future[None]] = set()
        self.processes: set[psutil.Process] = set()

    def find_descendants(self) -> None:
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


@types.coroutine
def ending_side_work(
    awaitable: Awaitable[Any], may_abandon: Callable[[], bool]
) -> Generator[Any, Any, Any]:
    """Await a call. If it does not return, nothing that it started can write over what follows.

    Its jobs are waited for, unless they may be abandoned. Its processes are killed only after a
    cancellation or a time limit, as a call that merely fails may have started a shared server.
    """
    work = awaitable if isinstance(awaitable, types.GeneratorType) else awaitable.__await__()
    outer = _current.get()
    _current.set(side_work := _SideWork())
    resume: Callable[[Any], Any] = work.send
    value: Any = None
    try:
        while True:
            waited_for = resume(value)
            try:
                resume, value = work.send, (yield waited_for)
            except BaseException as thrown:
                if side_work.processes:  # before the call kills a shell, and orphans its children
                    side_work.find_descendants()
                resume, value = work.throw, thrown
    except StopIteration as done:
        return done.value
    except GeneratorExit:
        raise
    except BaseException as error:
        if may_abandon():
            side_work.jobs.clear()
        is_cut_off = isinstance(error, TimeoutError) or not isinstance(error, Exception)
        yield from side_work.wait(is_cut_off).__await__()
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
