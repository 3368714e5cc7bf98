"""What a function can do from inside its call: record, and say how it is undone."""

import functools
import os
import threading
import warnings
from collections.abc import Callable
from contextvars import copy_context
from pathlib import PurePath
from typing import Any, ParamSpec, TypeVar

from revl.agents.emit.running_call import RunningCall, current, emitting_threads, is_within_emit
from revl.agents.emit.saved_path import SavedPath

P = ParamSpec("P")
T = TypeVar("T")
AnyPath = str | bytes | os.PathLike[str] | os.PathLike[bytes]


def record(value: Any) -> None:
    """Add a value to the report's audit. Outside `emit` this does nothing."""
    if running_call := _current_call_for("record"):
        running_call.audit.append(value)


def on_undo(compensation: Callable[[], Any]) -> None:
    """Have this run if the current call is undone. Outside `emit` this does nothing."""
    if not callable(compensation):
        raise TypeError(f"on_undo takes a function of no arguments, not {compensation!r}")
    if running_call := _current_call_for("on_undo"):
        running_call.compensations.append(compensation)


def restore_on_undo(*paths: AnyPath, follow_symlinks: bool = True) -> None:
    """Save each path as it is now, and put it back if the current call is undone.

    Raises ValueError for a relative path if it is unclear whether that starts from `emit`'s root
    or from the working folder. Outside `emit` this does nothing.
    """
    names = [os.fsdecode(path) for path in paths]
    if running_call := _current_call_for("restore_on_undo"):
        for path in [path for name in names for path in _meanings(name, running_call)]:
            saved = SavedPath(path, follow_symlinks, running_call.setting.saving)
            running_call.saved.append(saved)
            running_call.compensations.append(saved.restore)


def _meanings(name: str, running_call: RunningCall) -> list[str]:
    """The absolute paths that the function may mean by this one."""
    if os.path.isabs(name):
        return [name]
    working = os.getcwd()
    root = running_call.setting.root.folder or working
    paths = _from_root(root, name)
    if root == working or len(paths) > 1:
        return paths
    # If both were saved, the undo could revert a file that the call never touched.
    paths.append(os.path.join(working, name))
    written = [path for one in running_call.written_paths() for path in _from_root(root, one)]
    if declared := [path for path in paths if any(_is_within(path, one) for one in written)]:
        return declared
    raise ValueError(
        f"restore_on_undo({name!r}) could mean {paths[0]} or {paths[1]}, and the call's `writes` "
        "cover neither; pass an absolute path"
    )


def _from_root(root: str, name: str) -> list[str]:
    """Returns two paths for a name with `~`, which some tools expand and some do not."""
    return [os.path.join(root, one) for one in dict.fromkeys([name, os.path.expanduser(name)])]


def _is_within(path: str, other: str) -> bool:
    forms: list[Callable[[str], str]] = [os.path.normpath, os.path.realpath]
    return any(PurePath(form(path)).is_relative_to(form(other)) for form in forms)


def in_this_call(function: Callable[P, T]) -> Callable[P, T]:
    """Wrap a function that another thread will run, so that it is part of the current call."""
    context = copy_context()

    @functools.wraps(function)
    def run(*args: P.args, **kwargs: P.kwargs) -> T:
        return context.copy().run(function, *args, **kwargs)  # one context enters only once

    return run


def _current_call_for(name: str) -> RunningCall | None:
    # A new thread inherits no context, so we cannot tell which call started it, if any.
    # A wrong guess could undo unrelated work.
    if (
        not is_within_emit.get()
        and emitting_threads
        and threading.get_ident() not in emitting_threads
    ):
        warnings.warn(
            f"revl.{name} did nothing, as this thread belongs to no call; if a call started "
            "the thread, wrap the thread's function in revl.in_this_call",
            RuntimeWarning,
            stacklevel=3,
        )
    return current.get()
