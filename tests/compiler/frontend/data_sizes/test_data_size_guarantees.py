"""Arrays whose size is from data: their compilations, what is refused, and transforms."""

import importlib.util
import itertools
import resource
from pathlib import Path

import numpy as np
import pytest

import tenfold
from support.agreement import assert_agrees
from support.guard_pages import guard_every_buffer
from tenfold.dialects.text import parse
from tenfold.pipeline import compile_function
from tenfold.runtime.loader import load

X = np.array([3.0, -1.0, 4.0, 1.0, -5.0, 9.0, 2.0, 6.0])
M = np.add.outer(X, X[::-1]) / 8


def compilations(function, calls, **tolerance):
    compiled = tenfold.compile(function)
    for args in calls:
        assert_agrees(function, *args, compiled=compiled, **tolerance)
    return compiled.cache_info().misses


def traced_ir(function, *args):
    return tenfold.compile(function).lower(*args).ir("traced")


def attend(query, cache, position):
    scores = cache[: position + 1] @ query
    weights = np.exp(scores - scores.max())
    return (weights / weights.sum()) @ cache[: position + 1]


def poisoned(position):
    cache = M.copy()
    cache[position + 1 :] = np.nan
    return cache


def test_a_growing_slice_compiles_once_and_ignores_what_lies_behind_it():
    assert compilations(attend, [(X, poisoned(p), p) for p in range(8)], rtol=1e-12) == 1


@pytest.mark.parametrize(
    "function",
    [
        lambda x, i, j: x[i:j].sum(),
        lambda x, i, j: (x[i:], x[:j] * 2),
        lambda x, i, j: x[: abs(i) + 1].reshape(len(x[: abs(i) + 1]), 1, -1) * x[:j],
        lambda x, i, j: x[np.arange(8) < i][j:],
    ],
)
def test_scalar_bounds_do_not_recompile(function):
    assert compilations(function, [(X, i, j) for i, j in itertools.product(range(-9, 10, 3), repeat=2)]) == 1


@pytest.mark.parametrize(
    "function",
    [
        lambda m, i, size: m[i : i + 2] @ m,
        lambda m, i, size: m[i * size : (i + 1) * size] @ m,
        lambda m, i, size: m[i : min(i + size, len(m))] @ m,
    ],
)
def test_a_batch_is_compiled_for_its_length(function):
    assert compilations(function, [(M, i, 2) for i in range(4)], rtol=1e-12) == 1
    assert "ten.iota" not in traced_ir(function, M, 1, 2)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, n: np.fft.fftshift(x[:n]),
        lambda x, n: np.tile(x[np.arange(8) < n], 2),
        lambda x, n: np.roll(x[n::2], 1),
    ],
)
def test_any_function_takes_a_length_that_scalars_give(function):
    assert compilations(function, [(X, n) for n in (2, 5, 1, 8)]) == 1


def test_a_list_has_such_a_length():
    assert compilations(lambda x, n: [value * 2 for value in x[-n:]], [(X, n) for n in (2, 5, 2, 5)]) == 1


def test_a_slice_is_a_view():
    def function(x, n):
        part = x[n:]
        doubled = np.tile(part, 2)
        part[0] = 0
        x[-1] = 50
        return doubled, part

    compilations(function, [(X, 2), (X, 3)])


def test_a_new_array_has_no_gaps():
    def function(m, n):
        new = m[:, :n] * 2
        new.ravel()[1] = 0
        m[:, :n].ravel()[1] = 0
        return new, new.strides

    compilations(function, [(M, 3), (M, 8)])


def test_printing_shows_the_true_size(capsys):
    tenfold.compile(lambda x: print(x[x > 5], x[: x.argmin()]))(X)
    assert capsys.readouterr().out == f"{X[X > 5]} {X[:4]}\n"


def test_a_window_is_clamped_where_python_goes_through_it():
    def function(x, i):
        return [item * 2 for item in x[i : i + 3]]

    assert compilations(function, [(X, np.array(i)) for i in (0, 5, -6, 6)]) == 1


def test_python_takes_a_selection_apart():
    def function(x):
        return x[x > 5].tolist(), list(x[x > 5]), np.squeeze(x[x > 5])

    assert compilations(function, [(X,), (X - 2,), (X - 9,)]) == 1


