"""Checks of a random smooth program: its values, its derivatives, and its batched form."""

import numpy as np

import tenfold
from support.agreement import assert_agrees, assert_same, clone

_STEPS = (1e-5, 1e-6, 1e-7)
"""A kink may lie within one step of finite differences, but hardly within all."""


def check_values(program, *, device=None):
    compiled = tenfold.compile(program.function(tenfold=tenfold), device=device)
    with program.blamed():
        for call in program.calls:
            assert_agrees(program.function(), *call.values(), compiled=compiled, rtol=1e-9, atol=1e-9)


def check_derivatives(program, *, device=None):
    """First derivatives against differences of NumPy's results, and second ones against the first's."""
    plain, loss = program.loss(program.function()), program.loss(program.function(tenfold=tenfold))
    others, at = program.calls[0], program.variables
    way = {name: program.numbers.normal(size=x.shape) for name, x in at.items()}

    def gradient(at):
        return tenfold.grad(loss)(at, others)

    def forward(at):
        return tenfold.jvp(lambda at: loss(at, others), (at,), (way,))

    def backward(at):
        return sum(np.vdot(slopes, way[name]) for name, slopes in gradient(at).items())

    first = tenfold.compile(lambda at: (*forward(at), backward(at), gradient(at)), device=device)
    second = program.pick(
        lambda at: tenfold.jvp(gradient, (at,), (way,))[1],
        tenfold.grad(backward),
        tenfold.grad(lambda at: forward(at)[1]),
    )
    with program.blamed():
        value, *slopes, _ = first(at)
        np.testing.assert_allclose(value, plain(at, others), rtol=1e-9, atol=1e-9)
        _assert_is_slope(slopes, lambda at: plain(at, others), at, way)
        curvature = tenfold.compile(second, device=device)(at)
        _assert_is_slope(_joined(curvature), lambda at: _joined(first(at)[-1]), at, way)


def _joined(arrays):
    return np.concatenate([arrays[name].ravel() for name in sorted(arrays)])


def _is_near(slope, estimate):
    return (abs(slope - estimate) <= 1e-6 * (1 + np.max(abs(estimate), initial=0))).all()


def _assert_is_slope(slope, function, at, way):
    estimates = []
    for step in _STEPS:
        low, high = (function({n: _moved(x, h * way[n]) for n, x in at.items()}) for h in (-step, step))
        estimates.append((high - low) / (2 * step))
        if _is_near(slope, estimates[-1]):
            return
    # A strongly curved function defeats every step. The error shrinks with its square, and so can be removed.
    limit = estimates[-1] + (estimates[-1] - estimates[-2]) / ((_STEPS[-2] / _STEPS[-1]) ** 2 - 1)
    if _is_near(slope, limit):
        return
    raise AssertionError(f"the derivative is {slope}, but finite differences give {estimates}")


def _moved(x, change):
    """Keeps the layout, so that nothing is compiled again."""
    moved = clone(x)
    moved += change
    return moved


def check_batching(program, *, device=None):
    """`vmap`s of unequal sizes, each over its own arguments and axes, against Python's loops."""
    looped, mapped = program.function(), program.function(tenfold=tenfold)
    if program.chance(0.25):
        looped = mapped = tenfold.compile(program.gradient(mapped), device=device)
    arguments = list(program.calls[0].values())
    arrays = [n for n, x in enumerate(arguments) if isinstance(x, np.ndarray)]
    for size in program.random.sample((1, 2, 3, 5), program.pick(1, 1, 2)):
        chosen = program.random.sample(arrays, program.random.randint(1, len(arrays)))
        axes = [program.random.randint(0, x.ndim) if n in chosen else None for n, x in enumerate(arguments)]
        arguments = [
            x if axis is None else np.stack([program.like(x) for _ in range(size)], axis)
            for x, axis in zip(arguments, axes, strict=True)
        ]
        looped, mapped = _looped(looped, axes, size), tenfold.vmap(mapped, tuple(axes))
    with program.blamed():
        actual = tenfold.compile(mapped, device=device)(*arguments)
        assert_same(actual, looped(*arguments), rtol=1e-9, atol=1e-9)


def _looped(function, axes, size):
    def loop(*arguments):
        parts = [
            [x] * size if axis is None else np.unstack(x, axis=axis)
            for x, axis in zip(arguments, axes, strict=True)
        ]
        return tuple(map(np.stack, zip(*map(function, *parts), strict=True)))

    return loop
