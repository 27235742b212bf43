"""Elementwise functions. They run on the padded arrays, once those are lined up."""

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np

from tenfold.frontend import views
from tenfold.frontend.bounded.alignment import broadcast_extents, fitted
from tenfold.frontend.bounded.array import Bounded, bounded, derived, parts
from tenfold.frontend.bounded.extents import Extents, filled, inside
from tenfold.frontend.bounded.rules import ANY_UFUNC, UNHANDLED, rule
from tenfold.frontend.operations.ufuncs import split_arguments
from tenfold.frontend.promotion import result_type
from tenfold.frontend.registry import Function
from tenfold.frontend.tracer import Tracer, as_mask, asarray, destination
from tenfold.numpy import nans
from tenfold.numpy.conventions import require_castable
from tenfold.numpy.typing import ArrayLike, Casting, Writable


def _has_axes(x: Any) -> bool:
    return isinstance(x, list | tuple | range) or bool(getattr(x, "ndim", 0))


def lined_up(operands: Sequence[Any], extents: Extents | None = None) -> tuple[list[Any], Extents]:
    """The padded arrays at common places, or at those of `extents`. Scalars stay as they are."""
    operands = [asarray(x) if _has_axes(x) else x for x in operands]
    extents = broadcast_extents(list(filter(_has_axes, operands))) if extents is None else extents
    return [fitted(x, extents) if _has_axes(x) else x for x in operands], extents


@rule(ANY_UFUNC)
def call_ufunc(
    ufunc: np.ufunc,
    function: Function,
    /,
    *args: Any,
    out: Writable | None = None,
    where: ArrayLike = True,
    **options: Any,
) -> Any:
    inputs, outs = split_arguments(ufunc, args, out)
    if all(out is None for out in outs):
        (*inputs, where), extents = lined_up([*inputs, where])
        if ufunc is np.power and isinstance(inputs[1], Tracer) and result_type(*inputs).kind == "i":
            # A negative exponent in the padding must not raise.
            where = _only_inside(where, extents)
        results = function(*inputs, where=where, **options)
        return tuple(bounded(x, extents) for x in results) if ufunc.nout > 1 else bounded(results, extents)
    if ufunc.nout > 1:
        return UNHANDLED
    out = destination(outs[0])
    padded, extents = parts(out)
    (*inputs, where), _ = lined_up([*inputs, where], extents)
    function(*inputs, out=padded, where=_only_inside(where, extents), **options)
    return out


def _only_inside(where: ArrayLike, extents: Extents) -> Any:
    if (holds := inside(extents)) is None:
        return where
    return Tracer.fresh(holds if where is True else holds & as_mask(where))


def _lift(name: object, *operands: str, **required: Any) -> None:
    """A rule for a function that is elementwise in `operands`, as long as `required` are its settings."""

    @rule(name)
    def lifted(function: Function, /, *args: Any, **keywords: Any) -> Any:
        call = inspect.signature(function).bind(*args, **keywords)
        given = call.arguments
        others = {key: x for key, x in given.items() if key not in (*operands, "out")}
        if any(isinstance(x, Bounded) or x is not required.get(key, x) for key, x in others.items()):
            return UNHANDLED
        present = [key for key in operands if key in given]
        if not any(_has_axes(given[key]) for key in present):
            return UNHANDLED
        if (out := given.get("out")) is not None:
            given["out"] = None
        padded, extents = lined_up([given[key] for key in present])
        given.update(zip(present, padded, strict=True))
        result = bounded(function(*call.args, **call.kwargs), extents)
        if out is None:
            return result
        _copyto(np.copyto, out, result, given.get("casting", "same_kind"))
        return out


_lift(np.clip, "a", "a_min", "a_max", "min", "max", where=True)
_lift(np.round, "a")
_lift(np.nan_to_num, "x", "nan", "posinf", "neginf", copy=True)
_lift(np.sinc, "x")
_lift(np.iscomplex, "x")
_lift(np.digitize, "x")
_lift(np.polyval, "x")
_lift(np.zeros_like, "a", shape=None)
_lift(np.ones_like, "a", shape=None)
_lift(views.copy, "x")
_lift(nans.without_nan, "a")


@rule(np.full_like)
def _full_like(function: Function, /, a: Any, fill_value: Any, *args: Any, **keywords: Any) -> Any:
    if _has_axes(fill_value) or (*args, *[None] * 4)[3] is not None or keywords.get("shape") is not None:
        return UNHANDLED
    padded, extents = parts(a)
    return bounded(function(padded, fill_value, *args, **keywords), extents)


@rule(np.where)
def _where(function: Function, /, *operands: Any) -> Any:
    if len(operands) != 3:
        return function(*operands)
    padded, extents = lined_up(operands)
    return bounded(function(*padded), extents)


@rule(np.select)
def _select(function: Function, /, condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    (*padded, default), extents = lined_up([*condlist, *choicelist, default])
    return bounded(function(padded[: len(condlist)], padded[len(condlist) :], default), extents)


@rule(views.real, views.imag)
def _part(function: Function, /, x: Bounded) -> Tracer:
    padded = function(x.padded)
    return x if padded is x.padded else derived(x, padded, x.extents)


@rule(np.copyto)
def _copyto(
    function: Function, /, dst: Writable, src: Any, casting: Casting = "same_kind", where: ArrayLike = True
) -> Any:
    dst = destination(dst)
    require_castable(result_type(src) if _has_axes(src) else result_type(src, dst), dst.dtype, casting)
    if where is True:
        dst[...] = src
        return None
    padded, extents = parts(dst)
    (src, where), _ = lined_up([src, where], extents)
    return function(padded, src, casting, _only_inside(where, extents))


@rule(np.ndarray.fill)
def _fill(_: Function, /, x: Tracer, value: Any) -> Any:
    if _has_axes(value):
        return UNHANDLED
    x[...] = value
    return None


def refilled(x: Any, fill: Any, axes: Sequence[int] | None = None) -> Tracer:
    """The padded array of `x`, with `fill` for its padding along `axes`."""
    padded, extents = parts(x)
    return Tracer.fresh(filled(padded.read(), extents, fill, axes), (padded,), "K")
