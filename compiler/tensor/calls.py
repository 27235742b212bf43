"""Calls a function of arrays on Tensors. Every operator, method and library function comes through here."""

import operator
from collections.abc import Sequence
from functools import cache, partial
from types import FunctionType, MethodType
from typing import Any, TypeAlias

import numpy as np

from tenfold.dialects.dtypes import NAMES
from tenfold.dialects.ten.transforms import is_inexact
from tenfold.frontend import kinds
from tenfold.frontend.registry import OVERRIDES, Function
from tenfold.frontend.trees import map_leaves
from tenfold.runtime.devices.memory import DeviceView
from tenfold.runtime.devices.registry import canonical
from tenfold.tensor.aliases import make_view, must_record, record_write, root_of, views_history
from tenfold.tensor.array import Tensor, checked, moved, result_of, wrap
from tenfold.tensor.history import Array, TapeNode, Version, is_recording, snapshot
from tenfold.tensor.recipes import EagerCall
from tenfold.tensor.traits import Traits, traits_of

EagerOperand: TypeAlias = Tensor | Array

_ATOMS = frozenset((int, float, complex, bool, str, type, type(None), type(...)))
_BOUNDS = frozenset((int, type(None)))
_IS_INEXACT = {dtype: dtype.kind in "fc" for dtype in NAMES if dtype.kind in "biufc"}
"""For the dtypes that a Tensor holds as they are, except bfloat16, which loads on first use."""


