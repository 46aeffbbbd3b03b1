"""Lets an export put its runtime's own form of an operation in the place of kdet's."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Substitutes = Mapping[Callable[..., Any], Callable[..., Any]]

_substitutes: ContextVar[Substitutes] = ContextVar("substitutes")


def replaceable(operation: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Mark a function that `substituted` can replace."""

    @wraps(operation)
    def choose(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        return _substitutes.get({}).get(choose, operation)(*args, **kwargs)

    return choose


@contextmanager
def substituted(substitutes: Substitutes) -> Iterator[None]:
    """Inside the block, a call of each key goes to its value, with the same arguments."""
    token = _substitutes.set(substitutes)
    try:
        yield
    finally:
        _substitutes.reset(token)
