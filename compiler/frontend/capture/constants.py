"""Evaluates a numerical function that Tenfold does not implement, on arguments known while tracing."""

from __future__ import annotations

import pickle
from collections.abc import Callable
from functools import partial
from types import MethodType
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tenfold.errors import DRAW_ANOTHER_WAY, CompileError
from tenfold.frontend.capture import kinds
from tenfold.frontend.capture.inputs import array_problem
from tenfold.frontend.capture.proxies import is_proxy, usable
from tenfold.frontend.registry import Function, name_of, unsupported
from tenfold.frontend.tracer import Scalar, Tracer

if TYPE_CHECKING:
    from tenfold.frontend.capture.tracing import CapturingTrace

_IMPURE_MODULES = ("scipy.io", "scipy.datasets", "scipy.stats._qmc", "numpy.ctypeslib", "numpy.lib._npyio")
IMPURE_NAMES = frozenset((
    "dump", "fromfile", "load_npz", "memmap", "open_memmap", "save_npz", "set_printoptions", "seterr",
    "seterrcall", "tofile", "fromregex", "genfromtxt", "load", "loadtxt", "save", "savetxt", "savez",
    "savez_compressed",
))  # fmt: skip


def _is_random(function: Any) -> bool:
    return kinds.home(function).startswith(("numpy.random", "random", "_random"))


def once_only(function: Any) -> CompileError:
    return CompileError(
        f"{name_of(function)} would run only once, while compiling, and not on each call.",
        DRAW_ANOTHER_WAY
        if _is_random(function)
        else "Call it outside the compiled function and pass in what it gives.",
    )


def _is_impure(function: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> bool:
    module, name = kinds.home(function), getattr(function, "__name__", "")
    if module.startswith("numpy.random") and kinds.receiver(function) is None:
        # A generator that the function seeds by itself gives the same numbers on every call.
        makes_generator = isinstance(function, type) or name == "default_rng"
        return not (makes_generator and any(x is not None for x in (*args[:1], *keywords.values())))
    return module.startswith(_IMPURE_MODULES) or name in IMPURE_NAMES


def evaluate(trace: CapturingTrace, function: Function, /, *args: Any, **keywords: Any) -> Any:
    if _is_impure(function, args, keywords):
        raise once_only(function)
    exchange = _Exchange(trace, function)
    args, keywords = exchange.export((args, keywords))
    before = _random_state()
    result = function(*args, **keywords)
    if before != _random_state():
        raise once_only(function)
    exchange.write_back()
    return exchange.adopt(result)


def _random_state() -> bytes:
    """SciPy draws from NumPy's global generator in many places."""
    return pickle.dumps(np.random.get_state(legacy=False))


def _map_tree(change: Callable[[Any], Any], tree: Any) -> Any:
    if isinstance(tree, tuple) and (type(tree) is tuple or hasattr(tree, "_fields")):
        changed = [_map_tree(change, item) for item in tree]
        unchanged = all(new is old for new, old in zip(changed, tree, strict=True))
        return tree if unchanged else tuple.__new__(type(tree), changed)
    if type(tree) is list:
        return [_map_tree(change, item) for item in tree]
    if type(tree) is dict:
        return {key: _map_tree(change, item) for key, item in tree.items()}
    if type(tree) is slice:
        return slice(*_map_tree(change, (tree.start, tree.stop, tree.step)))
    return change(tree)


def _is_users_callable(value: Any) -> bool:
    is_users = is_proxy(value) or kinds.is_user_class(type(value)) or kinds.is_user_function(value)
    return callable(value) and (is_users or type(value) in (MethodType, partial))


class _Exchange:
    """Turns tracers into arrays for one call, and its arrays back into tracers."""

    def __init__(self, trace: CapturingTrace, function: Function) -> None:
        self._trace, self._function = trace, function
        self._lent: dict[int, tuple[Tracer, NDArray[Any], bytes]] = {}

    def export(self, tree: Any) -> Any:
        return _map_tree(self._export, tree)

    def _export(self, value: Any) -> Any:
        value = usable(value)
        if _is_users_callable(value):
            traced = self._trace.hooks.callee(value)
            return lambda *args, **keywords: self.export(traced(*self.adopt(args), **self.adopt(keywords)))
        if not isinstance(value, Tracer):
            return value
        if self._trace.peek(value.read()) is None:
            name = name_of(self._function)
            if _is_random(self._function):
                raise CompileError(f"Tenfold cannot compile {name} of array data.", DRAW_ANOTHER_WAY)
            raise unsupported(name)
        if isinstance(value, Scalar):
            return value.concrete()
        if id(value) not in self._lent:
            array = value.concrete()
            array.flags.writeable = value.writeable
            self._lent[id(value)] = value, array, array.tobytes()
        return self._lent[id(value)][1]

    def write_back(self) -> None:
        for tracer, array, before in self._lent.values():
            if array.tobytes() != before:
                tracer.write(self._trace.builder.constant(array))

    def adopt(self, tree: Any) -> Any:
        return _map_tree(self._adopt, tree)

    def _adopt(self, value: Any) -> Any:
        if type(value) is not np.ndarray or array_problem(value):
            if not (isinstance(value, kinds.VALUE_TYPES) or kinds.is_singular(value)):
                # An object such as an `nditer` may keep the arrays that it was given.
                for tracer, _, _ in self._lent.values():
                    tracer.storage.exported = True
            return value
        adopted = Tracer.constant(value)
        for tracer, array, _ in self._lent.values():
            if array is value:
                return tracer
            if np.may_share_memory(array, value):
                # A copy passes for this view as long as neither side is written.
                tracer.storage.exported = adopted.storage.exported = True
        return adopted
