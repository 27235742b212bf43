"""What is fused around matrix products, and that the values stay NumPy's."""

import numpy as np
import pytest

import tenfold
from support.agreement import assert_agrees
from tenfold.dialects import kernel
from tenfold.passes.cpu.matmul.triangles import needed_sums
from tenfold.passes.lower import chains
from tenfold.pipeline import compile_function


def normal(*shapes):
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape) for shape in shapes]


def agrees(function, *arguments):
    assert_agrees(function, *arguments, rtol=1e-10, atol=1e-10)


def scratch_bytes(function, *arguments):
    return compile_function(tenfold.compile(function).lower(*arguments).function).program.scratch_bytes


def products(function, *arguments):
    kernels = tenfold.compile(function).lower(*arguments).kernels
    return [op for each in kernels for op in each.walk() if isinstance(op, kernel.MatmulOp)]


def is_chained(product):
    return isinstance(product.parent_op(), kernel.LoopOp)


def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def attention(q, k, v):
    visible = np.arange(q.shape[-2])[:, None] >= np.arange(k.shape[-2])
    return softmax(np.where(visible, q @ k.swapaxes(-1, -2), -np.inf)) @ v


def perceptron(x, up, down):
    return np.maximum(x @ up, 0) @ down


def nearest(x, centres):
    return np.argmin((x * x).sum(1)[:, None] - 2 * x @ centres.T + (centres * centres).sum(1), axis=1)


def scaled_first(x, w):
    return np.tanh(x) @ w


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (attention, [(2, 3, 256, 16)] * 3),
        (attention, [(4, 211, 9), (4, 173, 9), (4, 173, 5)]),
        (attention, [(300, 24, 8)] * 3),
        (perceptron, [(3001, 10), (10, 70), (70, 6)]),
        (nearest, [(4999, 7), (53, 7)]),
        (scaled_first, [(4001, 40), (40, 12)]),
        (lambda x, w, s: np.tanh(x @ (w * s)), [(5, 300), (300, 512), (512,)]),
        (lambda x, w, s: x @ (w * s).reshape(len(w), -1).T + 1, [(20, 320), (499, 10, 32), (499, 10, 1)]),
    ],
)
def test_what_a_chain_passes_on_never_exists_as_a_whole(function, shapes):
    # In each case, it would take more than a megabyte.
    assert scratch_bytes(function, *normal(*shapes)) < 1 << 19
    agrees(function, *normal(*shapes))


def test_heavy_weights_are_not_packed_for_every_slab():
    assert not any(map(is_chained, products(perceptron, *normal((256, 512), (512, 1024), (1024, 512)))))


def test_a_matrix_is_read_once_for_a_product_and_its_transpose():
    def step(x, w):
        return x.T @ np.tanh(x @ w)

    arguments = normal((8192, 20), (20, 8))
    assert [is_chained(product) for product in products(step, *arguments)] == [True, True]
    agrees(step, *arguments)


def in_place(x, w):
    x[:] = softmax(x @ w) @ w


def shifted_in_place(x, w):
    x[1:] = softmax(x[:-1] @ w) @ w


CROSSINGS = {
    "columns": lambda x, w: softmax((x @ w).T).T @ w,
    "reversed": lambda x, w: softmax(x @ w)[::-1] @ w,
    "rolled": lambda x, w: np.roll(softmax(x @ w), 1, axis=0) @ w,
    "kept": lambda x, w: (p := softmax(x @ w), p @ w, p.sum(0), p.sum(1)),
    "itself": lambda x, w: (p := softmax(x @ w)) @ p[: len(w)],
    "summed": lambda x, w: np.cumsum(x @ w, axis=0) @ w + np.cumsum(x @ w.T, axis=1) @ w,
    "reshaped": lambda x, w: softmax((x @ w).reshape(-1, 8)).reshape(len(x), -1) @ w,
    "gathered": lambda x, w: (y := x @ w)[np.argmax(y, axis=1)] @ w,
    "in place": in_place,
    "shifted in place": shifted_in_place,
}


@pytest.mark.parametrize("name", CROSSINGS)
def test_rows_that_depend_on_other_rows(name, monkeypatch, sample):
    monkeypatch.setattr(chains, "LARGE_BYTES", 1)
    monkeypatch.setattr(chains, "_GOOD_ROWS", 8)
    for rows in sample([256, 257, 211], 1):
        agrees(CROSSINGS[name], *normal((rows, 16), (16, 16)))


def test_the_gradient_of_a_chain(monkeypatch):
    def gradient():
        return tenfold.compile(tenfold.grad(lambda qkv: (attention(*qkv) ** 2).sum()))

    arguments = normal(*[(9, 130, 8)] * 3)
    assert any(map(is_chained, products(gradient(), arguments)))
    chained = gradient()(arguments)
    monkeypatch.setattr(chains, "LARGE_BYTES", 1 << 60)
    np.testing.assert_allclose(chained, gradient()(arguments), rtol=1e-10, atol=1e-10)