def without_outliers(x):
    for _ in range(50):
        if len(x) and x.max() > 5:
            x = x[x < x.max()]
    return x


def write_through_ravel(x):
    x.reshape(2, 4)[:, : x.argmax()].ravel()[0] = 1


def read_stale_ravel(x):
    flat = x.reshape(2, 4)[:, : x.argmax()].ravel()
    x[0] = 1
    return flat


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: tenfold.vmap(lambda row: row[row > 0])(x.reshape(2, 4)), "cannot be transformed"),
        (write_through_ravel, "Whether this array is a view"),
        (read_stale_ravel, "Whether this array is a view"),
    ],
)
def test_refusals_name_the_cause(function, cause):
    with pytest.raises(tenfold.CompileError, match=cause) as caught:
        tenfold.compile(function)(X.copy())
    assert caught.value.line.file == __file__


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x[x > 0].reshape(-1, 2),
        lambda x: x[:, None][:, (x > 0).sum() % 2 :] + 1,
        lambda x: np.outer(x[x > 0], x[x < 2]).reshape(-1, 3),
        lambda x: np.subtract.reduce(x[x > 0]),
        lambda x: np.zeros(x.astype(int).sum()),
        lambda x: (lambda y: (y, y[1:]))(x[x > 0]),
        lambda x: np.broadcast_to(x[x > 8], (2, 3)),
        lambda x: np.split(x, np.sort(abs(x[:2]).astype(int))),
        lambda x: np.pad(y := x[x > 0], (0, 7 - len(y))),
        lambda x: np.add.reduceat(x[x > -2], [0, 1]),
        lambda x: np.linalg.solve(np.diag(x[x > 1]), x[x > 1]),
        lambda x: np.fft.irfft(np.fft.rfft(x[x > 0]), (x > 0).sum()).round(9) + 0,
        lambda x: x[:2] if x[0] > 0 else x[x < 0] * 2,
        without_outliers,
    ],
)
def test_one_compilation_serves_selections_of_all_sizes(function):
    assert compilations(function, [(x,) for x in (X, -X, X - 2, X * 0, X + 5)], rtol=1e-12) == 1


def test_transforms_take_a_selection():
    def total(x):
        kept = x[x > 0]
        slope = tenfold.grad(lambda y: (y * y).sum())(kept)
        return tenfold.vmap(np.sin)(kept) + slope + tenfold.scan(lambda c, y: (c + y, c), 0.0, kept)[1]

    compiled = tenfold.compile(total)
    for x in X, -X, X * 0:
        kept = x[x > 0]
        np.testing.assert_allclose(compiled(x), np.sin(kept) + kept + kept.cumsum())


def test_a_batch_that_turns_out_empty_checks_nothing():
    def look_up(x, table, k):
        return tenfold.vmap(lambda i: table[i.astype(int)] + table[k[0]])(x[x > 0])

    compiled = tenfold.compile(look_up)
    assert compiled(-abs(X), np.arange(10.0), np.array([99])).shape == (0,)
    np.testing.assert_array_equal(compiled(X, np.arange(10.0), np.array([1])), X[X > 0] + 1)
    with pytest.raises(IndexError):
        compiled(X, np.arange(10.0), np.array([99]))


@pytest.mark.parametrize(
    "function",
    [
        lambda m, k: m[:1][: k[0]].cumsum(0),
        lambda m, k: m[0, : k[0]].cumsum() + 0,
        lambda m, k: np.take(v := m[:1, 0][: k[0]] * 2, np.arange(len(v))[::-1]),
        lambda m, k: np.setdiff1d(m[0, : k[0]], m[0]) + 0,
        lambda m, k: np.convolve(m[:, k[0] : k[0] + 3].ravel(), [1, 2, 1], "same"),
    ],
)
def test_nothing_is_touched_where_a_size_turns_out_zero(function, device, monkeypatch):
    guard_every_buffer(monkeypatch, at_end=True)
    compiled = tenfold.compile(function, device=device)
    for k in 1, 0, 9:
        assert_agrees(function, M, np.array([k]), compiled=compiled)


def test_a_size_far_below_its_hint_still_gets_its_tasks():
    def function(k):
        return np.convolve(np.ones((k[0], 2)).ravel(), [1, 2, 1], "same")

    assert compilations(function, [(np.array([k]),) for k in (1, 2, 300)]) == 1


