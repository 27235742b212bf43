"""Calls a function of arrays on Tensors. Every operator, method and library function comes through here."""

import inspect
import operator
from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial
from types import FunctionType, MethodType
from typing import Any, TypeAlias

import numpy as np

from tenfold.dialects.dtypes import NAMES
from tenfold.frontend.protocols import ARITHMETIC, COMPARISONS, UNARY
from tenfold.frontend.registry import resolve
from tenfold.runtime.devices.memory import Outline
from tenfold.runtime.devices.registry import canonical
from tenfold.tensor.aliases import make_view, must_record, record_write, root_of
from tenfold.tensor.array import Tensor, checked, moved, wrap
from tenfold.tensor.history import Array, Node, Version, is_inexact, is_recording, snapshot
from tenfold.tensor.recipes import Call, leaves, map_leaves

Function: TypeAlias = Callable[..., Any]
Operand: TypeAlias = Tensor | Array

_ATOMS = frozenset((int, float, complex, bool, str, type, type(None), type(...)))
_IN_PLACE = {f"i{name}": ufunc for name, ufunc in ARITHMETIC.items()}
_OPERATORS = ARITHMETIC | COMPARISONS | UNARY | _IN_PLACE
_WRITING = frozenset(("setitem", "at", "copyto", "fill", "fill_diagonal", "place", "put", "put_along_axis"))
_WRITING |= {"putmask", "ndarray.sort", *_IN_PLACE}

# The derivatives of these do not depend on any float, so the history need not keep a copy of one.
_LINEAR = frozenset((
    "add", "subtract", "negative", "positive", "getitem", "setitem", "sum", "mean", "cumsum", "copy",
    "astype", "array", "asarray", "reshape", "ravel", "flatten", "concatenate", "stack", "take",
))  # fmt: skip


_OPEN_ORDER = (np.partition, np.unique_values)
"""NumPy leaves the order of their results open. Tenfold's run instead, to agree with the derivative."""


class _Traits:
    """What must be known of a function before it runs."""

    def __init__(self, function: Function) -> None:
        name = getattr(function, "__name__", type(function).__name__)
        is_operator = getattr(function, "__module__", None) == "_operator" and name.strip("_") in _OPERATORS
        self.op = _OPERATORS[name.strip("_")].__name__ if is_operator else name
        if isinstance(ufunc := getattr(function, "__self__", None), np.ufunc):
            self.op = f"{ufunc.__name__}.{name}"
        self.stand_in = resolve(function) if function in _OPEN_ORDER else None
        self.has_slope = name not in ("empty_like", "ones_like", "zeros_like")
        self.is_linear = self.op in _LINEAR
        self._writes_first = not _WRITING.isdisjoint((name, getattr(function, "__qualname__", name)))
        try:
            parameters = inspect.signature(function).parameters.values()
        except (TypeError, ValueError):
            parameters = {}.values()
        self._names = [x.name for x in parameters if x.kind in (x.POSITIONAL_ONLY, x.POSITIONAL_OR_KEYWORD)]
        outs = range(function.nin, function.nargs) if isinstance(function, np.ufunc) else None
        self._outs = outs or [n for n, parameter in enumerate(self._names) if parameter == "out"]

    def written(self, args: Sequence[Any], keywords: dict[str, Any]) -> list[Any]:
        if self.writes_first(args, keywords):
            return [args[0] if args else next(iter(keywords.values()))]
        outs = [args[position] for position in self._outs if position < len(args)]
        if "out" in keywords:
            outs += leaves(keywords["out"])
        return outs and [x for x in outs if isinstance(x, Tensor | np.ndarray)]

    def writes_first(self, args: Sequence[Any], keywords: dict[str, Any]) -> bool:
        if self.op == "nan_to_num":
            return not (args[1] if len(args) > 1 else keywords.get("copy", True))
        return self._writes_first


_traits = lru_cache(maxsize=4096)(_Traits)