MASKS = {
    "lower": lambda p, i, j: np.tril(p),
    "upper, shifted": lambda p, i, j: np.triu(p, 37),
    "otherwise": lambda p, i, j: np.where(i + 5 < j, 1.0, p * 2),
    "band": lambda p, i, j: np.where((i >= j) & (i - j < 20), p, 0),
    "either": lambda p, i, j: np.where((i >= j) | (j > 100), p, 0),
    "antidiagonal": lambda p, i, j: np.where(i + j <= 96, p, 0),
    "steep, negated": lambda p, i, j: np.where(~(2 * j > i - 10), p, 0),
    "wrapping": lambda p, i, j: np.where(i * 2**57 >= j, 0, p),
    "both sides": lambda p, i, j: np.where(i > j, p, -p),
    "also unmasked": lambda p, i, j: (np.where(i > j, p, 0), p + 1),
    "two masks": lambda p, i, j: np.where(i > j + 64, p, 0) + np.where(i < j, p, 0),
}


@pytest.mark.parametrize("name", MASKS)
def test_only_the_sums_that_a_mask_drops_are_skipped(name):
    def masked(a, b):
        return MASKS[name](a @ b, np.arange(len(a))[:, None], np.arange(b.shape[1]))

    agrees(masked, *normal((150, 9), (9, 170)))


@pytest.mark.parametrize("depth", [8192, 5003])
def test_a_deep_product_is_cut_into_bands(depth):
    def affine(x, y):
        return x.T @ y + 1

    arguments = normal((depth, 9), (depth, 13))
    assert products(affine, *arguments)[0].variables[0].extent >= 8
    agrees(affine, *arguments)


def test_an_operand_at_a_run_time_offset_is_not_copied(device):
    def layer(x, weights, start, number):
        return x[start : start + 40] @ weights[number]

    x, weights = normal((100, 50), (5, 50, 60))
    assert scratch_bytes(layer, x, weights, 3, 2) < 2000
    compiled = tenfold.compile(layer, device=device)
    for place in [(3, 2), (60, -1)]:
        np.testing.assert_allclose(compiled(x, weights, *place), layer(x, weights, *place), atol=1e-12)


@pytest.mark.parametrize(
    ("function", "shapes", "is_halved"),
    [
        (lambda x: x.T @ x + 1, [(300, 131)], True),
        (lambda x: x @ x.swapaxes(1, 2), [(2, 140, 257)], True),
        (np.cov, [(130, 4200)], True),
        (lambda x: x[:, 1:].T @ x[:, :-1], [(300, 131)], False),
        (lambda x: x @ x, [(260, 260)], False),
    ],
)
def test_a_symmetric_product_computes_one_triangle(function, shapes, is_halved):
    product = products(function, *normal(*shapes))[0]
    assert (needed_sums(product, [*product.body.args[:4], *product.outer]) is not None) == is_halved
    agrees(function, *normal(*shapes))


@pytest.mark.parametrize("shape", [(1003, 600), (256, 1030)])
def test_a_vector_times_a_matrix_with_long_rows(shape):
    agrees(lambda v, m: (v @ m, m.max(axis=0)), *normal(shape[:1], shape))


def test_the_backward_pass_recomputes_what_is_cheap():
    def loss(up, x, down):
        h = x @ up
        return ((0.5 * h * (1 + np.tanh(0.8 * (h + 0.04 * h * h * h))) @ down) ** 2).sum()

    first = products(tenfold.grad(loss), *normal((16, 64), (32, 16), (64, 16)))[0]
    # The product, the activation, the hyperbolic tangent, and its argument, for the slope in the tails.
    assert sum(isinstance(op, kernel.StoreOp) for op in first.walk()) == 4


def _above(x, y):
    out = np.zeros((len(x), len(y)))
    for i in range(len(x)):
        out[i, i:] = y[i:] @ x[i]
    return out


def _below(x, y):
    total = np.zeros(len(y))
    for i in range(1, len(x) - 2):
        total[: i + 1] = np.sin(total[: i + 1] + y[2 : i + 3] @ x[i - 1])
    return total


@pytest.mark.parametrize("function", [_above, _below])
def test_products_over_a_triangle_become_one(function):
    x, y = np.random.default_rng(0).standard_normal((2, 60, 33))
    compiled = tenfold.compile(function)
    np.testing.assert_allclose(compiled(x, y), function(x, y), atol=1e-12)
    assert "kernel.matmul" in compiled.lower(x, y).ir("kernels")