def test_extreme_bounds():
    def function(x, i, j):
        return x[i:j], x[j:i:-3], x[i : 10**30], x[i : i + 2].sum()

    ends = np.iinfo(np.int64).min, -1, 3, np.iinfo(np.int64).max
    assert compilations(function, [(X, np.array(i), np.array(j)) for i in ends for j in ends]) == 1
    for dtype in (np.uint8, np.int8, np.uint64):
        compilations(function, [(X, np.array(1, dtype), np.array(np.iinfo(dtype).max, dtype))])


def test_empty_and_single_axes():
    def function(x, i):
        return x[i:], x[x > i], x[:i].sum(), x[i:] + x[:i], np.unique(x, return_counts=True), np.sort(x[i:])

    for x in (X[:0], X[:1]):
        compilations(function, [(x, np.array(i)) for i in (-1, 0, 1, 5)])


def test_special_values_among_the_elements():
    def function(x, i):
        part = x[i:]
        found = part.argmax(), part.argmin(), part.max(), np.median(part), part.cumsum(), np.nanmax(part)
        return *found, np.argsort(part, kind="stable"), np.unique(part, return_counts=True)

    arrays = [[1, np.nan, 2, np.nan, 0], [-np.inf] * 5, [np.inf, 1, np.inf, 1, 1], [np.nan, 1, -0.0, 2, 3]]
    assert compilations(function, [(np.array(x), np.array(i)) for x in arrays for i in range(5)]) == 1


def test_a_small_result_owns_its_memory():
    result = tenfold.compile(lambda x: x[x > 998])(np.arange(1000.0))
    assert result.tolist() == [999] and result.base is None


def test_equal_ranges_and_masks_move_no_data():
    def function(m, x, k):
        m[k + 1 :, k:] -= np.outer(m[k + 1 :, 0], x[k:])
        x[x < 0] = -x[x < 0]
        return m[0, 1 + k :] @ x[k + 1 :], x[x > 0].mean(), x[x > 0].std()

    text = tenfold.compile(function).lower(M, X, np.array(1)).ir("optimized")
    assert not any(op in text for op in ("ten.gather", "ten.scatter", "nonzero", "ten.check"))


def test_a_limit_follows_from_any_integer_arithmetic():
    def function(x, k):
        return np.arange(k & 7), np.ones(abs(np.argmax(x) - 3)), np.zeros((k % 9) >> 1)

    assert compilations(function, [(X * k, np.array(k)) for k in (-3, 0, 6, 2**40 + 1)]) == 1


def test_a_step_that_wraps_to_a_constant():
    def function(x, k):
        return x[:: (k * 0 + 2**62) * 4 + 3]

    with np.errstate(over="ignore"):
        assert_agrees(function, X, np.array(5))


def test_a_loop_whose_sizes_double_is_unrolled():
    def function(x):
        total = 0.0
        for k in range(10):
            total += (np.arange(1 << k) * x[0]).sum() + (np.ones(512 >> k) * x[1]).sum()
        return total

    def stages(x):
        for k in range(10):
            x = x.reshape(2**k, 2, -1)[:, ::-1].flatten()
        return x

    assert "ten.scan" not in traced_ir(function, X) + traced_ir(stages, np.arange(1024.0))


def test_a_loop_that_turns_out_long_carries_its_sizes():
    def function(x, steps):
        n = 1
        while n < steps and x[-1] < 90:
            x, n = np.append(x, x[-1] + np.ones(n % 3).sum()), n + 1
        return x

    assert compilations(function, [(X, steps) for steps in (50, 3, 200)]) == 1


def test_a_loop_that_constant_sizes_end_keeps_them():
    def halve(x):
        while len(x) > 1:
            x = x[::2] + x[1::2]
        return x

    np.testing.assert_array_equal(tenfold.vmap(halve)(M), M.sum(1, keepdims=True))


def test_a_loop_that_resizes_is_unrolled_where_its_result_must_be_constant():
    def grow(x):
        for i in range(40):
            x = np.append(x, x[i] + 1)
        return x

    assert "ten.scan" in traced_ir(grow, X)
    np.testing.assert_array_equal(tenfold.vmap(grow)(M), [grow(row) for row in M])


