"""Runs an MCP server behind the proxy, until the server, the client or a signal ends it."""

import asyncio
import os
import signal
import subprocess
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from typing import Any

from revl.agents.mcp.proxy import Proxy
from revl.agents.mcp.tools import Tools
from revl.cli.sessions.user_command import cannot_run
from revl.cli.views.text import counted, safe
from revl.host.output.line_streams import LineWriter, new_loop, read_lines
from revl.host.process.children import Child
from revl.host.process.command_tree import CommandTree, Guard
from revl.host.process.signals import Signals, reap_all

_SECONDS_TO_EXIT = 2.0  # for a server whose input has ended
_SECONDS_TO_FLUSH = 1.0
_SECONDS_BETWEEN_LOOKS = 1.0


def run_session(words: Sequence[str], tools: Tools, grace: float) -> int:
    # If a standard stream is closed, one of revl's own pipes would get its number.
    while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(spare, True)
    os.close(spare)

    # The guard comes first, so that it holds no end of the server's pipes.
    with closing(Guard()) as guard, Signals() as signals:
        try:
            server, tree = guard.start(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        except OSError as error:
            return cannot_run(words[0], error)

        async def attend() -> int:
            try:
                return await _Session(server, tree, signals, tools, grace).run()
            finally:
                tree.end()  # also after an error of revl's own

        with asyncio.Runner(loop_factory=new_loop) as runner:
            return runner.run(attend())


class _Session:
    def __init__(
        self,
        server: subprocess.Popen[bytes],
        tree: CommandTree,
        signals: Signals,
        tools: Tools,
        grace: float,
    ) -> None:
        assert server.stdin and server.stdout
        loop = asyncio.get_running_loop()
        self._server = Child(server.pid)
        self._tree = tree
        self._signals = signals
        self._grace = grace
        self._next_look = 0.0
        self._received: list[int] = []
        self._signalled = loop.create_future()
        self._exited = loop.create_future()
        self._client_gone = loop.create_future()
        self._server_output = server.stdout.fileno()
        self._to_server = LineWriter(os.dup(server.stdin.fileno()))
        server.stdin.close()
        self._to_client = LineWriter(1, on_broken=lambda: _settle(self._client_gone))
        self._log = LineWriter(2)
        self._proxy = Proxy(tools, grace, self._to_server.write, self._to_client.write, self._warn)
        loop.add_reader(signals, self._on_signal)

    async def run(self) -> int:
        requests = asyncio.create_task(self._relay_requests())
        replies = asyncio.create_task(self._relay_replies())
        await _first_of(requests, replies, self._exited, self._signalled, self._client_gone)
        for relay in (requests, replies):
            if relay.done():
                relay.result()  # raises an error of revl's own
        if self._received:
            reason = "revl was stopped"
        elif self._client_gone.done():
            reason = "the client stopped reading"
        elif requests.done():
            reason = f"the client closed its input and no call ended for {self._grace:g}s"
        else:
            reason = "the server ended"
        requests.cancel()
        failed = self._proxy.refuse_queued(reason)

        self._next_look = float("inf")
        self._tree.look()  # while the server's children still have their parent
        self._to_server.close()
        await _first_of(self._exited, self._signalled, seconds=_SECONDS_TO_EXIT)
        status = self._server.status
        await asyncio.to_thread(self._tree.end, lambda: signal.SIGINT in self._received[1:])
        await self._collect_last(replies)
        ending = "the server was stopped" if status is None else f"the server {self._server.ending}"
        failed += self._proxy.fail_running(ending)

        if self._received:
            code = 128 + self._received[0]
        elif status:
            self._say(f"error: {ending}")
            code = status if status > 0 else 128 - status
        elif failed:
            self._say(f"error: {counted(failed, 'call')} did not finish, because {reason}")
            code = 1
        else:
            code = 0
        flushed = asyncio.create_task(self._drain())
        await _first_of(flushed, self._signalled)
        await _first_of(flushed, seconds=_SECONDS_TO_FLUSH)
        return code

    async def _relay_requests(self) -> None:
        # It never waits for the server to read: a cancellation or an answer may be further on.
        async for line in read_lines(0):
            self._proxy.from_client(line)
            await asyncio.sleep(0)  # a call that need not wait goes out before the next line
        await self._proxy.finish()

    async def _relay_replies(self) -> None:
        async for line in read_lines(self._server_output):
            if time.monotonic() >= self._next_look:
                self._tree.look()  # if revl is killed, the guard cannot find orphans by itself
                self._next_look = time.monotonic() + _SECONDS_BETWEEN_LOOKS
            self._proxy.from_server(line)
            await self._drain()

    async def _drain(self) -> None:
        await self._to_client.drain()
        await self._log.drain()

    async def _collect_last(self, relay: asyncio.Task[None]) -> None:
        """A daemon that the server started may keep its output open for ever."""
        while not (relay.done() or self._signalled.done()):
            was_behind = self._to_client.is_behind
            await _first_of(relay, self._signalled, seconds=_SECONDS_TO_FLUSH)
            if not (was_behind or self._to_client.is_behind):
                break
        if self._signalled.done() and not self._to_client.is_behind:
            await _first_of(relay, seconds=_SECONDS_TO_FLUSH)
        relay.cancel()

    def _on_signal(self) -> None:
        self._received += self._signals.take(reap=False)
        if self._received:
            _settle(self._signalled)
        if (status := reap_all().get(self._server.pid)) is not None:
            self._server.status = status
            _settle(self._exited)

    def _warn(self, text: str) -> None:
        self._say(f"warning: {text}")

    def _say(self, text: str) -> None:
        self._log.write(f"revl: {safe(text)}\n".encode(errors="backslashreplace"))


def _settle(future: asyncio.Future[None]) -> None:
    with suppress(asyncio.InvalidStateError):
        future.set_result(None)


async def _first_of(*futures: asyncio.Future[Any], seconds: float | None = None) -> None:
    await asyncio.wait(futures, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
