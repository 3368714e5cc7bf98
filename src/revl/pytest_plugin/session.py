"""The stack of one pytest session, or of one xdist worker."""

import os
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import pytest

from revl.client.embed.stack import Stack, StackError
from revl.pytest_plugin.log_report import LogReport

_EARLY_STACK = pytest.StashKey[Stack]()
_EARLY_CLOSER = pytest.StashKey[ExitStack]()
_IS_USED = pytest.StashKey[bool]()


class _UseTracker:
    """Any test can write to a stack that is up, as its addresses are in the environment."""

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> None:
        item.config.stash[_IS_USED] = True


class _PytestStack(Stack):
    _SERVER_OPTION = "the ini option revl_db_server, or the argument of `clone`"

    def report(self, notice: str) -> None:
        """In pytest's summary, also from an xdist worker. It never fails a run."""
        with warnings.catch_warnings(action="always"):
            warnings.warn(notice, pytest.PytestWarning, stacklevel=1)


def boot_early(config: pytest.Config) -> None:
    closer = config.stash[_EARLY_CLOSER] = ExitStack()
    config.add_cleanup(lambda: _close_unused(closer))
    try:
        config.stash[_EARLY_STACK] = closer.enter_context(_session_stack(config))
    except StackError as error:
        raise pytest.UsageError(f"revl: {error}") from None
    # So that a stack that ends badly is an error, as any fixture's is.
    config.addinivalue_line("usefixtures", "revl_stack")


def stack_for_fixture(config: pytest.Config) -> Iterator[Stack]:
    inherited = dict(os.environ)
    with as_test_failure(), config.stash.get(_EARLY_CLOSER, ExitStack()) as closer:
        stack = config.stash.get(_EARLY_STACK, None)
        if stack is None:
            stack = closer.enter_context(_session_stack(config))
            _refuse_replaced(inherited, stack)
        yield stack


def clean(config: pytest.Config, stack: Stack) -> None:
    """A private stack is still clean for its first test."""
    is_shared = config.getini("revl_shared")
    with as_test_failure():
        if is_shared and getattr(config, "workerinput", {}).get("workercount", 1) > 1:
            raise StackError(
                "revl_clean_stack would reset the data of other xdist workers' tests, as they "
                "share one stack. Leave out the option `revl_shared`"
            )
        if is_shared or config.stash.get(_IS_USED, False) or not _has_servers(stack):
            states = stack.status()["components"]
            stopped = [name for name, one in states.items() if one["state"] == "stopped"]
            if stopped and not is_shared:  # by an earlier test
                stack.start(*stopped)
            stack.reset()


def _has_servers(stack: Stack) -> bool:
    return any(one["server"] for one in stack.status()["components"].values())


@contextmanager
def as_test_failure() -> Iterator[None]:
    try:
        yield
    except StackError as error:
        raise pytest.fail.Exception(f"revl: {error}", pytrace=False) from None


def _close_unused(closer: ExitStack) -> None:
    """No test ran in this process, which may be xdist's controller."""
    try:
        closer.close()
    except StackError as error:
        warnings.warn(f"revl: {error}", pytest.PytestWarning, stacklevel=1)


@contextmanager
def _session_stack(config: pytest.Config) -> Iterator[Stack]:
    stack = _PytestStack(
        config.getini("revl_manifest") or None,
        only=config.getini("revl_components"),
        shared=config.getini("revl_shared"),
        folder=str(config.rootpath),
        path_option="the ini option revl_manifest",
    )
    with stack, pytest.MonkeyPatch.context() as patch:
        for name in set(stack.addresses) - stack.environ.keys():
            patch.delenv(name, raising=False)
        for name, value in stack.environ.items():
            if os.environ.get(name) != value:
                patch.setenv(name, value)
        plugins = (LogReport(stack), _UseTracker())
        for plugin in plugins:
            config.pluginmanager.register(plugin)
        try:
            yield stack
        finally:
            for plugin in plugins:
                config.pluginmanager.unregister(plugin)


def _refuse_replaced(inherited: dict[str, str], stack: Stack) -> None:
    replaced = (one for one in stack.addresses if inherited.get(one) not in (None, os.getenv(one)))
    if names := ", ".join(name for name in replaced if not name.startswith("REVL_")):
        way_out = "run pytest without that value"
        if "REVL_STACK" in inherited:
            way_out = "run pytest without `revl run` or `revl env`: the fixtures boot a stack"
        raise StackError(
            f"pytest inherited {names} from outside the test stack. A module that read the "
            "environment as it was imported would keep that value, and reach another stack's data. "
            f"Set `revl_early = true` in pytest's configuration, or {way_out}"
        )