def test_running_out_of_memory():
    def function(x, k):
        x[0] = 7
        return np.sort(np.ones((k[0], k[0])), 0)[1, 1]

    compiled = tenfold.compile(function)
    for size in 2**30, 2**31 - 1, 2**40:
        with pytest.raises(MemoryError, match="Unable to allocate"):
            compiled(X.copy(), np.array([size]))
    assert compiled(X.copy(), np.array([2])) == 1


def test_a_loop_reuses_its_memory():
    def function(x, steps):
        total = 0.0
        for i in range(steps[0]):
            total += np.cumsum(x[x > -i % 2])[-1]
        return total

    compiled, x = tenfold.compile(function), np.full(100_000, 2.0)
    compiled(x, np.array([1]))
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # Without reuse, that would take gigabytes.
    assert compiled(x, np.array([2000])) == 4e8
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss <= 1.1 * before


def selected_and_grown(x):
    y = np.sort(x[x > 0])
    while y.sum() < 100:
        y = np.append(y, y[-2:] * 2)
    return y


def test_the_disk_cache(disk_cache, device):
    for x in X, X + 2:
        assert_agrees(selected_and_grown, x, device=device)
    assert any(disk_cache.rglob("*"))


def test_explain():
    report = tenfold.compile(selected_and_grown).lower(X).explain(measure=True)
    assert "sort" in str(report)


def test_a_dumped_program_gives_the_selection_itself(tmp_path):
    module = parse(tenfold.compile(selected_and_grown).lower(X).ir("optimized"))
    (found,) = load(compile_function(module).program).run([X - 2])
    np.testing.assert_array_equal(found, selected_and_grown(X - 2))


def test_in_a_loop():
    def solve(matrix, right, loop):
        a, x = matrix.copy(), right.copy()

        def eliminate(k, _):
            factors = a[k + 1 :, k] / a[k, k]
            a[k + 1 :, k:] -= np.outer(factors, a[k, k:])
            x[k + 1 :] -= factors * x[k]

        def substitute(step, _):
            k = len(x) - 1 - step
            x[k] = (x[k] - np.sum(a[k, k + 1 :] * x[k + 1 :])) / a[k, k]

        loop(0, len(x) - 1, eliminate, None)
        loop(0, len(x), substitute, None)
        return x

    rng = np.random.default_rng(0)
    matrix, right = rng.standard_normal((70, 70)) + 20 * np.eye(70), rng.standard_normal(70)
    found = tenfold.compile(lambda a, b: solve(a, b, tenfold.fori_loop))(matrix, right)
    np.testing.assert_allclose(found, np.linalg.solve(matrix, right), rtol=1e-9)


def overwrite(query, cache, position):
    query = query.copy()
    query[: position + 1] *= np.sin(cache[: position + 1, 0])
    query[query > 1] = np.log(query[query > 1])
    return query


@pytest.mark.parametrize(
    "function",
    [
        attend,
        overwrite,
        lambda q, c, p: (c[: p + 1] * q).std(1).cumsum() / q[0],
        lambda q, c, p: np.sort(c[: p + 1, 1] * q[-p - 1 :]) * np.arange(p + 1),
        lambda q, c, p: np.sqrt(c[: p + 1][c[: p + 1] > 0.1] * q[0]),
    ],
)
def test_what_lies_outside_stays_out_of_gradients(function):
    def loss(query, cache, position):
        return (function(query, cache, position) ** 2).sum()

    def slope(position, d_query, d_cache, step=1e-6):
        ends = [loss(query + s * d_query, poisoned(position) + s * d_cache, position) for s in (step, -step)]
        return (ends[0] - ends[1]) / (2 * step)

    rng, query = np.random.default_rng(0), X / 2.1 + 0.01
    gradient = tenfold.compile(tenfold.grad(loss, (0, 1)))
    for position in (0, 3, 7):
        by_query, by_cache = gradient(query, poisoned(position), position)
        d_query, d_cache = rng.standard_normal(8), rng.standard_normal((8, 8))
        assert not by_cache[position + 1 :].any()
        found = by_query @ d_query + (by_cache * d_cache).sum()
        assert found == pytest.approx(slope(position, d_query, d_cache), rel=1e-5)


