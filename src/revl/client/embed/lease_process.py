"""The process that holds a stack's lease for a Python program, and outlives it to clear up.

Being a client means forking, reaping and taking signals, none of which may happen in the program.
So `client/embed/stack.py` sends orders here as lines of JSON, and each gets one answer.
"""

import gc
import json
import os
import select
import signal
from collections import deque
from contextlib import suppress
from typing import NoReturn

from revl.client.embed.isolation import private_name
from revl.client.target import Target
from revl.core.errors import RevlError
from revl.host.output.framing import LineBuffer, to_line
from revl.host.process.signals import SignalPipe
from revl.host.processes import Identity, describe, is_alive
from revl.manifest.variables.exports import before_exports
from revl.protocol import Message
from revl.supervisor.launch import dismiss_standby

_MILLISECONDS_BETWEEN_LOOKS = 200
_CLOSE = {"number": "close"}  # it is answered last, whether it was sent or not


class Program:
    """The program that wants the stack. To a conversation, its going is an interruption."""

    def __init__(self, identity: Identity) -> None:
        self._identity = identity
        self._has_left = self._has_interrupted = False
        self._orders: deque[Message] = deque()
        self._buffer = LineBuffer()
        self._poller = select.poll()
        self._poller.register(0, select.POLLIN)
        self._signals = SignalPipe(signal.SIGTERM, signal.SIGINT, signal.SIGHUP)

    def next_order(self) -> Message | None:
        """None once the stack is to be closed."""
        while not (self._orders or self._has_left):
            self._listen(_MILLISECONDS_BETWEEN_LOOKS)
        return None if self._has_left else self._orders.popleft()

    def answer(self, order: Message, fields: Message) -> None:
        with suppress(OSError), open(1, "wb", closefd=False) as stream:
            stream.write(b"\n" + to_line({"answers": order["number"], **fields}))

    def stop_interrupting(self) -> None:
        self._has_interrupted = True

    def fileno(self) -> int:
        """Not the pipe of orders, which is readable for ever once it has closed."""
        return self._signals.fileno()

    def take(self) -> list[int]:
        self._listen(0)
        if self._has_left and not self._has_interrupted:
            self._has_interrupted = True
            return [signal.SIGTERM]
        return []

    def _listen(self, milliseconds: int) -> None:
        if self._poller.poll(milliseconds):
            data = os.read(0, 1 << 16)
            self._orders.extend(map(json.loads, self._buffer.feed(data)))
            self._has_left |= not data or any(one["do"] == "close" for one in self._orders)
        elif not is_alive(self._identity):  # a child that it forked may keep the pipe open
            self._has_left = True
        if self._signals.read():
            self._has_left = True


def main(program_pid: int) -> NoReturn:
    gc.disable()  # until the first request is sent, as on the command line
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    parent = describe(program_pid)
    # As an orphan it is no child for the program to wait for, nor for an editor to kill with it.
    if parent is None or os.fork():
        os._exit(0)
    program = Program(parent.identity)
    if order := program.next_order():
        _serve(program, order)
    dismiss_standby()
    os._exit(0)


def _serve(program: Program, first: Message) -> None:
    try:
        target = _target_of(first)
        target.expect_request()
        from revl.client.embed.held_stack import HeldStack

        stack = HeldStack(target, program, first)
    except (RevlError, OSError) as error:
        message = str(error).replace("with -f", f"with {first['path_option']}")
        program.answer(first, {"error": message})
        program.answer(_CLOSE, {})
        return
    os.chdir("/")
    order: Message | None = first
    try:
        while order:
            program.answer(order, stack.obey(order))
            order = program.next_order()
    finally:
        program.stop_interrupting()
        program.answer(_CLOSE, stack.close())


def _target_of(order: Message) -> Target:
    own = before_exports(os.environ)
    name = own.get("REVL_NAME") if order["shared"] else private_name()
    target = Target.find(order["path"], name, own.get("REVL_STATE_DIR"), to_read=True)
    # Its commands must fit a shell in any folder, and a private stack leaves no note of a link.
    location = target.location if order["shared"] else target.location._replace(link="")
    return Target.of(location, None)._replace(overrides=target.overrides)
