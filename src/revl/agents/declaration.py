"""What a function declares about itself, and a call of it that has not yet been made."""

import functools
import inspect
import logging
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from types import MethodType
from typing import Any, NamedTuple, ParamSpec, TypeVar, cast

from revl.agents.approval import require_approval
from revl.agents.binding import Wrapping, bind, wrapping_of
from revl.agents.claim import Claim
from revl.agents.file_paths import Root
from revl.agents.templates import Compute, Computed, Template
from revl.core.errors import did_you_mean
from revl.core.planner import Mode
from revl.core.planner.capability import MODES

F = TypeVar("F", bound=Callable[..., Any])
P = ParamSpec("P")
Capabilities = str | Iterable[str] | Compute | None

_ATTRIBUTE = "__revl_declaration__"


class Declaration(NamedTuple):
    templates: list[Template | Computed] | None = None  # None is undeclared
    idempotent: bool = False
    undo: Callable[..., Any] | bool | None = None
    approval: bool = False
    signature: inspect.Signature | None = None
    timeout: float | None = None  # seconds
    thread: bool = True  # False keeps a plain function on the caller's thread
    wrapping: Wrapping = Wrapping.NONE
    optional: bool = False  # of a table's entry: an agent may lack the tool

    def arguments(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> dict[str, Any] | None:
        """Returns the arguments by name, or None if they do not fit the parameters."""
        return {} if self.signature is None else bind(self.signature, self.wrapping, args, kwargs)

    def claim(self, arguments: Mapping[str, Any] | None, root: Root) -> Claim:
        """Returns what a call touches. If that is unknown, the call runs alone; nothing raises."""
        patterns = None
        if self.templates is not None and arguments is not None:
            try:
                patterns = [one for template in self.templates for one in template.fill(arguments)]
            except Exception:  # from the user's function, or a property of an argument
                logging.getLogger("revl").debug("a call runs alone", exc_info=True)
        return Claim(patterns, root, self.idempotent and bool(self.undo), self.approval)


UNDECLARED = Declaration()


def emission(
    *,
    reads: Capabilities = None,
    writes: Capabilities = None,
    commutes: Capabilities = None,
    idempotent: bool = False,
    undo: Callable[..., Any] | bool | None = None,
    approval: bool = False,
    timeout: float | None = None,
    thread: bool = True,
) -> Callable[[F], F]:
    """Declare what a function touches, so that `emit` may overlap its calls with others.

    `undo` is called with the call's own arguments. `undo=True` says that the function calls
    `on_undo` before it changes anything. `emit` cancels a call after `timeout` seconds, and with
    `thread=False` it keeps a plain function on the caller's thread.
    """
    if not (undo is None or isinstance(undo, bool) or callable(undo)):
        raise TypeError(f"`undo` is a function, or True, not {undo!r}")
    if not all(isinstance(flag, bool) for flag in (idempotent, approval, thread)):
        raise TypeError("`idempotent`, `approval` and `thread` are True or False")
    if timeout is not None:
        if isinstance(timeout, bool) or not isinstance(timeout, int | float):
            raise TypeError(f"`timeout` is a number of seconds, not {timeout!r}")
        if not timeout > 0:
            raise ValueError(f"`timeout` is more than 0 seconds, not {timeout!r}")
    given = dict(zip(MODES, (reads, writes, commutes), strict=True))
    templates = [one for mode, value in given.items() for one in parse_capabilities(mode, value)]
    declared = templates if any(value is not None for value in given.values()) else None

    def decorate(function: F) -> F:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError("a generator does its work after its call, so it cannot be an emission")
        signature = inspect.signature(function)
        _check_parameters(templates, signature, function)
        if callable(undo):
            _check_undo(undo, signature, function)
        decorated = _copy_of(function, approval)
        wrapping = wrapping_of(function, signature, _is_copy)
        declaration = Declaration(
            declared, idempotent, undo, approval, signature, timeout, thread, wrapping
        )
        setattr(decorated, _ATTRIBUTE, declaration)
        return decorated

    return decorate


def parse_capabilities(mode: Mode, given: Capabilities) -> list[Template | Computed]:
    """The value of `reads`, `writes` or `commutes`. Raises TypeError or ValueError."""
    if given is None:
        return []
    if callable(given):
        if is_async(given):
            raise TypeError(f"the function for `{mode}` must be plain, not async")
        return [Computed(mode, given)]
    if isinstance(given, Mapping) or not isinstance(given, Iterable):
        raise TypeError(f"`{mode}` is a list of capabilities, not {given!r}")
    texts = [given] if isinstance(given, str) else given
    return [Template(mode, text) for text in texts]


def _check_parameters(
    templates: list[Template | Computed], signature: inspect.Signature, function: Any
) -> None:
    parameters = signature.parameters
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return
    for name in (name for template in templates for name in template.parameters):
        if name not in parameters:
            hint = did_you_mean(name, parameters)
            raise ValueError(f"{{{name}}} names no parameter of {name_of(function)}(){hint}")


def _check_undo(undo: Callable[..., Any], signature: inspect.Signature, function: Any) -> None:
    """It must take the arguments that every call has, by position or by name."""
    required = [
        one
        for one in signature.parameters.values()
        if one.default is one.empty and one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)
    ]
    positional = sum(one.kind is not one.KEYWORD_ONLY for one in required)
    try:
        takes = inspect.signature(undo)
    except ValueError:  # a built-in may not tell
        return
    for count in range(positional, -1, -1):
        with suppress(TypeError):
            takes.bind_partial(*[None] * count, **{one.name: None for one in required[count:]})
            return
    raise TypeError(f"`undo` gets the arguments of {name_of(function)}(), but takes {takes}")