def test_vmap_over_bounds_and_masks():
    def function(x, start, stop):
        part, y = x[start:stop], x.copy()
        y[start:stop] = part[::-1]
        return part.sum(), part.argmax(), len(x[x > start]), np.unique(np.rint(part)).sum(), y

    starts, stops = np.array([0, 1, 2, -3, 4, 0, 6, 7]), np.array([8, 3, -1, 20, 5, 1, 8, 9])
    found = tenfold.compile(tenfold.vmap(function))(M, starts, stops)
    for got, wanted in zip(found, zip(*map(function, M, starts, stops), strict=True), strict=True):
        np.testing.assert_array_equal(got, wanted)
    with pytest.raises(ValueError, match="argmax of an empty sequence"):
        tenfold.compile(tenfold.vmap(function))(M, starts, starts)


def test_on_a_device():
    def function(m, i):
        m[i:, :i] *= 2
        return m[m > 1], m[i:, 1:i], m[:i].sum(0)

    pytest.importorskip("triton")
    assert_agrees(function, M, np.array(3), device="triton-interpreter")
    found = tenfold.compile(function)(tenfold.to_device(M, "triton-interpreter"), 3)
    for got, wanted in zip(found, function(M.copy(), 3), strict=True):
        np.testing.assert_array_equal(np.asarray(got), wanted, strict=True)


def test_gpt2_decodes_with_a_cache_in_one_compilation():
    spec = importlib.util.spec_from_file_location("gpt2", Path(__file__).parents[4] / "examples" / "gpt2.py")
    gpt2 = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(gpt2)

    shapes = {"wte.weight": (50, 16), "wpe.weight": (40, 16), "ln_f.weight": (16,), "ln_f.bias": (16,)}
    layers = {"attn.c_attn": (16, 48), "attn.c_proj": (16, 16), "mlp.c_fc": (16, 64), "mlp.c_proj": (64, 16)}
    for layer, (name, shape) in itertools.product(range(2), {**layers, "ln_1": (16,), "ln_2": (16,)}.items()):
        shapes |= {f"h.{layer}.{name}.weight": shape, f"h.{layer}.{name}.bias": shape[-1:]}
    rng = np.random.default_rng(1)
    weights = {
        name: rng.standard_normal(shape) / (1 + 3 * ("bias" in name)) for name, shape in shapes.items()
    }
    task = weights, {"n_layer": 2, "n_head": 4}, [3, 1, 4], 35

    expected = gpt2.generate(gpt2.next_token.__wrapped__, *task, padded=True)
    assert len(set(expected)) > 5
    assert gpt2.generate(gpt2.next_token, *task) == expected
    assert gpt2.next_token.cache_info().misses == 1
    assert gpt2.generate(gpt2.next_token, *task, padded=True) == expected


def test_a_write_through_a_reshape_reaches_the_other_views():
    def clear_first(m, k):
        computed = m[:, :k] * 2
        flipped = computed.T
        computed.reshape(2, -1)[0, 0] = 0
        return flipped.sum()

    assert compilations(clear_first, [(M, k) for k in (3, 0, 8)]) == 1


@pytest.mark.parametrize("dtype", ["f8", "c8"])
def test_an_einsum_over_an_axis_that_turns_out_empty_is_zero(dtype):
    def function(v, x, k):
        return np.einsum("i,z->i", v, x[x > k]), np.einsum("iz,z,z->i", v[:, None], x[k:], x[k:])

    compiled, v = tenfold.compile(function), np.array([np.nan, 2], dtype)
    for k in (1, 4):
        assert_agrees(function, v, np.arange(4.0), k, compiled=compiled)


def test_a_padding_is_not_built_in_a_later_one_whose_size_is_not_known_yet():
    def function(x, m):
        once = np.pad(m, (0, len(x[x > 0]) % 3))
        return np.pad(once, (0, len(once) % 3))

    assert compilations(function, [(X + n, M) for n in (0, 2, 6, -3)]) == 1


def test_constants_that_break_a_promise_are_not_folded():
    def function(x):
        ones = np.ones((int(x.sum()) % 7, 2))
        return np.maximum(ones, np.diagonal(ones))

    assert compilations(function, [(np.full(1, n),) for n in (0, 1, 2, 5)]) == 1
