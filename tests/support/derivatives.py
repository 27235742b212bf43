"""Differentiates functions of Values, and checks the results against finite differences."""

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from support.ir_programs import function_of
from tenfold.dialects import ten
from tenfold.dialects.ten.regions import build_block, returned, types_of
from tenfold.dialects.ten.transforms import inexact_positions
from tenfold.passes import manager


def listed(results):
    return list(results) if isinstance(results, tuple | list) else [results]


def block_of(f, values):
    return build_block([x.type for x in values], lambda _, x: listed(f(*x)), values[0].builder.location)


def _derivative(kind, f, count):
    def derived(*values):
        block = block_of(f, values[:count])
        wrt, of = inexact_positions(types_of(block.args)), inexact_positions(types_of(returned(block)))
        return tuple(kind.emit(values[0].builder, values, [block], wrt=wrt, of=of))

    return derived


def jvp(f, count):
    """A function of f's `count` arguments and their tangents."""
    return _derivative(ten.JvpOp, f, count)


def vjp(f, count):
    return _derivative(ten.VjpOp, f, count)


def grad(f):
    """Of the sum of f's one result, by its first argument."""

    def gradient(*values):
        block = block_of(lambda *x: f(*x).reduce("add"), values)
        seed = values[0].builder.constant(1, types_of(returned(block))[0].dtype)
        return ten.VjpOp.emit(seed.builder, [*values, seed], [block], wrt=(0,), of=(0,))[1]

    return gradient


def cond(index, branches, *operands):
    return ten.CondOp.emit(index.builder, [index, *operands], [block_of(f, operands) for f in branches])


def while_loop(start, body, carries, *invariants):
    operands = [*carries, *invariants]
    return ten.WhileOp.emit(
        start.builder, [start, *operands], [block_of(body, operands)], carries=len(carries)
    )


def scan(body, carries, sequences, *invariants, length=None, reverse=False):
    operands = [*carries, *sequences, *invariants]
    rows = [x.builder.full(x.shape[1:], 0, x.dtype) for x in sequences]
    return ten.ScanOp.emit(
        operands[0].builder,
        operands,
        [block_of(body, [*carries, *rows, *invariants])],
        length=sequences[0].shape[0] if sequences else length,
        carries=len(carries),
        sequences=len(sequences),
        reverse=reverse,
    )


def checkpoint(f):
    return lambda *x: ten.CheckpointOp.emit(x[0].builder, x, [block_of(f, x)])[0]


def traced(f, *arrays):
    return function_of(lambda *x: tuple(listed(f(*x))), *map(np.asarray, arrays))


def expanded(f, *arrays):
    module = ModuleOp([function := traced(f, *arrays)])
    for name in ("autodiff", "vmap", "inline"):
        manager.run(module, [name])
    module.verify()
    return function


def evaluate(f, *arrays):
    return ten.interpret(expanded(f, *arrays), arrays)


def _inexact(arrays):
    return [x for x in arrays if x.dtype.kind in "fc"]


def _direction(rng, x):
    imaginary = 1j * rng.standard_normal(x.shape) if x.dtype.kind == "c" else 0
    return np.asarray(rng.standard_normal(x.shape) + imaginary, x.dtype)


def _inner(first, second):
    return sum(np.vdot(a, b).real for a, b in zip(first, second, strict=True))


def check_derivatives(f, *arrays, order=2, step=1e-6):
    """Along random directions, in both modes and all their nestings. The arrays have double precision."""
    arrays, rng = [np.asarray(x) for x in arrays], np.random.default_rng(order)
    function, count = expanded(f, *arrays), len(arrays)
    results = ten.interpret(function, arrays)
    tangents, cotangents = ([_direction(rng, x) for x in _inexact(xs)] for xs in (arrays, results))

    def moved(distance):
        along = iter(tangents)
        there = [x + distance * next(along) if x.dtype.kind in "fc" else x for x in arrays]
        return _inexact(ten.interpret(function, there))

    forward = evaluate(jvp(f, count), *arrays, *tangents)
    reverse = evaluate(vjp(f, count), *arrays, *cotangents)
    for outputs in (forward, reverse):
        for actual, expected in zip(outputs, results, strict=False):
            np.testing.assert_allclose(actual, expected, rtol=1e-13)
    forward, reverse = forward[len(results) :], reverse[len(results) :]
    for actual, ahead, behind in zip(forward, moved(step), moved(-step), strict=True):
        slope = (ahead - behind) / (2 * step)
        np.testing.assert_allclose(actual, slope, rtol=1e-6, atol=1e-6, equal_nan=False)
    np.testing.assert_allclose(_inner(reverse, tangents), _inner(cotangents, forward), rtol=1e-10, atol=1e-12)
    if order > 1:
        check_derivatives(jvp(f, count), *arrays, *tangents, order=order - 1, step=step)
        check_derivatives(vjp(f, count), *arrays, *cotangents, order=order - 1, step=step)
