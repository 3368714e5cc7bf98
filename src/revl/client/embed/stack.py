"""`revl.stack`: a stack for as long as a Python program wants it."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from types import MappingProxyType, TracebackType
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self, TypedDict, cast

from revl.client.embed.lease_link import LeaseLink
from revl.core.errors import RevlError, check_names

if TYPE_CHECKING:
    from revl.host.output.log_reader import Line


class ComponentStatus(TypedDict):
    state: str
    pid: int | None
    uptime: float | None
    restarts: int
    ports: dict[str, int]
    note: str
    watch_note: str
    owed: list[str]
    in_doubt: list[str]
    stale: bool
    description: str
    url: str | None
    server: dict[str, Any] | None


class StackStatus(TypedDict):
    state: Literal["up", "down", "changing", "degraded", "orphaned"]
    stale: bool
    supervisor: int | None
    manifest: str
    name: str
    id: str
    components: dict[str, ComponentStatus]


class ComponentFailure(NamedTuple):
    name: str
    cause: str
    log: list[str]  # its last lines


class StackError(RevlError):
    """The stack could not do what was asked. The message has the cause and the last log lines."""

    def __init__(self, message: str, failures: Iterable[ComponentFailure] = ()) -> None:
        super().__init__(message)
        self.failures = list(failures)


def stack(
    path: str | os.PathLike[str] | None = None,
    *,
    only: str | Iterable[str] = (),
    shared: bool = False,
    env: Mapping[str, str] | None = None,
    timeout: float | None = None,
    fresh: bool = False,
) -> "Stack":
    """Boot a private stack with throwaway data, and return once it is ready. Raises StackError.

    `path` is a manifest or its folder; by default it is found from the current folder. `only`
    names the components to boot, with what they need. `shared` joins the ordinary stack and its
    data, as `revl run` does. `env` adds to the variables that the stack inherits. `timeout`
    limits the boot, in seconds, and with `fresh` no step is skipped or restored.
    """
    return Stack(path, only=only, shared=shared, env=env or {}, timeout=timeout, fresh=fresh)


class Stack:
    """What `revl.stack` returns. It is taken down by `close`, or when the program ends."""

    _SERVER_OPTION = "the argument of `clone`"

    def __init__(
        self,
        path: str | os.PathLike[str] | None,
        *,
        only: str | Iterable[str],
        shared: bool,
        env: Mapping[str, str] = MappingProxyType({}),
        timeout: float | None = None,
        fresh: bool = False,
        folder: str | None = None,
        path_option: str = "the first argument",
    ) -> None:
        """The manifest is found from `folder`, and `path_option` says how a user can name it."""
        if timeout is not None and not 0 < timeout < float("inf"):
            raise ValueError(f"timeout must be a positive number of seconds, not {timeout}")
        names = _checked([only] if isinstance(only, str) else list(only))
        file = None if path is None else os.fsdecode(path)
        self._facts: dict[str, Any] = {}
        self._is_shared = shared
        # A shared stack's databases may have been written to, so a private one makes its copies.
        self._boot_privately = partial(
            Stack,
            file,
            shared=False,
            env=env,
            timeout=timeout,
            folder=os.path.abspath(folder or ""),
        )
        self._private: dict[str, Stack] = {}
        self._private_turn = threading.Lock()
        self._link = LeaseLink(folder, env)
        try:
            options = {"shared": shared, "given": list(env), "timeout": timeout, "fresh": fresh}
            self._order("boot", names, path=file, path_option=path_option, **options)
        except BaseException:
            self._link.close()
            raise

    @property
    def env(self) -> Mapping[str, str]:
        """The top-level environment, ports and outputs, as `revl env` prints them."""
        return MappingProxyType(self._facts["env"])

    @property
    def environ(self) -> Mapping[str, str]:
        """A whole environment for a subprocess, as `revl run` gives its command."""
        return MappingProxyType(self._facts["environ"])

    @property
    def addresses(self) -> Sequence[str]:
        """The names of the variables that lead to this stack, such as DB_URL."""
        return tuple(self._facts["addresses"])

    def stop(self, name: str, *more: str) -> None:
        """Stop services. Their steps, and what needs them, stay up."""
        self._order("stop", [name, *more])

    def start(self, name: str, *more: str) -> None:
        """Start components that are stopped or have failed, and wait until they are ready."""
        self._order("start", [name, *more])

    def restart(self, name: str, *more: str) -> None:
        """Restart services in place, or tasks with what needs them."""
        self._order("restart", [name, *more])

    def boot(self, name: str, *more: str) -> None:
        """Bring up more components. A task that is off by default runs each time."""
        self._order("boot", [name, *more])

    def reset(self, *names: str) -> None:
        """Give servers new data at the same addresses, as `revl reset` does. Default: all."""
        self._order("reset", list(names))

    @contextmanager
    def clone(self, name: str = "") -> Iterator[str]:
        """The URL of a copy of a server's database, as `init` and `setup` left it.

        The copy is dropped after the block. The name may be left out if one server can be meant.
        """
        copy = self._ask(do="clone", server=_checked([name])[0], option=self._SERVER_OPTION)
        if self._is_shared:
            with self._private_stack_of(copy["server"]).clone(copy["server"]) as url:
                yield url
            return
        try:
            yield copy["url"]
        finally:
            if not self._link.is_inherited:
                self._link.ask(do="drop", server=copy["server"], database=copy["database"])

    def status(self) -> StackStatus:
        """What `revl status --json` prints."""
        from revl.client.reports.status_document import status_document
        from revl.client.status import find_stale, read_status
        from revl.client.target import Target
        from revl.state.locations.location import Location

        self._check_open()
        location = Location(*self._facts["location"])
        found = read_status(location)
        stale = find_stale(location, found.records)[0]
        return cast(StackStatus, status_document(found, Target(location), stale))

    def logs(self, *names: str, tail: int | None = None) -> str:
        """Output in time order. Unless one log is meant, each line starts with its name."""
        return self._log_source(names, from_now=False)(tail)

    def follow_logs(self, *names: str, tail: int | None = None) -> Callable[[], str]:
        """A function that gives the output since it was made, or last called."""
        read = self._log_source(names, from_now=True)
        return lambda: read(tail)

    def close(self) -> None:
        """Take down what this brought up. Raises StackError if that, or a service, has failed."""
        with ExitStack() as others:
            for private in self._private.values():
                others.enter_context(private)
            self._heed(self._link.close())

    def report(self, notice: str) -> None:
        import logging

        logging.getLogger("revl").warning(notice)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        try:
            self.close()
        except StackError as failure:
            if error is None:
                raise
            error.add_note(f"revl: {failure}")  # it may well be the cause, and must not hide it

    def __repr__(self) -> str:
        manifest, name = self._facts.get("location", ("", ""))[:2]
        return f"<revl.Stack {manifest}{f' --name {name}' if name else ''}>"

    def _order(self, verb: str, names: list[str], **options: Any) -> None:
        self._facts = self._ask(do=verb, names=_checked(names), **options)

    def _ask(self, **order: Any) -> dict[str, Any]:
        self._check_open()
        if self._link.is_inherited:
            raise StackError("only the process that booted the stack can change it")
        return self._heed(self._link.ask(**order))

    def _heed(self, answer: dict[str, Any]) -> dict[str, Any]:
        __tracebackhide__ = True
        for notice in answer.get("notices", ()):
            self.report(f"revl: {notice}")
        if "error" in answer:
            failures = (ComponentFailure(*one) for one in answer.get("failures", ()))
            raise StackError(answer["error"], failures)
        return answer

    def _private_stack_of(self, server: str) -> "Stack":
        with self._private_turn:
            if server not in self._private:
                self._private[server] = self._boot_privately(only=server)
            return self._private[server]

    def _check_open(self) -> None:
        if self._link.is_closed:
            raise StackError("the stack is closed")

    def _log_source(self, names: Sequence[str], from_now: bool) -> Callable[[int | None], str]:
        from revl.host.output.log_reader import LogReader
        from revl.state.locations.location import Location

        self._check_open()
        replicas = self._facts["components"]
        try:
            check_names(names, replicas)
        except RevlError as error:
            raise StackError(str(error)) from None
        meant = dict.fromkeys(one for name in names for one in (name, *replicas[name]))
        reader = LogReader(Location(*self._facts["location"]).logs, meant)
        if from_now:
            self._link.ask_unless_busy(do="flush")
            reader.skip_to_end()

        def read(tail: int | None) -> str:
            self._check_open()
            self._link.ask_unless_busy(do="flush")
            return _text_of(reader.read(is_last=True), tail, has_names=len(meant) != 1)

        return read


def _text_of(lines: Iterable["Line"], tail: int | None, has_names: bool) -> str:
    from revl.host.output.lines import safe

    kept = deque(lines, maxlen=tail)
    width = max((len(line.name) for line in kept), default=0)
    labels = {line.name: f"{line.name:<{width}} | " if has_names else "" for line in kept}
    return "".join(
        labels[one.name] + safe(one.text.decode(errors="replace")) + "\n" for one in kept
    )


def _checked(names: list[str]) -> list[str]:
    for name in names:
        if not isinstance(name, str):
            raise TypeError(f"a component's name is a str, not {name!r}")
    return names
