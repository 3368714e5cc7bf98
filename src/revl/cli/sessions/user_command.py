"""Runs the command of `revl run` or `exec`, with the terminal and signals that revl would get."""

import os
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing, suppress

from revl.cli.sessions.signals import reap_all
from revl.cli.views.text import complain
from revl.host.process.accounts import Account
from revl.host.process.command_tree import TICK, CommandTree, Guard
from revl.host.process.group_signals import GroupSignals
from revl.host.processes import describe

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

    def in_child() -> None:
        if itself := describe(os.getpid()):
            guard.tell(itself.identity)  # from here, as revl may be killed at any moment
        signal.pthread_sigmask(signal.SIG_SETMASK, old_mask)

    try:
        with ExitStack() as helpers:
            guard = helpers.enter_context(closing(Guard()))
            group = helpers.enter_context(closing(GroupSignals(_PASSED_ON)))
            tree = CommandTree(guard.tell)
            for number in signal.sigpending() & _PASSED_ON:
                group.take(number)  # the command was not there to get it
            process = subprocess.Popen(
                words,
                env={
                    **variables,
                    **{key: os.environ[key] for key in _OF_AN_OUTER_STACK if key in os.environ},
                },
                cwd=folder,
                close_fds=False,
                preexec_fn=in_child,
                **(account.popen_options if account else {}),
            )
            if command := describe(process.pid):
                tree.add(command.identity)
            code = process.returncode = _attend(process.pid, tree, group)
    except OSError as error:
        complain(f"'{words[0]}' cannot be run: {error.strerror}")
        return 127 if isinstance(error, FileNotFoundError) else 126
    finally:
        for number in _PASSED_ON:  # they were meant for the command
            _take(number)
        signal.pthread_sigmask(signal.SIG_SETMASK, old_mask)
    return code if code >= 0 else 128 - code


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
