"""What the floors of the front end ask of a traced object that is neither an array nor a number."""

from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Sequence
from typing import Any

from tenfold.frontend.registry import Function, Interceptor
from tenfold.frontend.trace import current_trace
from tenfold.frontend.tracer import Composite
from tenfold.frontend.wrappers import is_proxy, unwrapped


class StandIn(Composite):
    """Stands for an object that exists only while the program runs, such as a text that shows array data.

    Its members' names begin with an underscore, lest they hide those of the object that it stands for.
    """

    __slots__ = ()

    @property
    def _type(self) -> type:
        """That of the real object."""
        raise NotImplementedError

    @property
    def _kind(self) -> Any:
        """Two of one kind differ in their parts alone, so that paths which meet can join them."""
        return type(self)

    @property
    def _parts(self) -> tuple[Any, ...]:
        raise NotImplementedError

    @property
    def _members(self) -> tuple[Any, ...]:
        """The traced objects that it holds. Unlike `_parts`, this emits nothing."""
        return self._parts

    def _with(self, parts: tuple[Any, ...]) -> Any:
        """What the user's code gets for another of this kind."""
        raise NotImplementedError

    def _truth(self) -> Any:
        """`bool` of the real object, which may be traced."""
        raise NotImplementedError


def stand_in_of(x: Any) -> StandIn | None:
    """`x`, or the handler of that proxy, if it is one."""
    x = object.__getattribute__(x, "handler") if is_proxy(x) else x
    return x if issubclass(type(x), StandIn) else None


HOLDERS = list, dict, set, deque, defaultdict, Counter, OrderedDict
"""The containers that may hold a marker."""


class Marker(StandIn, Interceptor):
    """The only item, key or member of a container whose contents only the program knows: see containers/."""

    precedence = 2

    def intercept(self, names: Sequence[Any], function: Function, args: Any, keywords: Any) -> Any:
        trace: Any = current_trace()
        return trace.containers.call_library(names, function, args, keywords)


def marker_of(x: Any) -> Marker | None:
    if type(x := unwrapped(x)) not in HOLDERS or len(x) != 1:
        return None
    return first if issubclass(type(first := next(iter(x))), Marker) else None
