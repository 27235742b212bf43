"""One compilation for many sizes of the arguments."""

import math
import operator
import pickle
import runpy
from pathlib import Path

import numpy as np
import pytest
import scipy.linalg
import scipy.special

import tenfold
from support.agreement import assert_agrees, assert_same
from support.fuzzing import FAMILIES, report_on
from support.gpu import compile_kernels, spilled_bytes
from support.sized_programs import SizedProgram
from tenfold.frontend.capture import size_guards

pytestmark = pytest.mark.filterwarnings("ignore::tenfold.RecompilationWarning")

SIZES = 37, 64, 5, 200, 129, 16, 33, 7, 90, 6


def data(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def compilations(function, make, sizes=SIZES, device="cpu", **options):
    compiled = tenfold.compile(function, device=device, **options)
    for n in sizes:
        assert_agrees(function, *make(n), compiled=compiled, rtol=1e-9, atol=1e-9)
    return compiled.cache_info().misses


def attention(q, k, v):
    scores = np.where(np.tri(q.shape[1], dtype=bool), q @ k.mT / q.shape[-1] ** 0.5, -np.inf)
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True) @ v


def relax(u):
    for _ in range(5):
        u[1:-1, 1:-1] = 0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])
    return u


def table(x, y):
    out = np.zeros((len(x), len(y)))
    for i in range(len(x)):
        for j in range(len(y)):
            out[i, j] = abs(x[i] - y[j]) + (out[i - 1, j] if i else 0.0)
    return out


def library(x):
    low, high = np.split(np.pad(np.roll(x, 2, 0), ((1, 0), (0, 0))), 2, axis=1)
    return np.concatenate([np.sort(low, 0).cumsum(0), np.abs(np.fft.fft(high, axis=0))]).reshape(-1, 2)


def group_maxima(values, starts):
    out = np.zeros(len(starts) - 1)
    for g in range(len(out)):
        out[g] = values[starts[g] : starts[g + 1]].max()
    return out