def _copy_of(function: F, approval: bool) -> F:
    """The original stays undeclared: it may be a library's, or be declared twice."""

    async def awaited(*args: Any, **kwargs: Any) -> Any:
        if approval:
            require_approval(name_of(function))
        return await function(*args, **kwargs)

    def plain(*args: Any, **kwargs: Any) -> Any:
        if approval:
            require_approval(name_of(function))
        return function(*args, **kwargs)

    return cast(F, functools.wraps(function)(awaited if is_async(function) else plain))


def _is_copy(function: object) -> bool:
    return getattr(function, "__globals__", None) is globals()


def is_async(function: Callable[..., Any]) -> bool:
    check = inspect.iscoroutinefunction
    return check(function) or check(type(function).__call__)


def name_of(function: object) -> str:
    return getattr(function, "__name__", None) or repr(function)


def declaration_of(function: object) -> Declaration:
    found = getattr(function, _ATTRIBUTE, None)
    if not isinstance(found, Declaration):
        return UNDECLARED
    if _is_copy(function) or found.signature is None:
        return found
    # `functools.wraps` copied the declaration onto another decorator's wrapper.
    return found._replace(wrapping=wrapping_of(function, found.signature, _is_copy))


@dataclass(frozen=True, slots=True, repr=False)
class Call:
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any]
    tool: str | None = None  # the name that a gate was given

    @property
    def name(self) -> str:
        return self.tool or name_of(self.function)

    def declaration(self) -> Declaration:
        """A call that is handed a function, as `asyncio.to_thread` is, inherits its approval."""
        made = self.unbound()
        own = declaration_of(made.function)
        for given in (made.function, *made.args, *made.kwargs.values()):
            if callable(given) and declared_on(given).approval:
                return own._replace(approval=True)
        return own

    def __repr__(self) -> str:
        shown = [*map(repr, self.args), *(f"{key}={value!r}" for key, value in self.kwargs.items())]
        short = (text if len(text) <= 60 else f"{text[:57]}..." for text in shown)
        return f"{self.name}({', '.join(short)})"

    def unbound(self) -> "Call":
        """The same call, with a method's `self` and a partial's values among its arguments."""
        function, args, kwargs = self.function, self.args, self.kwargs
        while True:
            if isinstance(function, MethodType):
                args = (function.__self__, *args)
                function = function.__func__
            elif isinstance(function, functools.partial):
                args, kwargs = (*function.args, *args), {**function.keywords, **kwargs}
                function = function.func
            else:
                return self if function is self.function else Call(function, args, kwargs)


Approve = Callable[[Call], bool | Awaitable[bool]]


def declared_on(*functions: Any) -> Declaration:
    """The declaration on any of a tool's functions, seen through partials and callable objects."""
    found = UNDECLARED
    for function in functions:
        if function is None:
            continue
        inner = Call(function, (), {}).unbound().function
        for layer in (function, inner, type(inner).__call__):
            if (declaration := declaration_of(layer)).approval:
                return declaration
            if found is UNDECLARED:
                found = declaration
    return found


def call(function: Callable[P, Any], /, *args: P.args, **kwargs: P.kwargs) -> Call:
    """A call for `emit` to make. Arguments that do not fit are an error of that call, then."""
    if not callable(function):
        raise TypeError(f"write revl.call(function, arguments...); {function!r} is no function")
    return Call(function, args, kwargs)
