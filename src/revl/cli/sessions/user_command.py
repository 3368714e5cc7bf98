"""Runs the command of `revl run` or `exec`, with the terminal and signals that revl would get."""

import os
import signal
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing, suppress

from revl.cli.views.text import complain
from revl.host.process.accounts import Account
from revl.host.process.command_tree import TICK, CommandTree, Guard
from revl.host.process.group_signals import GroupSignals
from revl.host.process.signals import reap_all

_ENDING = {signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP}
_PASSED_ON = _ENDING | {signal.SIGUSR1, signal.SIGUSR2}
_WATCHED = _PASSED_ON | {signal.SIGCHLD}
_SECONDS_TO_REACH_GROUP = 0.05  # `timeout` signals its child first, and then the group
# An outer stack must still find this command, and get its outputs.
_OF_AN_OUTER_STACK = ("REVL_MARK", "REVL_OUTPUT")


def run_user_command(
    words: Sequence[str],
    variables: Mapping[str, str],
    folder: str | None = None,
    account: Account | None = None,
) -> int:
    """Its exit code, as a shell gives it. It shares revl's process group, so job control works.

    If a signal cuts it short, this returns only when the processes that it started have ended too.
    """
    old_mask = signal.pthread_sigmask(signal.SIG_BLOCK, _WATCHED)
    try:
        with ExitStack() as helpers:
            guard = helpers.enter_context(closing(Guard()))
            group = helpers.enter_context(closing(GroupSignals(_PASSED_ON)))
            for number in signal.sigpending() & _PASSED_ON:
                group.take(number)  # the command was not there to get it
            outer = {key: os.environ[key] for key in _OF_AN_OUTER_STACK if key in os.environ}
            options = account.popen_options if account else {}
            process, tree = guard.start(
                words, old_mask, env={**variables, **outer}, cwd=folder, close_fds=False, **options
            )
            code = process.returncode = _attend(process.pid, tree, group)
    except OSError as error:
        return cannot_run(words[0], error)
    finally:
        for number in _PASSED_ON:  # they were meant for the command
            _take(number)
        signal.pthread_sigmask(signal.SIG_SETMASK, old_mask)
    return code if code >= 0 else 128 - code


def cannot_run(program: str, error: OSError) -> int:
    """Say why, and return the exit code that a shell would give."""
    complain(f"'{program}' cannot be run: {error.strerror}")
    return 127 if isinstance(error, FileNotFoundError) else 126


def _attend(pid: int, tree: CommandTree, group: GroupSignals) -> int:
    """Passes signals on until the command has ended."""
    had: set[int] = set()
    while (code := reap_all().get(pid)) is None:
        if tree.has_timer and not signal.sigpending() & _WATCHED:
            time.sleep(TICK)
            tree.tick()
        elif (number := signal.sigwait(_WATCHED)) != signal.SIGCHLD:
            had.add(number)
            _pass_on(number, pid, tree, group)
    for number in filter(_take, _ENDING):  # the command was the first of the group to act on it
        had.add(number)
        _pass_on(number, None, tree, group)
    # A program that takes Ctrl-C and later exits by itself, as a REPL does, was not cut short.
    if code < 0 or signal.SIGTERM in had or (code and had & _ENDING):
        tree.end(is_hurried=lambda: _take(signal.SIGINT))
    return code


def _pass_on(number: int, pid: int | None, tree: CommandTree, group: GroupSignals) -> None:
    members = tree.look()  # while they still have their parents
    time.sleep(_SECONDS_TO_REACH_GROUP)
    receivers = []
    if group.take(number):
        _take(number)
        receivers = [one for one in members if one.group == os.getpgrp()]
    if pid and all(one.pid != pid for one in receivers):
        with suppress(PermissionError, ProcessLookupError):
            os.kill(pid, number)
        receivers += [one for one in members if one.pid == pid]
    if number in _ENDING:
        tree.note_signal(number, receivers)


def _take(number: int) -> bool:
    return number in signal.sigpending() and bool(signal.sigwait([number]))