PROGRAMS = {
    "moments": (lambda x: np.mean(((x - x.mean()) / x.std()) ** 3), lambda n: [data(n)]),
    "attention": (attention, lambda n: data(3, 5 + n % 3, n, 4)),
    "stencil in place": (relax, lambda n: [data(n, n // 2 + 4)]),
    "loop over elements": (table, lambda n: [data(n), data(2 * n + 1)]),
    "library": (library, lambda n: [data(n, 4)]),
    "ranges from data": (group_maxima, lambda n: [data(900 * n), np.arange(n) ** 2 * 3]),
    "nearest centre": (
        lambda x, c: ((x[:, None] - c) ** 2).sum(-1).argmin(1),
        lambda n: [data(1000 + n, 5 + 7 * n % 90), data(9, 5 + 7 * n % 90)],
    ),
    "rows past the stack": (
        lambda x: (e := np.exp(x - x.max(1, keepdims=True))) / e.sum(1, keepdims=True),
        lambda n: [data(5, n * n)],
    ),
    "transposed and reversed": (lambda x, y: x @ y, lambda n: [data(n + 1, n).T, data(n + 1)[::-1]]),
    "a view as the result": (lambda x: (x[1:, ::2].T, x[-1]), lambda n: [data(n, n + 2)]),
    "solve": (np.linalg.solve, lambda n: [data(n, n) + n * np.eye(n), data(n)]),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_one_compilation_serves_all_sizes(name):
    assert compilations(*PROGRAMS[name], dynamic=True) == 1


@pytest.mark.parametrize(("dynamic", "expected"), [(None, 2), (True, 1), (False, 4)])
def test_when_a_size_becomes_symbolic(dynamic, expected):
    assert compilations(np.cumsum, lambda n: [data(n)], SIZES[:4], dynamic=dynamic) == expected


def test_a_call_that_would_need_much_memory_gets_code_of_its_own(monkeypatch):
    def function(x):
        return np.sort(np.outer(x, x), 0)[2]

    monkeypatch.setattr(size_guards, "MOST_SCRATCH_BYTES", 10_000)
    assert compilations(function, lambda n: [data(n)], (5, 6, 50, 7, 60, 50, 8)) == 4
    assert compilations(function, lambda n: [data(n)], (5, 6, 50, 7, 60), dynamic=True) == 1


def test_axes_that_are_small_or_captured_stay_constants():
    weights = data(3, 40)
    lowered = tenfold.compile(lambda x: x @ weights, dynamic=True, device="cpu").lower(data(20, 3))
    assert lowered.sizes == ("n",)
    assert "f64[n, 40]" in lowered.ir("traced")


def test_sizes_that_have_been_equal_may_part():
    pairs = [(5, 5), (6, 6), (7, 7), (7, 9), (8, 8), (20, 11)]
    assert compilations(np.outer, lambda pair: map(data, pair), pairs) == 3


def test_axes_of_0_and_1_keep_their_meaning():
    pairs = [(5, 5), (1, 6), (6, 1), (0, 0), (0, 1), (1, 1), (0, 5), (2, 2)]
    compilations(lambda x, y: ((x + y).squeeze(), x.max()), lambda pair: map(data, pair), pairs, dynamic=True)


def test_sizes_that_do_not_match_raise_numpys_error():
    compiled = tenfold.compile(operator.add, dynamic=True, device="cpu")
    compiled(data(8), data(8))
    with pytest.raises(ValueError, match=r"could not be broadcast together with shapes \(8,\) \(9,\)"):
        compiled(data(8), data(9))
    compiled(data(9), data(9))
    assert compiled.cache_info().currsize == 1


def test_an_int_that_is_used_as_a_size():
    def grid(n):
        return np.outer(np.linspace(0, 1, n), np.arange(n + 1)) @ np.ones(n + 1)

    assert compilations(grid, lambda n: [n]) == 2
    compilations(grid, lambda n: [n], (5, 6, 1, 0, -1, 7))


def test_related_sizes_are_guarded():
    def function(x, y):
        return x[1:] * y, x.reshape(-1, 4).sum(0)

    pairs = [(24, 23), (40, 39), (8, 7), (400, 399)]
    assert compilations(function, lambda pair: map(data, pair), pairs, dynamic=True) == 1
    compilations(function, lambda pair: map(data, pair), [*pairs, (24, 24), (25, 24), (4, 3)], dynamic=True)


def test_the_strides_of_views_become_symbolic_too(device):
    def function(x, y, z):
        x[1:] += y[1:, None]
        return x.T @ x, z * 2, x.ravel()

    def views(n):
        return data(n, n + 3)[:, 1:], data(n, 2 * n)[:, 0], data(3, 3 * n + 1)[:, :3]

    assert compilations(function, views, (7, 12, 5, 30), device) == 2
    compilations(
        function, lambda n: (data(n, n + 2), *views(n)[1:]) if n > 20 else views(n), (7, 12, 30), device
    )


def test_overlaps_are_checked_at_each_size():
    def function(x, y):
        x += y[::-1]

    def arguments(case):
        memory = data(60)
        return memory[: case[0]], memory[case[1] : sum(case)]

    compilations(
        function, arguments, [(10, 30), (20, 30), (20, 19), (25, 20), (20, 0), (29, 29)], dynamic=True
    )


SEEN_BY_PYTHON = [
    lambda x: (x.shape, x.size, x.nbytes, x.strides, len(x), np.shape(x), np.size(x), np.size(x, 0)),
    lambda x: (type(len(x)) is int, isinstance(x.shape[0], int), type(x.shape), type(np.shape(x)[0])),
    lambda x: (x.shape == (7, 6), x.shape in [(6, 6), (12, 6)], x.shape < (9, 0), x.shape != x.T.shape),
    lambda x: (f"{len(x):03} {x.shape}", str(x.shape), repr(x.size), "{}".format(*x.shape)),
    lambda x: {7: "seven", 12: "twelve"}.get(len(x)),
    lambda x: ({x.shape: 1}, {len(x)}, hash(x.shape)),
    lambda x: ([0] * len(x), "ab" * len(x), list(range(len(x))), "abcdefghijklmnopq"[len(x)]),
    lambda x: (len(x) / 4, len(x) ** 0.5, 2 ** len(x), 1 << len(x), -len(x) // 4, len(x) & 5, len(x) ** 25),
    lambda x: (math.sqrt(len(x)), math.prod(x.shape), math.factorial(len(x)), math.ceil(len(x) / 5)),
    lambda x: (np.prod(x.shape), np.array(x.shape), np.log2(len(x)), np.float32(len(x)), len(x).bit_length()),
    lambda x: (
        max(x.shape),
        min(len(x), 8),
        sorted(x.shape),
        divmod(len(x), 5),
        sum(x.shape),
        round(len(x), -1),
    ),
    lambda x: (np.broadcast_shapes(x.shape, (2, 1, 1)), np.ndim(len(x))),
    lambda x: (x.astype(np.float32) * len(x), x.astype(np.int8) + len(x) * 11),
    lambda x: x[10],
    lambda x: (x[:9], x[-9:], x[9:], x[len(x) // 2], x[:: len(x) // 3]),
    lambda x: x.sum() / (len(x) - 7),
    lambda x: x * 2 if len(x) % 2 else x[: len(x) // 2] if len(x) > 9 else None,
    lambda x: (x.tolist(), [row.sum() for row in x], sum(x)),
    lambda x: (x.flags.c_contiguous, x[:, :6].flags.c_contiguous, x[:7].T.ravel(), len(x.flat)),
    lambda x: (np.hanning(len(x)), np.fft.fftfreq(len(x)), np.triu_indices(len(x)), np.indices(x.shape)),
    lambda x: (np.array_split(x, 3), np.median(x, 0), np.percentile(x, 30, 0), np.gradient(x, axis=0)),
    lambda x: (
        scipy.linalg.hilbert(len(x)),
        scipy.special.comb(len(x), 2),
        np.average(x, 0, returned=True),
    ),
]


@pytest.mark.parametrize("function", SEEN_BY_PYTHON)
def test_python_sees_plain_ints(function):
    compilations(function, lambda n: [data(n, 6)], (12, 7, 6, 13), dynamic=True)


def test_a_size_is_printed_raised_and_stored(capsys):
    seen = {}

    @tenfold.compile(dynamic=True, device="cpu")
    def function(x):
        print(x.shape, f"{len(x)} rows")
        seen["shape"] = x.shape
        if len(x) > 9:
            raise ValueError(f"{len(x)} is too long")

    for n in 6, 8:
        function(data(n))
        assert (seen, capsys.readouterr().out) == ({"shape": (n,)}, f"({n},) {n} rows\n")
    for n in 10, 11:
        with pytest.raises(ValueError, match=f"{n} is too long"):
            function(data(n))


def test_a_failure_leaves_what_came_before(device, capsys):
    seen = {}

    def function(x, ids):
        x[1:] += 1
        seen["parts"] = (x * 2).T, x[1:], len(x)
        for row in range(12):
            print(x.sum() + row, x[:, 0] if row == 5 else None)
        return x[ids]

    compiled = tenfold.compile(function, dynamic=True, device=device)
    for n in 9, 14:
        outcomes = []
        for f in function, compiled:
            with pytest.raises(IndexError):
                f(x := np.arange(n * 6.0).reshape(n, 6), np.array([n]))
            outcomes.append((x, seen.pop("parts"), capsys.readouterr().out))
        assert_same(*outcomes)
        assert np.shares_memory(x, outcomes[1][1][1])
    assert compiled.cache_info().misses == 1


@pytest.mark.parametrize("name", ["moments", "attention", "library", "stencil in place", "solve"])
def test_one_set_of_gpu_kernels_serves_all_sizes(name):
    assert compilations(*PROGRAMS[name], (9, 5, 40), dynamic=True, device="triton-interpreter") == 1


@pytest.mark.parametrize("name", ["attention", "loop over elements", "library"])
def test_gpu_kernels_with_sizes_compile_to_cubins(name):
    function, make = PROGRAMS[name]
    lowered = tenfold.compile(function, dynamic=True).lower(*make(300))
    assert lowered.sizes
    assert not any(map(spilled_bytes, compile_kernels(lowered._compilation.launch_plan)))


def test_tensors_get_views_and_gradients(device):
    def function(x, n):
        return (np.tanh(x[1:]) * x[:-1]).T[::-1], np.arange(n) * x.sum()

    compiled = tenfold.compile(function, device=device)
    for n in 6, 9, 3, 12, 7:
        slopes = []
        for f in function, compiled:
            first, second = f(x := tenfold.Tensor(data(n, 3), requires_grad=True), n + 3)
            ((first * first).sum() + second.sum()).backward()
            slopes.append((first.value, np.asarray(x.grad)))
        assert_same(*slopes, rtol=1e-12)
    assert compiled.cache_info().misses == 2


def test_gradients_and_batches():
    slope = tenfold.compile(tenfold.grad(lambda w, x: np.mean(np.tanh(x @ w))), device="cpu")
    squares = tenfold.compile(tenfold.vmap(lambda x: x @ x), device="cpu")
    for n in SIZES:
        w, x = data(6), data(n, 6)
        np.testing.assert_allclose(slope(w, x), x.T @ np.cosh(x @ w) ** -2 / n)
        np.testing.assert_allclose(squares(x.T), (x * x).sum(0))
    assert slope.cache_info().misses == squares.cache_info().misses == 2


def test_both_passes_over_a_matrix_share_its_whole_chunks():
    def slope(x, w):
        return np.tanh(x @ w) @ x

    compiled = tenfold.compile(slope, dynamic=True)
    for rows in 5000, 128, 127, 7, 1025:
        assert_agrees(slope, data(rows, 64), data(64), compiled=compiled, rtol=1e-9, atol=1e-9)
    kernels = compiled.lower(data(5000, 64), data(64)).ir("kernels").split("kernel.func")
    assert compiled.cache_info().misses == 1
    assert any("ten.tanh" in x and x.count("add_products") == 2 for x in kernels)


def test_a_rolled_row_may_be_shorter_than_a_vector():
    def blur(x):
        return x + np.roll(x, 1, 1) + np.roll(x, -3, 1)

    compiled = tenfold.compile(blur, dynamic=True)
    for width in 300, 64, 65, 128, 63, 9, 191:
        assert_agrees(blur, (data(6, width) * 20).astype(np.int8), compiled=compiled)
    assert compiled.cache_info().misses == 1


def test_a_temporary_whose_range_cannot_be_bounded_stays_whole():
    def function(a, b):
        rest = b[len(a) :, :]
        y = rest.copy()
        for i in range(1, len(y)):
            y[i] = (y[i - 1] + rest[i]) % 5
        y = np.maximum(y, rest)
        y = y - y.sum(1, keepdims=True)
        y[:, ::-1] += 1
        return y.ravel()

    compiled = tenfold.compile(function)
    for n in 65, 2, 3, 0, 9:
        assert_agrees(function, data(3, n), data(n, 3), compiled=compiled, rtol=1e-12, atol=1e-12)


def test_the_guard_that_a_count_fits_64_bits_does_not_overflow():
    def function(x):
        part = x[: len(x) // 2, :, 1:-1]
        return part[part > 0]

    assert_agrees(function, data(47, 33, 47), compiled=tenfold.compile(function, dynamic=True))


def test_a_pullback_outlives_its_call():
    def function(x):
        return np.sort(x) ** 2

    pullbacks = {n: tenfold.vjp(function, data(n))[1] for n in (5, 6, 7)}
    for n, pullback in pullbacks.items():
        np.testing.assert_allclose(pullback(np.ones(n))[0], 2 * data(n))


def test_gradients_through_library_routines():
    slope = tenfold.compile(tenfold.grad(lambda x: (abs(np.fft.fft(np.sort(x))) ** 2).sum()), device="cpu")
    for n in 5, 9, 12, 7:
        np.testing.assert_allclose(slope(data(n)), 2 * n * data(n))
    assert slope.cache_info().misses == 2


def test_a_named_size_serves_0_and_1_too():
    def layer(x, w):
        return np.tanh(x @ w).sum(0)

    specs = tenfold.Spec(("n", 6), float), tenfold.Spec((6, 4), float)
    compiled = tenfold.compile(layer, device="cpu").lower(*specs).compile()
    for n in 0, 1, 2, 77:
        assert_agrees(layer, data(n, 6), data(6, 4), compiled=compiled, rtol=1e-12)
    assert compiled.cache_info().misses == 0


def test_the_sentence_encoder_serves_all_requests():
    example = runpy.run_path(str(Path(__file__).parents[4] / "examples" / "sentence_encoder.py"))

    weights = {f"embeddings.{x}_embeddings.weight": data(20, 8) for x in ("word", "position", "token_type")}
    square = [f"attention.{x}" for x in ("self.query", "self.key", "self.value", "output.dense")]
    for name in *square, "intermediate.dense", "output.dense":
        weights |= {f"encoder.layer.0.{name}.weight": data(8, 8), f"encoder.layer.0.{name}.bias": data(8)}
    for name in "embeddings", "encoder.layer.0.attention.output", "encoder.layer.0.output":
        weights |= {f"{name}.LayerNorm.{part}": data(8) for part in ("weight", "bias")}
    encoder = example["Encoder"](
        weights, {"layer_norm_eps": 1e-9, "num_attention_heads": 2, "num_hidden_layers": 1}
    )
    encode = encoder.encode
    for batch, length in (2, 5), (3, 20), (7, 7), (1, 9), (1, 4):
        tokens, mask = np.arange(batch * length).reshape(batch, length) % 20, np.tri(batch, length, 4, bool)
        np.testing.assert_allclose(encode(tokens, mask), encode.__wrapped__(tokens, mask), atol=1e-12)
    assert encode.cache_info().misses == 3


def test_a_named_size_whose_value_is_needed_is_refused():
    with pytest.raises(tenfold.CompileError, match=r"(?s)'rows' cannot stay symbolic.*tuple"):
        tenfold.compile(lambda x: tuple(x), device="cpu").lower(tenfold.Spec(("rows",), float))


def test_the_line_that_keeps_a_size_constant_is_named(monkeypatch, capsys):
    def function(x):
        return x * np.hanning(len(x))

    monkeypatch.setenv("TENFOLD_DEBUG", "1")
    tenfold.compile(function, dynamic=True, device="cpu")(data(9))
    line = function.__code__.co_firstlineno + 1
    assert f"the size 9 is a constant, since {__file__}, line {line} needs" in capsys.readouterr().err


def test_the_option_survives_pickling():
    assert pickle.loads(pickle.dumps(tenfold.compile(relax, dynamic=True))).lower(data(9, 9)).sizes == ("n",)


@pytest.mark.parametrize("family", dict.fromkeys(x for x in FAMILIES if x.write is SizedProgram))
def test_random_programs(family, sample):
    for seed in sample(range(60), 3):
        assert not report_on(family, SizedProgram(seed))


def test_each_pass_is_interpreted_where_an_empty_loop_holds_a_local():
    family = next(x for x in FAMILIES if x.write is SizedProgram and x.device == "triton-interpreter")
    assert not report_on(family, SizedProgram(27))
