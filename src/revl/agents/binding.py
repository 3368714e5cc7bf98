"""Matches a call's arguments to parameters, where a decorator may stand between the two."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from enum import Enum, auto
from typing import Any


class Wrapping(Enum):
    """`functools.wraps` shows the inner function's signature, whatever the wrapper passes it."""

    NONE = auto()
    MAY_SUPPLY = auto()  # a wrapper may add arguments
    REORDERS = auto()  # a wrapper names other positional parameters than the function does


def wrapping_of(
    function: Any, signature: inspect.Signature, is_transparent: Callable[[Any], bool]
) -> Wrapping:
    wrappers: list[Any] = []
    inspect.unwrap(getattr(function, "__func__", function), stop=wrappers.append)
    names = _positional(signature)
    wrapping = Wrapping.NONE
    for wrapper in (wrapper for wrapper in wrappers if not is_transparent(wrapper)):
        wrapping = Wrapping.MAY_SUPPLY
        with suppress(ValueError):  # one that is written in C may not tell
            own = _positional(inspect.signature(wrapper, follow_wrapped=False))
            if own != names[: len(own)]:
                return Wrapping.REORDERS
    return wrapping


def bind(
    signature: inspect.Signature,
    wrapping: Wrapping,
    args: tuple[Any, ...],
    kwargs: Mapping[str, Any],
) -> dict[str, Any] | None:
    """The arguments by name, or None unless there is just one way to read them."""
    try:
        bound = signature.bind(*args, **kwargs)
    except TypeError:
        return None
    if wrapping is Wrapping.NONE:  # a wrapper may pass something other than the default
        if len(bound.arguments) < len(signature.parameters):
            bound.apply_defaults()
    elif args:
        if wrapping is Wrapping.REORDERS:
            return None
        with suppress(TypeError):
            signature.bind(None, *args, **kwargs)
            return None  # they also fit behind an argument that the wrapper puts first
    return {**kwargs, **bound.arguments}


def _positional(signature: inspect.Signature) -> list[str]:
    return [
        name
        for name, one in signature.parameters.items()
        if one.kind in (one.POSITIONAL_ONLY, one.POSITIONAL_OR_KEYWORD)
    ]
