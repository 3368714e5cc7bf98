"""Runs the command of `revl run` or `exec`, with the terminal and signals that revl would get."""

import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress

from revl.cli.signals import reap_all
from revl.cli.views.text import complain
from revl.host.accounts import Account
from revl.host.prctl import signal_when_parent_dies

_FROM_TERMINAL = {signal.SIGINT, signal.SIGQUIT}
_PASSED_ON = _FROM_TERMINAL | {signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2}
_SENT_BY_KERNEL = 0x80
# An outer stack must still find this command, and get its outputs.
_OF_AN_OUTER_STACK = ("REVL_MARK", "REVL_OUTPUT")


def run_user_command(
    words: Sequence[str],
    variables: Mapping[str, str],
    folder: str | None = None,
    account: Account | None = None,
) -> int:
    """Its exit code, as a shell gives it. It shares revl's process group, so job control works."""
    watched = _PASSED_ON | {signal.SIGCHLD}
    old_mask = signal.pthread_sigmask(signal.SIG_BLOCK, watched)

    def in_child() -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, old_mask)
        signal_when_parent_dies(signal.SIGTERM)  # its stack goes down then too

    try:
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
        while (code := reap_all().get(process.pid)) is None:
            number, has_it_too = _next_signal(watched)
            if number != signal.SIGCHLD and not has_it_too:
                with suppress(PermissionError):
                    os.kill(process.pid, number)
        process.returncode = code
    except OSError as error:
        complain(f"'{words[0]}' cannot be run: {error.strerror}")
        return 127 if isinstance(error, FileNotFoundError) else 126
    finally:
        for number in signal.sigpending() & _PASSED_ON:  # they were meant for the command
            signal.sigwait([number])
        signal.pthread_sigmask(signal.SIG_SETMASK, old_mask)
    return code if code >= 0 else 128 - code


def _next_signal(watched: set[signal.Signals]) -> tuple[int, bool]:
    """Also whether the command got it as well: a terminal signals the whole process group."""
    if not hasattr(signal, "sigwaitinfo"):
        number = signal.sigwait(watched)
        return number, number in _FROM_TERMINAL and os.isatty(0)
    info = signal.sigwaitinfo(watched)
    return info.si_signo, info.si_signo in _FROM_TERMINAL and info.si_code == _SENT_BY_KERNEL