class _Arguments:
    """Those of one call, with arrays in the place of Tensors."""

    __slots__ = ("args", "has_history", "keywords", "must_compile", "operands")

    def __init__(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        self.operands: list[Operand] = []
        self.has_history = self.must_compile = False
        self.args = tuple([self._plain(x) for x in args])
        self.keywords = keywords and {name: self._plain(x) for name, x in keywords.items()}
        if "overwrite_input" in keywords:
            self.keywords["overwrite_input"] = False

    def _plain(self, x: Any) -> Any:
        if isinstance(x, Tensor):
            self.operands.append(x)
            self.has_history |= x.requires_grad
            self.must_compile |= type(x._array) is Outline
            return x._array
        if type(x) is slice:
            return slice(*(n and operator.index(n) for n in (x.start, x.stop, x.step)))
        if type(x) in (tuple, list):
            return x[:] if _ATOMS.issuperset(map(type, x)) else type(x)(map(self._plain, x))
        return x if type(x) in _ATOMS else map_leaves(self._plain_leaf, x)

    def _plain_leaf(self, x: Any) -> Any:
        if isinstance(x, Tensor | slice):
            return self._plain(x)
        if hasattr(type(x), "__array__") and not isinstance(x, np.generic):
            self.operands.append(x := checked(np.asanyarray(x)))
        elif isinstance(x, FunctionType | MethodType | partial):
            # Only a compiled call finds the Tensors that a function closes over.
            self.must_compile |= is_recording()
        return x

    def node(self, function: Function, traits: _Traits, *, gives_views: bool = False) -> Node:
        inputs: list[Version | None] = []
        saved: list[Version | Array] = []
        for x in self.operands:
            is_needed = not ((gives_views or traits.is_linear) and is_inexact(x.dtype))
            if isinstance(x, Tensor):
                inputs.append(x._current())
                saved.append(x._saved() if is_needed else x._array)
                root_of(x)._current().is_used |= not gives_views
            else:
                inputs.append(None)
                saved.append(snapshot(x) if is_needed or not x.dtype.isnative else x)
        return Node(traits.op, Call(function, self.args, self.keywords), inputs, saved)


def apply(function: Function, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """`function` takes NumPy arrays, to compute now, and tracers, for `backward` or for a device."""
    call, traits = _Arguments(args, keywords), _traits(function)
    node, targets = None, traits.written(args, keywords)
    records = call.has_history and traits.has_slope and is_recording()
    if call.must_compile:
        return _compiled(function)(*(_apart(args, targets) if records else args), **keywords)
    if targets:
        recorded = [x for x in targets if _is_recorded(x, call.operands)] if records else []
        node, records = (call.node(function, traits), True) if recorded else (None, False)
        for target in targets:
            if isinstance(target, Tensor):
                target._share()

    made: list[tuple[int, Tensor]] = []
    count = 0

    def as_tensor(leaf: Any) -> Any:
        nonlocal count
        count += 1
        if not isinstance(leaf, np.ndarray | np.generic):
            return leaf
        for x in call.operands:
            if isinstance(x, Tensor) and x._array is leaf:
                return x
        if any(leaf is x for x in targets):
            return leaf
        made.append((count - 1, tensor := _adopted(leaf, call.operands)))
        return tensor

    result = map_leaves(as_tensor, (traits.stand_in or function)(*call.args, **call.keywords))
    if records:
        for position, tensor in made:
            if is_inexact(tensor._array.dtype):
                node = node or call.node(function, traits, gives_views=all(x._link for _, x in made))
                tensor._become(Version(tensor._array, True, node, position))
    if targets and node is not None:
        for target in recorded:
            # In `add(x, y, out=x)`, it is the last x that is written.
            places = [n for n, x in enumerate(call.operands) if x is target]
            record_write(target, node, count + places[0 if traits.writes_first(args, keywords) else -1])
    return result


def _apart(args: Sequence[Any], targets: Sequence[Any]) -> list[Any]:
    """With copies of what shares memory with a target, as in `x[0] += 1`: a compiled node needs that."""
    roots = {root_of(x) for x in targets if isinstance(x, Tensor)}
    shares = [
        isinstance(x, Tensor) and root_of(x) in roots and all(x is not y for y in targets) for x in args
    ]
    return [x.copy() if is_shared else x for x, is_shared in zip(args, shares, strict=True)]


def _is_recorded(target: Operand, operands: Sequence[Operand]) -> bool:
    if isinstance(target, Tensor):
        return must_record(target, operands)
    if is_inexact(target.dtype):
        raise RuntimeError(
            "This writes a Tensor's result into a NumPy array, which cannot keep its history. "
            "Make that array a Tensor, or use `.value` or tenfold.no_grad() if no gradient is wanted."
        )
    return False


def _adopted(result: Any, operands: Sequence[Operand]) -> Tensor:
    """The Tensor for a result, which may be a view of an operand."""
    if type(result) is not np.ndarray or result.dtype not in NAMES:
        is_scalar = isinstance(checked(result), np.generic)
        result = np.asarray(result, result.dtype.newbyteorder("="))
        if is_scalar:
            return wrap(result)
    tensor = wrap(result)
    for x in operands:
        array = x._array if isinstance(x, Tensor) else x
        if result is array or (result.base is not None and np.may_share_memory(result, array)):
            tensor._array, tensor._is_shared = result.view(), True
            if isinstance(x, Tensor):
                make_view(tensor, x)
                break
    return tensor


@cache
def _compiled(function: Function) -> Function:
    from tenfold.api import always_compiled

    return always_compiled(function)


def to_device(x: Any) -> Any:
    """As far as derivatives go."""
    return x


def transfer(tensor: Tensor, device: str) -> Tensor:
    if (device := canonical(device)) == tensor.device:
        return tensor
    there = wrap(moved(tensor._array, device))
    if tensor.requires_grad and is_recording():
        # The derivative is taken where the cotangent is, and `backward` then moves it to its Tensor.
        root_of(tensor)._current().is_used = True
        node = Node("to_device", Call(to_device, (there._array,), {}), [tensor._current()], [there._array])
        there._become(Version(there._array, True, node))
    return there


def holds_tensor(args: Sequence[Any], keywords: dict[str, Any]) -> bool:
    return any(isinstance(x, Tensor) for x in args) or any(
        isinstance(x, Tensor) for x in leaves((args, keywords))
    )


def apply_and_place(function: Function, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """`apply`, for a function that may be asked for a `device`, or for a leaf that `requires_grad`."""
    if not keywords.keys() & {"device", "requires_grad"}:
        return apply(function, args, keywords)
    keywords = dict(keywords)
    device, requires_grad = keywords.pop("device", None), keywords.pop("requires_grad", None)
    result = apply(function, args, keywords)
    if device is not None and canonical(device) != result.device:
        if keywords.get("copy") is False and function is not np.astype:
            raise ValueError(f"A Tensor on {result.device} cannot get to {device} without a copy.")
        result = transfer(result, device)
    if requires_grad is None or bool(requires_grad) == result.requires_grad:
        return result
    return Tensor(result, requires_grad=requires_grad)
