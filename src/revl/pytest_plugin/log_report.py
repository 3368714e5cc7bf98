"""Adds to a failing test's report what the stack logged during that test."""

from collections.abc import Callable, Generator
from contextlib import suppress
from typing import Any

import pytest

from revl.client.embed.stack import Stack, StackError

_MOST_LINES = 200


class LogReport:
    def __init__(self, stack: Stack) -> None:
        self._stack = stack
        self._read: Callable[[], str] = stack.follow_logs(tail=_MOST_LINES)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self) -> None:
        with suppress(StackError):  # a test has closed the stack
            self._read = self._stack.follow_logs(tail=_MOST_LINES)

    @pytest.hookimpl(hookwrapper=True)  # the newer kind needs more than pytest 7 asks of pluggy
    def pytest_runtest_makereport(self) -> Generator[None, Any, None]:
        report = (yield).get_result()
        with suppress(StackError):
            if report.failed and (text := self._read()):
                report.sections.append((f"Captured revl log {report.when}", text))
