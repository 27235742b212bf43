"""Checks one call of the library's table: compiled, differentiated and batched."""

import numpy as np

import tenfold
from support.agreement import arrays_in, assert_agrees, assert_same, clone
from tenfold.dialects.affine.sizes import is_from_data

_STEPS = (1e-5, 1e-6, 1e-7)
"""A kink may lie within one step of finite differences, but hardly within all."""
_DOUBLES = (np.float64, np.complex128)


def check_compiled(call, dtype, layout, device=None):
    compiled = tenfold.compile(call.program(), device=device)
    arguments = call.arguments(dtype, layout)
    actual = assert_agrees(call.reference(), *arguments, compiled=compiled, **call.tolerance(dtype))
    if not isinstance(actual, Exception) and not call.beyond_numpy:
        expected = arrays_in(call.reference()(*clone(arguments)))
        assert list(map(memory_layout, arrays_in(actual))) == list(map(memory_layout, expected))


def _with_data_sizes(function):
    """Cuts each argument's first axis, of `n` elements, to `lengths[n]`."""

    def call(lengths, *arguments):
        return function(*[x[: lengths[len(x)]] if np.ndim(x) and len(x) < 16 else x for x in arguments])

    return call


def check_data_sizes(call, dtype, device=None):
    """Gives whether one compilation served all lengths. Where a size must be a constant, none may."""
    arguments, reference = call.arguments(dtype, "c"), _with_data_sizes(call.reference())
    compiled = tenfold.compile(_with_data_sizes(call.program()), device=device)
    lengths = np.arange(16)
    for each in lengths, lengths - 1, lengths % 3, np.minimum(lengths, 1), lengths * 0:
        try:
            assert_agrees(reference, each, *arguments, compiled=compiled, **call.tolerance(dtype))
        except tenfold.CompileError:
            return False
        except AssertionError as error:
            error.add_note(f"with the lengths {each}")
            raise
    return compiled.cache_info().misses == 1


def memory_layout(array):
    """What `ravel`, `reshape`, `view` and the flags can tell: the axes' order, directions and gaps."""
    axes = [axis for axis in range(array.ndim) if array.size and array.shape[axis] > 1]
    found, span = [], array.itemsize
    for axis in sorted(axes, key=lambda axis: abs(array.strides[axis])):
        stride = array.strides[axis]
        found.append(
            (axis, "backwards" if stride < 0 else "forwards", "dense" if abs(stride) == span else "gap")
        )
        span = abs(stride) * array.shape[axis]
    return found


def _arrays_of(function):
    """Makes `function` pure: it gives the arrays among its results, and its arguments after its writes."""

    def pure(*arguments):
        copies = [x.copy("K") if isinstance(x, np.ndarray) else x for x in arguments]
        leaves = tenfold.tree.leaves((function(*copies), copies))
        return [x for x in leaves if isinstance(x, np.ndarray | np.generic)]

    return pure


def _attempt(function, arguments):
    """None for a call that is there for its exception."""
    try:
        return function(*clone(arguments))
    except Exception:
        return None


def _noise(rng, x):
    return rng.normal(size=x.shape) + (1j * rng.normal(size=x.shape) if x.dtype.kind == "c" else 0)


def check_derivatives(call, dtype, order=2):
    """Both modes against differences of the reference, and the second order against those of the first."""
    rng, given = np.random.default_rng(1), call.arguments(dtype, "c")
    varies = [n for n, x in enumerate(given) if isinstance(x, np.ndarray) and x.dtype in _DOUBLES]
    # The operands are full of ties and zeros, where there may be no derivative.
    at = [np.asarray(given[n] + 0.01 * _noise(rng, given[n])) for n in varies]
    way = [np.where(np.isfinite(x), _noise(rng, x), 0) for x in at]

    def arguments(at):
        return [at[varies.index(n)] if n in varies else x for n, x in enumerate(given)]

    reference, program = _arrays_of(call.reference()), _arrays_of(call.program())
    if not at or (results := _attempt(reference, arguments(at))) is None:
        return
    weights = {n: _noise(rng, x) for n, x in enumerate(results) if x.dtype in _DOUBLES}
    counts = {n: np.isfinite(results[n]) for n in weights}

    def loss(function, at):
        results = function(*arguments(at))
        return sum(np.sum(np.where(counts[n], results[n], 0) * weights[n]).real for n in weights)

    @tenfold.compile
    def derivatives(at):
        def ours(at):
            return loss(program, at)

        slope = tenfold.jvp(ours, (at,), (way,))[1]
        if min(order, call.rows.derivatives) < 2:
            return slope, tenfold.grad(ours)(at), None
        return slope, *tenfold.jvp(tenfold.grad(ours), (at,), (way,))

    def flat(arrays):
        return np.concatenate(
            [np.asarray(x)[np.isfinite(start)] for x, start in zip(arrays, at, strict=True)]
        )

    slope, gradient, curvature = derivatives(at)
    slopes = np.array([slope, np.vdot(flat(gradient), flat(way)).real])
    _assert_is_slope(slopes, lambda at: loss(reference, at), at, way)
    if curvature is not None:
        _assert_is_slope(flat(curvature), lambda at: flat(derivatives(at)[1]), at, way)


def _assert_is_slope(slope, function, at, way):
    for step in _STEPS:
        ends = ([np.asarray(x + h * along) for x, along in zip(at, way, strict=True)] for h in (-step, step))
        low, high = map(function, ends)
        estimate = (high - low) / (2 * step)
        if (abs(slope - estimate) <= 1e-5 * (1 + np.max(abs(estimate), initial=0))).all():
            return
    raise AssertionError(f"the derivative is {slope}, but finite differences give {estimate}")


def check_batching(call, dtype, rng):
    """`vmap` over some of the arrays, each along any axis, against a loop over the reference."""
    examples = [call.arguments(dtype, "c", seed) for seed in range(3)]
    arrays = [n for n, x in enumerate(examples[0]) if isinstance(x, np.ndarray)]
    if not arrays:
        return
    mapped = {n: rng.randint(0, examples[0][n].ndim) for n in rng.sample(arrays, rng.randint(1, len(arrays)))}
    examples = [[(own if n in mapped else examples[0])[n] for n in range(len(own))] for own in examples]
    looped = [_attempt(_arrays_of(call.reference()), example) for example in examples]
    if any(results is None for results in looped):
        return
    batch = [
        np.stack(column, mapped[n]) if n in mapped else column[0]
        for n, column in enumerate(zip(*examples, strict=True))
    ]
    try:
        actual = tenfold.vmap(_arrays_of(call.program()), tuple(map(mapped.get, range(len(batch)))))(*batch)
    except (tenfold.CompileError, ValueError) as error:
        # The examples' results could then differ in size. A nearly fixed one is refused when it runs.
        assert isinstance(error, tenfold.CompileError) or "Tenfold compiled this for" in str(error)
        traced = tenfold.compile(_arrays_of(call.program())).lower(*examples[0]).function
        assert any(is_from_data(*x.type.shape) for x in traced.body.last_op.operands)
        return
    assert_same(actual, [np.stack(column) for column in zip(*looped, strict=True)], **call.tolerance(dtype))
