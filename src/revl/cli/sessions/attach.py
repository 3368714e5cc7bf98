"""`revl attach`: passes keys to a service and its output back, through its restarts."""

import gc
import os
import re
import select
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from revl.cli.sessions.attach_terminal import KEYBOARD, LEAVE, UserTerminal
from revl.client.attach.log_follower import LogFollower
from revl.client.attach.service_link import Link
from revl.client.attach.service_search import NotRunning, ServiceSearch
from revl.client.target import Target
from revl.host.terminal.relay import RECENT_LINES

# Ctrl-], also as a terminal sends it once a program has asked for kitty's or xterm's encoding.
_LEAVE = re.compile(re.escape(LEAVE) + rb"|\x1b\[93;5(?::1)?u|\x1b\[27;5;93~")
_ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
_PAUSE = 0.02
_PAUSE_WITHOUT_A_PROCESS = 0.05
# After piped input has ended, the answer to it is awaited until a silence, but not for ever.
_SILENCE, _LONGEST_ANSWER = 0.5, 3.0
_CHUNK = 4096


class _Left(BaseException):
    def __init__(self, code: int = 0) -> None:
        self.code = code


class AttachSession:
    def __init__(self, target: Target, name: str) -> None:
        self._search = search = ServiceSearch(target, name)
        self._name = search.name
        self._terminal = UserTerminal()
        self._log = LogFollower(target.location.logs, search.name)
        self._is_log_shown = False
        self._link: Link | None = None
        self._needs_size = False
        self._is_line_open = False  # of piped input
        self._input_ended: float | None = None
        self._last_output = 0.0

    def run(self) -> int:
        """Returns the exit code, with the terminal and signals as they were."""
        gc.enable()
        self._link = self._search.link()  # an error leaves the terminal untouched
        code, last_words = 0, f"Left {self._name}."
        try:
            with self._signals():
                try:
                    self._follow()
                finally:
                    self._terminal.restore()  # first, as a write may block
        except _Left as left:
            code = left.code
        except NotRunning as error:
            code, last_words = (0 if error.was_asked_for else error.exit_code), str(error)
        finally:
            self._terminal.restore()
            self._drop_link()
            self._log.close()
        if code or self._terminal.has_keyboard:
            self._terminal.tell(last_words)
        return code

    @contextmanager
    def _signals(self) -> Iterator[None]:
        """The handlers raise, so that even a write to a stalled terminal ends."""

        def leave(number: int, _: object) -> None:
            raise _Left(128 + number)

        def look_again(number: int, _: object) -> None:
            self._needs_size = True
            if number == signal.SIGCONT:
                self._terminal.take_keys()

        ending = (one for one in _ENDING_SIGNALS if signal.getsignal(one) is not signal.SIG_IGN)
        old = {number: signal.signal(number, leave) for number in ending}
        old |= {one: signal.signal(one, look_again) for one in (signal.SIGWINCH, signal.SIGCONT)}
        try:
            yield
        finally:
            for number, handler in old.items():
                signal.signal(number, handler)

    def _follow(self) -> None:
        terminal, name = self._terminal, self._name
        terminal.take_keys(is_raw=False)
        if terminal.has_keyboard:
            terminal.tell(f"Attached to {name}. Ctrl-] leaves, and {name} keeps running.")
        if not self._link and self._search.is_waiting_for_a_start:
            self._start_log()
            self._show_log()
            terminal.tell(f"{name} is not running; waiting for it to start.")
        link = self._link or self._await_link()
        while True:
            self._use(link)
            self._drop_link()
            terminal.take_keys(is_raw=False)
            self._show_whole_log(self._search.next_start)
            terminal.tell(f"The process of {name} has ended.")
            link = self._await_link()
            self._show_whole_log(lambda: self._search.linked and self._search.linked.log_place)
            terminal.tell(f"{name} has started again.")

    def _await_link(self) -> Link:
        """Keys that are typed meanwhile are dropped. Piped input waits."""
        terminal = self._terminal
        while not (link := self._next_link()):
            self._show_log()
            keyboard = [KEYBOARD] if terminal.has_keyboard else []
            if select.select(keyboard, [], [], _PAUSE_WITHOUT_A_PROCESS)[0]:
                self._read_keys()
            self._check_is_answered()
        self._link = link
        return link

    def _next_link(self) -> Link | None:
        try:
            return self._search.link()
        except NotRunning:
            self._show_whole_log(lambda: None)  # its last words
            raise

    def _start_log(self) -> None:
        if not self._is_log_shown:
            self._is_log_shown = True
            self._log.go_to_last(RECENT_LINES)

    def _use(self, link: Link) -> None:
        """Pass keys and output along until the service's process has ended."""
        terminal = self._terminal
        if link.has_terminal:
            self._is_log_shown = False
        else:
            self._start_log()
        terminal.take_keys(is_raw=link.has_terminal)
        self._needs_size = True
        while not link.is_over:
            if self._needs_size:
                self._needs_size = False
                link.resize(*terminal.size)
            if not link.flush() and not link.has_terminal and not link.is_over:
                terminal.tell(f"{self._name} has closed its standard input, so that was not sent.")
            is_busy = self._show_log()
            # A keyboard is always read, so that Ctrl-] works when the service reads nothing.
            is_open = terminal.has_keyboard or not (link.unsent or self._input_ended)
            own = [] if link.fd is None else [link.fd]
            to_read = [KEYBOARD] if is_open else []
            if link.has_terminal:
                to_read += own
            to_write = own if link.unsent else []
            readable, _, _ = select.select(to_read, to_write, [], 0 if is_busy else _PAUSE)
            if link.fd in readable and (output := link.read()):
                self._last_output = time.monotonic()
                terminal.show_raw(output)
            if KEYBOARD in readable:
                self._read_keys()
            if not link.unsent:
                self._check_is_answered()

    def _end_of_own_output(self) -> int | None:
        """A later process is announced before its output shows, however quick the restart."""
        return None if self._link and not self._link.is_over else self._search.next_start()

    def _show_whole_log(self, last_place: Callable[[], int | None]) -> None:
        while self._show_log(last_place):
            pass

    def _show_log(self, last_place: Callable[[], int | None] | None = None) -> bool:
        # A later process on a terminal may end before it has a link. Only the log has its output.
        if not (self._is_log_shown or self._link) and (place := self._search.start_after_link()):
            self._is_log_shown = True
            self._log.go_past(place)
        last_place = last_place or self._end_of_own_output
        if output := self._log.read(last_place) if self._is_log_shown else b"":
            self._last_output = time.monotonic()
            self._terminal.show_text(output)
        return bool(output)

    def _read_keys(self) -> None:
        terminal, link = self._terminal, self._link
        try:
            keys = os.read(KEYBOARD, _CHUNK)
        except BlockingIOError:
            return
        except OSError:  # the terminal has gone
            keys = b""
        terminal.note_echo(keys)
        is_leaving = False
        if terminal.has_keyboard:
            found = _LEAVE.search(keys)
            is_leaving = bool(found or not keys)
            if found:  # a line that was begun and not entered is dropped
                keys = keys[: found.start()] if link and link.has_terminal else b""
        elif keys:
            self._is_line_open = not keys.endswith((b"\n", b"\r"))
        else:
            keys = b"\n" if self._is_line_open else b""
            self._input_ended = time.monotonic()
        if link and keys:
            link.type(keys)
        if is_leaving:
            if link:
                link.flush()
            raise _Left

    def _check_is_answered(self) -> None:
        if ended := self._input_ended:
            silent_since = max(ended, self._last_output)
            if time.monotonic() > min(silent_since + _SILENCE, ended + _LONGEST_ANSWER):
                raise _Left

    def _drop_link(self) -> None:
        link, self._link = self._link, None
        if link:
            link.close()
            self._terminal.reset_screen()
