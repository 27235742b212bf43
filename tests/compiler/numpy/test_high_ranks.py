"""Tensors with many short axes, as quantum circuits make them, and einsums of many operands."""

import numpy as np
import pytest
import scipy.special

import tenfold
from support.agreement import assert_agrees
from tenfold.dialects import kernel, ten
from tenfold.dialects.types import type_of


def numbers(*shape, dtype=float):
    real, imag = np.random.default_rng(len(shape)).integers(-2, 3, (2, np.prod(shape)))
    return (real + 1j * imag if np.dtype(dtype).kind == "c" else real).astype(dtype).reshape(shape)


def circuit(state, gate):
    for step in range(6):
        qubits = 5 * step % state.ndim, (5 * step + 3) % state.ndim
        state = np.moveaxis(np.tensordot(gate, state, ((2, 3), qubits)), (0, 1), qubits)
    return state


def overlap(gate, state):
    return np.vdot(state, circuit(state, gate)).real


def depth(op):
    """Of the deepest sum. Axes that lie side by side in all operands share a loop."""
    inner = (each for region in op.regions for each in region.ops)
    return bool(isinstance(op, kernel.ParallelOp) and op.reduce) + max(map(depth, inner), default=0)


@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
def test_a_circuit_and_its_gradient(dtype, device):
    state, gate = numbers(*[2] * 10, dtype=dtype), numbers(2, 2, 2, 2, dtype=dtype)
    assert_agrees(circuit, state, gate, device=device, rtol=1e-15)
    slopes = tenfold.compile(tenfold.grad(overlap), device=device)(gate, state)
    way = 1e-5 * np.random.default_rng(0).normal(size=gate.shape)
    change = overlap(gate + way, state) - overlap(gate - way, state)
    np.testing.assert_allclose(2 * np.vdot(slopes, way).real, change, rtol=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
def test_sums_do_not_nest_deeper_with_the_rank(dtype):
    specs = tenfold.Spec([2] * 4, dtype), tenfold.Spec([2] * 28, dtype)
    assert max(map(depth, tenfold.compile(tenfold.grad(overlap)).lower(*specs).kernels)) <= 4


ORDER = np.random.default_rng(0).permutation(64).tolist()


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.transpose(ORDER).reshape(-1) + x.T.ravel(),
        lambda x: np.moveaxis(x, (0, 60), (63, 7)) * 2,
        lambda x: np.tensordot(x, x, ([*range(2, 60)], [*range(2, 60)])),
        lambda x: np.tensordot(np.eye(2), x, (1, 10)),
        lambda x: np.einsum("a...b,b...c->c...a", x[(0,) * 20][..., :1], x[(0,) * 20][:1]),
        lambda x: x.sum(tuple(range(0, 64, 3)), keepdims=True) - x.var((0, 50), keepdims=True),
        lambda x: np.where(x > 0, x, np.flip(x)).cumsum(20),
        lambda x: np.concatenate([x, x[::-1]], 63) @ np.ones((2, 3)),
        lambda x: scipy.special.logsumexp(x[(0,) * 32], (0, 8)),
        lambda x: np.clip(x, x[:1], 1).argmax(30),
        lambda x: np.take(x, [1, 0, 1], 20) + np.roll(x, 1, 40).max(20, keepdims=True),
    ],
)
def test_rank_64(function):
    assert_agrees(function, numbers(*(2 if axis % 10 == 0 else 1 for axis in range(64))), rtol=1e-14)


def largest_value(function, *args):
    ops = tenfold.compile(function).lower(*args).function.walk()
    return max(type_of(op.result).size for op in ops if isinstance(op, ten.ContractOp))


@pytest.mark.parametrize("sites", [2, 4, 6, 16])
def test_einsum_finds_the_order_for_a_matrix_product_state(sites):
    def norm(tensors):
        upper = [(a, [3 * n, 3 * n + 1, 3 * n + 3]) for n, a in enumerate(tensors)]
        lower = [(a, [3 * n + 2, 3 * n + 1, 3 * n + 5]) for n, a in enumerate(tensors)]
        return np.einsum(*(item for pair in upper + lower for item in pair), [])

    tensors = list(np.random.default_rng(0).random((sites, 4, 2, 4)))
    edge = np.ones((4, 4))
    for a in tensors:
        edge = np.einsum("ac,asb,csd->bd", edge, a, a)
    np.testing.assert_allclose(tenfold.compile(norm)(tensors), edge.sum(), rtol=1e-12)
    assert largest_value(norm, tensors) <= 4**4


def test_einsum_follows_an_explicit_path():
    def product(a, v, **options):
        return np.einsum("ij,jk,k", a, a, v, **options)

    a, v = np.ones((9, 9)), np.ones(9)
    assert largest_value(product, a, v) == 9
    assert (
        largest_value(lambda a, v: product(a, v, optimize=np.einsum_path("ij,jk,k", a, a, v)[0]), a, v) == 9
    )
    assert largest_value(lambda a, v: product(a, v, optimize=["einsum_path", (0, 1), (0, 1)]), a, v) == 81