class _Arguments:
    """Those of one call, with arrays in the place of Tensors."""

    __slots__ = ("args", "has_history", "keywords", "must_compile", "operands")

    def __init__(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        self.operands: list[EagerOperand] = []
        self.has_history = self.must_compile = False
        self.args = tuple([self._plain(x) for x in args])
        self.keywords = keywords and {name: self._plain(x) for name, x in keywords.items()}

    def _plain(self, x: Any) -> Any:
        if isinstance(x, Tensor):
            self.operands.append(x)
            self.has_history |= x.requires_grad
            self.must_compile |= type(x._array) is DeviceView
            return x._array
        if type(x) is slice:
            return slice(*(n and operator.index(n) for n in (x.start, x.stop, x.step)))
        if type(x) in (tuple, list):
            return x[:] if _ATOMS.issuperset(map(type, x)) else type(x)(map(self._plain, x))
        return x if type(x) in _ATOMS else map_leaves(self._plain_leaf, x)

    def _plain_leaf(self, x: Any) -> Any:
        if isinstance(x, Tensor | slice):
            return self._plain(x)
        if type(x) in _ATOMS or isinstance(x, np.generic | np.dtype):
            return x
        if hasattr(type(x), "__array__"):
            self.operands.append(x := checked(np.asanyarray(x)))
        elif type(x) in (FunctionType, MethodType, partial) or _holds_state(x):
            # Only a compiled call finds the Tensors in there, and keeps the rest as it is now.
            self.must_compile |= is_recording()
        return x


def apply(function: Function, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """`function` takes NumPy arrays, to compute now, and tracers, for `backward` or for a device.

    This is the thin path, for a call on the host that writes nothing and has its arrays at the top level.
    """
    traits = traits_of(function)
    if len(args) > traits.most_only_read or (keywords and not all(map(_is_constant, keywords.values()))):
        return _apply_generally(function, traits, args, keywords)
    operands: list[EagerOperand] = []
    arrays, has_history = [], False
    for x in args:
        if isinstance(x, Tensor) and type(x._array) is np.ndarray:
            operands.append(x)
            version = x._version if x._link is None else x._current()
            if version is not None and version.records:
                has_history = True
            x = x._array
        elif type(x) is np.ndarray and x.dtype in NAMES:
            operands.append(x)
        elif type(x) not in _ATOMS and not _is_constant(x):
            return _apply_generally(function, traits, args, keywords)
        arrays.append(x)
    records = has_history and traits.has_slope and is_recording()
    if records and id(function) in OVERRIDES:
        return _apply_generally(function, traits, args, keywords)

    result = traits.compute(*arrays, **keywords)
    if is_new_array := type(result) is np.ndarray:
        for x in arrays:
            if x is result:
                is_new_array = False
    elif is_new_array := isinstance(result, np.generic):
        result = np.asarray(result)
    if not is_new_array:
        result, made, _ = _as_tensors(result, operands, ())
        if records:
            _record(made, traits, EagerCall(function, arrays, keywords), operands)
        return result
    if result.base is None and (is_float := _IS_INEXACT.get(result.dtype)) is not None:
        if records and is_float:
            return result_of(_node(traits, EagerCall(function, arrays, keywords), operands), result)
        return wrap(result)
    tensor = _adopted(result, operands)
    if records and _is_inexact(tensor._array):
        node = _node(traits, EagerCall(function, arrays, keywords), operands, tensor._link is not None)
        tensor._become(Version(tensor._array, True, node))
    return tensor


def _is_constant(x: Any) -> bool:
    """Whether `x` holds no array and cannot change."""
    if (kind := type(x)) is tuple:
        return all(map(_is_constant, x))
    if kind is slice:
        return type(x.start) in _BOUNDS and type(x.stop) in _BOUNDS and type(x.step) in _BOUNDS
    return kind in _ATOMS or isinstance(x, np.number | np.dtype)


def _apply_generally(
    function: Function, traits: Traits, args: tuple[Any, ...], keywords: dict[str, Any]
) -> Any:
    given = _Arguments(*traits.unspoiling(args, keywords))
    call, operands = EagerCall(function, given.args, given.keywords), given.operands
    node, targets = None, traits.written(args, keywords)
    has_history = given.has_history or (targets and any(map(views_history, targets)))
    records = has_history and traits.has_slope and is_recording()
    if given.must_compile or (records and id(function) in OVERRIDES):
        return _compiled(function)(*(_apart(args, targets) if records else args), **keywords)
    if targets:
        recorded = [x for x in targets if _is_recorded(x, operands)] if records else []
        node, records = (_node(traits, call, operands), True) if recorded else (None, False)
        for target in targets:
            if isinstance(target, Tensor):
                target._note_write()
                target._share()

    result, made, count = _as_tensors(traits.compute(*call.args, **call.keywords), operands, targets)
    if records:
        _record(made, traits, call, operands, node)
    if node is not None:
        for target in recorded:
            # In `add(x, y, out=x)`, it is the last x that is written.
            places = [n for n, x in enumerate(operands) if x is target]
            record_write(target, node, count + places[0 if traits.writes_first(args, keywords) else -1])
    return result


def _as_tensors(
    result: Any, operands: Sequence[EagerOperand], targets: Sequence[Any]
) -> tuple[Any, list[tuple[int, Tensor]], int]:
    """Also gives the new Tensors, each with its position among the leaves, and the number of those."""
    made: list[tuple[int, Tensor]] = []
    count = 0

    def as_tensor(leaf: Any) -> Any:
        nonlocal count
        count += 1
        if not isinstance(leaf, np.ndarray | np.generic):
            return leaf
        for x in operands:
            if isinstance(x, Tensor) and x._array is leaf:
                return x
        if any(leaf is x for x in targets):
            return leaf
        made.append((count - 1, tensor := _adopted(leaf, operands)))
        return tensor

    return map_leaves(as_tensor, result), made, count


def _record(
    made: Sequence[tuple[int, Tensor]],
    traits: Traits,
    call: EagerCall,
    operands: Sequence[EagerOperand],
    node: TapeNode | None = None,
) -> None:
    for position, tensor in made:
        if _is_inexact(tensor._array):
            node = node or _node(traits, call, operands, all(x._link for _, x in made))
            tensor._become(Version(tensor._array, True, node, position))


def _node(
    traits: Traits, call: EagerCall, operands: Sequence[EagerOperand], gives_views: bool = False
) -> TapeNode:
    """It keeps the contents of an operand only if some derivative depends on them."""
    inputs: list[Version | None] = []
    saved: list[Version | Array] = []
    is_linear = gives_views or traits.is_linear
    if traits.is_bilinear and len(call.args) == 2 and not call.keywords:
        sole = _sole_active(operands)
    else:
        sole = None
    for x in operands:
        if isinstance(x, Tensor):
            if x._link is None:
                root = version = x._version or x._current()
            else:
                version, root = x._current(), root_of(x)._current()
            inputs.append(version)
            saved.append(x._array if x is sole or (is_linear and _is_inexact(x._array)) else x._saved())
            if not gives_views:
                root.is_used = True
        else:
            inputs.append(None)
            saved.append(x if is_linear and x.dtype.isnative and _is_inexact(x) else snapshot(x))
    return TapeNode(traits.op, call, inputs, saved)


def _sole_active(operands: Sequence[EagerOperand]) -> Tensor | None:
    """The one operand that wants a gradient, unless there are more."""
    sole = None
    for x in operands:
        if isinstance(x, Tensor) and x.requires_grad:
            if sole is not None:
                return None
            sole = x
    return sole


def _is_inexact(array: Array) -> bool:
    return _IS_INEXACT.get(array.dtype) or is_inexact(array)


def _holds_state(x: Any) -> bool:
    """An object of the user's, a transformed function or a `Generator`."""
    return isinstance(x, kinds.Inlined) or kinds.is_plain_class(type(x))


def _apart(args: Sequence[Any], targets: Sequence[Any]) -> list[Any]:
    """With copies of what shares memory with a target, as in `x[0] += 1`: a compiled node needs that."""
    roots = {root_of(x) for x in targets if isinstance(x, Tensor)}
    shares = [
        isinstance(x, Tensor) and root_of(x) in roots and all(x is not y for y in targets) for x in args
    ]
    return [x.copy() if is_shared else x for x, is_shared in zip(args, shares, strict=True)]


def _is_recorded(target: EagerOperand, operands: Sequence[EagerOperand]) -> bool:
    if isinstance(target, Tensor):
        return must_record(target, operands)
    if is_inexact(target):
        raise RuntimeError(
            "This writes a Tensor's result into a NumPy array, which cannot keep its history. "
            "Make that array a Tensor, or use `.value` or tenfold.no_grad() if no gradient is wanted."
        )
    return False


def _adopted(result: Any, operands: Sequence[EagerOperand]) -> Tensor:
    """The Tensor for a result, which may be a view of an operand."""
    if type(result) is not np.ndarray or result.dtype not in NAMES:
        is_scalar = isinstance(checked(result), np.generic)
        result = np.asarray(result, result.dtype.newbyteorder("="))
        if is_scalar:
            return wrap(result)
    tensor, base = wrap(result), result.base
    for x in operands:
        array = x._array if isinstance(x, Tensor) else x
        if result is array:
            tensor._array = result.view()
        if result is array or (base is not None and (base is array or np.may_share_memory(result, array))):
            tensor._is_shared = True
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
        node = TapeNode(
            "to_device", EagerCall(to_device, (there._array,), {}), [tensor._current()], [there._array]
        )
        there._become(Version(there._array, True, node))
    return there


def apply_and_place(function: Function, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """`apply`, for a function that may be asked for a `device`, or for a leaf that `requires_grad`."""
    if "device" not in keywords and "requires_grad" not in keywords:
        return apply(function, args, keywords)
    keywords = dict(keywords)
    device, requires_grad = keywords.pop("device", None), keywords.pop("requires_grad", None)
    must_share = keywords.get("copy") is False and function is not np.astype

    def placed(result: Tensor) -> Tensor:
        if device is not None and canonical(device) != result.device:
            if must_share:
                raise ValueError(f"A Tensor on {result.device} cannot get to {device} without a copy.")
            result = transfer(result, device)
        if requires_grad is None or bool(requires_grad) == result.requires_grad:
            return result
        return Tensor(result, requires_grad=requires_grad)

    return map_leaves(lambda x: placed(x) if isinstance(x, Tensor) else x, apply(function, args, keywords))
