"""Switches `triton.language` over to Triton's interpreter, and supplies what that lacks or gets wrong."""

import dataclasses
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

import ml_dtypes
import numpy as np
import triton
import triton.language as tl
from numpy.typing import NDArray
from triton.language.extra import libdevice
from triton.runtime import interpreter
from triton.runtime.interpreter import InterpreterBuilder, TensorHandle
from triton.runtime.interpreter import interpreter_builder as builder

from tenfold.runtime.devices.interpreter import routines
from tenfold.runtime.devices.interpreter.watch import Watch
from tenfold.runtime.devices.triton_source import pointer_type

_ABSENT = object()
_tritons_own_patches: list[tuple[Any, str, Any]] = []


def pointer(number: int, dtype: np.dtype[Any], address: int) -> Any:
    kind = tl.str_to_ty(pointer_type(dtype), None)
    return tl.tensor(TensorHandle(np.array([address], np.uint64), kind, {"pointer": number}), kind)


def size(value: int) -> Any:
    return _tensor(np.array(value, np.uint64).view(np.int64), tl.int64, is_scalar=True)


def enter_program(position: tuple[int, ...], grid: tuple[int, ...]) -> None:
    builder.set_grid_dim(*grid)
    builder.set_grid_idx(*position)


@contextmanager
def interpreting(function: Any, watch: Watch) -> Iterator[None]:
    if not _tritons_own_patches:
        # Finding them takes longer than most launches do.
        scope = interpreter._patch_lang(SimpleNamespace(__globals__={"tl": tl, "core": tl.core}))
        _tritons_own_patches.extend((owner, name, getattr(owner, name)) for owner, name, _ in scope._changes)
        scope.restore()
    function.fn.__globals__["range"] = _range
    patches = [*_tritons_own_patches, *_OUR_PATCHES, *((builder, *each) for each in _watched(watch).items())]
    originals = [(owner, name, vars(owner).get(name, _ABSENT)) for owner, name, _ in patches]
    try:
        for owner, name, replacement in patches:
            setattr(owner, name, replacement)
        yield
    finally:
        for owner, name, original in originals:
            if original is not _ABSENT:
                setattr(owner, name, original)
            elif name in vars(owner):
                delattr(owner, name)


def _range(*bounds: Any) -> Iterator[Any]:
    """In compiled code, a loop's variable is a tensor, of the widest type among its bounds."""
    numbers = [x if isinstance(x, int) else x.handle.data.item() for x in bounds]
    is_wide = max(numbers) >= 2**31 or any(getattr(x, "dtype", tl.int32) == tl.int64 for x in bounds)
    return (tl.full((), n, tl.int64 if is_wide else tl.int32) for n in range(*numbers))


def _watched(watch: Watch) -> dict[str, Callable[..., Any]]:
    def active(values: TensorHandle, mask: TensorHandle) -> NDArray[Any]:
        data, chosen = np.broadcast_arrays(values.data, mask.data.astype(bool))
        return data[chosen]

    def load(pointers: TensorHandle, mask: TensorHandle, *rest: Any) -> Any:
        watch.access("loads", pointers.attr["pointer"], active(pointers, mask))
        return InterpreterBuilder.create_masked_load(builder, pointers, mask, *rest)

    def store(pointers: TensorHandle, values: TensorHandle, mask: TensorHandle, *rest: Any) -> Any:
        watch.access("stores", pointers.attr["pointer"], active(pointers, mask), active(values, mask))
        return InterpreterBuilder.create_masked_store(builder, pointers, values, mask, *rest)

    def update(how: Any, pointers: TensorHandle, values: TensorHandle, mask: TensorHandle, *rest: Any) -> Any:
        watch.access("updates", pointers.attr["pointer"], active(pointers, mask))
        return InterpreterBuilder.create_atomic_rmw(builder, how, pointers, values, mask, *rest)

    return {
        "create_masked_load": load,
        "create_masked_store": store,
        "create_atomic_rmw": update,
        "create_barrier": watch.barrier,
    }


def _keeping_provenance(name: str) -> tuple[Any, str, Any]:
    """An address remembers its parameter, so that landing in a neighbouring buffer is no excuse."""

    def derive(*operands: Any) -> TensorHandle:
        result = getattr(InterpreterBuilder, name)(builder, *operands)
        result.attr.update(operands[0].attr)
        return result

    return builder, name, derive


def _splat(kind: Any, scalar: TensorHandle) -> TensorHandle:
    """Triton's own gives the outcome of a comparison the type of what was compared."""
    return TensorHandle(np.full(kind.shape, scalar.data[0]), scalar.dtype.scalar, scalar.attr)


# Numbers


