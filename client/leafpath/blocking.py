"""One definition of each method for both clients.

Every method is an `async def`. The blocking client's transport never suspends, so one step runs such a
coroutine to its end, with no event loop and no thread. That works inside a notebook's running loop too.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine
from functools import wraps
from types import MethodType
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar, overload

P = ParamSpec("P")
T = TypeVar("T")


class Blocking(ABC):
    """The base of a client whose methods return their results instead of coroutines."""

    @property
    @abstractmethod
    def _awaitable(self) -> object:
        """The same client with methods that return coroutines, through which the methods call each other."""


class method(Generic[P, T]):
    """The decorator of an `async def` that is an ordinary method on a `Blocking` client."""

    def __init__(self, function: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]) -> None:
        @wraps(function)
        def run(api: object, /, *args: P.args, **kwargs: P.kwargs) -> T:
            try:
                function(api, *args, **kwargs).send(None)
            except StopIteration as stop:
                result: T = stop.value
                return result
            raise RuntimeError("A blocking client's method waited for an event loop.")

        self._function, self._run = function, run

    @overload
    def __get__(self, instance: Blocking, owner: type) -> Callable[P, T]: ...
    @overload
    def __get__(self, instance: object, owner: type) -> Callable[P, Coroutine[Any, Any, T]]: ...
    def __get__(self, instance: object, owner: type) -> Any:
        if instance is None:
            return self._run if issubclass(owner, Blocking) else self._function
        if isinstance(instance, Blocking):
            return MethodType(self._run, instance._awaitable)
        return MethodType(self._function, instance)