def _numbers(handle: TensorHandle) -> NDArray[Any]:
    """The interpreter holds bfloat16 as its bits."""
    return handle.data.view(ml_dtypes.bfloat16) if handle.dtype.scalar == tl.bfloat16 else handle.data


def _cast(source: TensorHandle, kind: Any) -> TensorHandle:
    if kind.scalar == tl.bfloat16:
        return TensorHandle(_numbers(source).astype(ml_dtypes.bfloat16).view(np.uint16), tl.bfloat16)
    return TensorHandle(_numbers(source).astype(interpreter._get_np_dtype(kind)), kind.scalar)


def _dot(left: TensorHandle, right: TensorHandle, total: TensorHandle, *_: Any) -> TensorHandle:
    a, b = (_numbers(factor).astype(total.data.dtype) for factor in (left, right))
    return TensorHandle(a @ b + total.data, total.dtype.scalar)


def _fma(*operands: TensorHandle) -> TensorHandle:
    return TensorHandle(routines.fma(*(operand.data for operand in operands)), operands[2].dtype.scalar)


def _tensor(data: NDArray[Any], dtype: Any, is_scalar: bool = False) -> Any:
    handle = TensorHandle(data.reshape(1) if is_scalar else np.ascontiguousarray(data), dtype)
    return tl.tensor(handle, dtype if is_scalar else tl.block_type(dtype, list(data.shape)))


def _from_numpy(routine: Callable[..., NDArray[Any]]) -> Callable[..., Any]:
    def apply(*operands: Any) -> Any:
        result = routine(*(operand.handle.data for operand in operands))
        dtype = tl.int32 if result.dtype == np.int32 else operands[0].dtype
        return _tensor(result, dtype, is_scalar=not any(operand.shape for operand in operands))

    return apply


# Across lanes. Triton's own versions take one element at a time, in an order that no GPU uses.


def _combined(function: Any, inputs: tuple[Any, ...], *sides: list[NDArray[Any]]) -> list[NDArray[Any]]:
    results = function.fn(
        *(_tensor(part, x.dtype) for side in sides for part, x in zip(side, inputs, strict=True))
    )
    return [x.handle.data for x in (results if isinstance(results, tuple) else (results,))]


def _reduce(input: Any, axis: int | None, combine_fn: Any, keep_dims: bool = False, **_: Any) -> Any:
    inputs = input if isinstance(input, tuple) else (input,)
    parts, axis = [x.handle.data.ravel() if axis is None else x.handle.data for x in inputs], axis or 0
    while parts[0].shape[axis] > 1:
        lower, upper = zip(*(np.split(part, 2, axis) for part in parts), strict=True)
        parts = _combined(combine_fn, inputs, list(lower), list(upper))
    parts = parts if keep_dims else [part.squeeze(axis) for part in parts]
    results = tuple(_tensor(part, x.dtype, not part.ndim) for part, x in zip(parts, inputs, strict=True))
    return results if isinstance(input, tuple) else results[0]


def _scan(input: Any, axis: int, combine_fn: Any, reverse: bool = False, **_: Any) -> Any:
    assert not reverse
    inputs = input if isinstance(input, tuple) else (input,)
    parts, distance = [np.moveaxis(x.handle.data, axis, 0) for x in inputs], 1
    while distance < len(parts[0]):
        combined = _combined(combine_fn, inputs, [np.roll(part, distance, 0) for part in parts], parts)
        parts = [
            np.concatenate([old[:distance], new[distance:]]) for old, new in zip(parts, combined, strict=True)
        ]
        distance *= 2
    results = tuple(
        _tensor(np.moveaxis(part, 0, axis), x.dtype) for part, x in zip(parts, inputs, strict=True)
    )
    return results if isinstance(input, tuple) else results[0]


_OUR_PATCHES: list[tuple[Any, str, Any]] = [
    (triton.JITFunction, "__call__", lambda self, *arguments, **named: self.fn(*arguments, **named)),
    (builder, "options", dataclasses.replace(builder.options, sanitize_overflow=False)),
    (builder, "cast_impl", _cast),
    (builder, "create_dot", _dot),
    *([] if hasattr(interpreter._interpreter, "fma_fp64") else [(builder, "create_fma", _fma)]),
    *map(_keeping_provenance, ("create_addptr", "create_broadcast", "create_expand_dims", "create_bitcast")),
    (builder, "create_splat", _splat),
    *((module, "reduce", _reduce) for module in (tl, tl.core)),
    *((module, "associative_scan", _scan) for module in (tl, tl.core)),
    *((libdevice, name, _from_numpy(routine)) for name, routine in routines.LIBDEVICE.items()),
]
