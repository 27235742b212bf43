"""The real TensorCircuit on Tenfold, against its own NumPy back end."""

import itertools

import numpy as np
import pytest
import scipy.sparse
import tensorcircuit as tc

import tenfold
import tenfold_tensorcircuit

# Each shape of contraction is a kernel to compile, so the circuits are tiny.
ANGLES = np.array([[0.3, -0.8, 1.1], [0.5, 0.2, -0.4]])


@pytest.fixture
def K():
    tc.set_dtype("complex128")
    yield tc.set_backend(tenfold_tensorcircuit.Backend())
    tc.set_backend("numpy")
    tc.set_dtype("complex64")


def on_numpy(function, *args):
    with tc.runtime_backend("numpy"):
        return function(*args)


def assert_close(actual, expected, where="", atol=1e-9):
    ours, theirs = tenfold.tree.leaves(actual), tenfold.tree.leaves(expected)
    for x, y in zip(map(np.asarray, ours), map(np.asarray, theirs), strict=True):
        np.testing.assert_allclose(x, y, atol=atol, err_msg=where, strict=True)


def differences(function, at, step=1e-5):
    units = step * np.eye(at.size).reshape(-1, *at.shape)
    slopes = [(on_numpy(function, at + h) - on_numpy(function, at - h)) / (2 * step) for h in units]
    return np.moveaxis(slopes, 0, -1).reshape(np.shape(slopes)[1:] + at.shape)


# Each method

_real, _imaginary = np.random.default_rng(0).uniform(0.1, 0.9, (2, 3, 3))
OPERANDS = {
    "x": _real,
    "v": _imaginary[0],
    "z": _real + 1j * _imaginary,
    "h": _real + _real.T + 1j * (_imaginary - _imaginary.T) + 4 * np.eye(3),
    "n": np.array([2, 0, 1]),
    "ij": np.array([[0, 1], [2, 2], [1, 0]]),
}
CALLS = [
    *(f"K.{name}(x)" for name in (
        "acos", "asin", "asinh", "atan", "atanh", "cosh", "sinh", "tan", "tanh", "floor", "sigmoid", "relu",
        "softmax", "cumsum", "sort", "argsort", "argmax", "argmin", "max", "min", "mean", "std", "sum",
        "prod", "any", "all", "size", "sizen",
    )),
    *(f"K.{name}(z)" for name in (
        "abs", "sin", "cos", "exp", "log", "sqrt", "sign", "conj", "adjoint", "real", "imag", "copy", "norm",
        "det", "inv", "expm", "fft", "trace", "diagonal", "diagflat", "transpose", "reverse", "reshapem",
        "zeros_like", "ones_like", "shape_tuple", "shape_tensor", "sparse_shape", "pivot", "is_tensor",
        "is_sparse", "qr", "rq", "svd", "schur",
    )),
    *(f"K.{name}(x, z)" for name in (
        "addition", "subtraction", "multiply", "divide", "power", "matmul", "kron", "outer_product", "solve",
    )),
    *(f"K.{name}(n, n[::-1] + 1)" for name in (
        "mod", "floor_divide", "left_shift", "right_shift", "bitwise_and", "bitwise_or", "bitwise_xor",
        "meshgrid",
    )),
    "K.acosh(x + 1), K.atan2(x, v), K.clip(x, 0.3, 0.6), K.popc(n), K.where(x > 0.5, x, z), K.item(v[:1])",
    "K.eigh(h), K.eigvalsh(h), K.sqrtmh(h), K.solve(h, v, assume_a='pos'), K.svd(z, 1, 2), K.qr(z, 1, True)",
    "K.eye(2, M=3), K.ones([2]), K.zeros([2], 'int32'), K.i(), K.arange(4), K.arange(1, 9, 3)[n]",
    "K.convert_to_tensor([v[0], 1]), K.convert_to_tensor(n, 'bool')",
    "K.reshape(x, [-1]), K.reshape2(K.tile(v[:2], [2])), K.reshaped(x, 3), K.expand_dims(v, 1)",
    "K.stack([v, v], 1), K.concat([x, x]), K.repeat(v, 2), K.slice(x, (1, 0), (2, 2))",
    "K.flip(x, [1]), K.dtype(z) == 'complex128', K.cast(z, 'float32'), K.cast(2, 'int32')",
    "K.tensordot(x, z, [[0, 1], [1, 0]]), K.tensordot(x, z, 1), K.einsum('ij,j', z, v), K.matvec(z, v)",
    "K.broadcast_left_multiplication(v, z), K.broadcast_right_multiplication(z, v), K.eps(v.dtype)",
    "K.shape_concat([n, n], 0), K.shape_prod(n), K.numpy(K.eye(2)), K.device_move(x, K.device(x))",
    "K.gather(np.eye(3), n, 1), K.gather1d(np.arange(3.0), n), K.onehot(n, 4), K.one_hot(n[0], 3)",
    "[K.scatter(K.ones([3, 3]), ij, v, mode) for mode in ('update', 'add', 'sub')]",
    "K.index_update(x, x > 0.5, 0.0), K.top_k(v, 2), K.searchsorted([0.2, 0.5], v), K.lexsort([v, n // 2])",
    "K.unique_with_counts(n // 2)[1].max(), K.probability_sample(3, v, x[0])",
    "K.special_jv(3, 0.5, 20), K.special_ive(3, 0.5, 20)",
    "K.cond(v[0] > v[1], lambda: x, lambda: -x), K.switch(n[2], [lambda: v, lambda: 2 * v])",
    "K.scan(lambda c, row: c * row + 1, x, v), K.jaxy_scan(lambda c, row: (c + row, c), v, x)",
    "K.to_dense(m := K.coo_sparse_matrix(ij, v, (3, 3))), K.sparse_dense_matmul(m, z)",
    "K.to_dense(K.csr_sparse_matrix(np.array([0, 2, 2, 3]), n, v, (3, 3)))",
    "K.to_dense(K.sparse_csr_from_coo(2 * (m := K.coo_sparse_matrix(ij, v, (3, 3))) - m / 4 + -m))",
    "K.tree_map(K.sin, {'a': v}), K.tree_unflatten(*K.tree_flatten([v, n])[::-1])",
]  # fmt: skip


def evaluate(source, operands):
    return eval(source, {"K": tc.backend, "np": np, **operands})


def test_each_method_at_once(K):
    for source in CALLS:
        assert_close(evaluate(source, OPERANDS), on_numpy(evaluate, source, OPERANDS), source)


def test_each_method_compiled(K, sample):
    # All are traced, since that is the adapter's part. Those that the function returns are compiled too.
    chosen = sample(CALLS, 10)

    @K.jit
    def results(operands):
        traced = {source: evaluate(source, operands) for source in CALLS}
        return {source: traced[source] for source in chosen}

    for source, result in results(OPERANDS).items():
        assert_close(result, on_numpy(evaluate, source, OPERANDS), source)


def test_unique_values_of_a_fixed_size(K):
    for size, expected in [(4, ([1, 5, 7, -1], [1, 2, 1, 0])), (2, ([1, 5], [1, 2]))]:
        found = K.unique_with_counts(np.array([5, 7, 1, 5]), size=size, fill_value=-1)
        assert_close(found, tuple(map(np.array, expected)))
    counts = K.vmap(lambda row: K.unique_with_counts(row, size=2)[1])(np.array([[1, 1], [3, 2]]))
    assert counts.tolist() == [[2, 0], [1, 1]]


def test_krylov_solvers(K, exhaustive):
    h, v = OPERANDS["h"], OPERANDS["v"] + 0j
    low, _, high = np.linalg.eigvalsh(h)
    cases = [
        (lambda h: K.gmres(lambda x: h @ x, v, tol=1e-12)[0], np.linalg.solve(h, v)),
        (lambda h: K.eigsh_lanczos(lambda x, a: a @ x, [h], v.copy())[0].real, [low]),
        (lambda h: K.eigs(lambda x: h @ x, initial_state=v, numeig=1)[0], [high + 0j]),
        (lambda h: K.eigsh(lambda x: h @ x, initial_state=v, which="LA")[0], [high]),
    ]
    for function, expected in cases[: None if exhaustive else 1]:
        assert_close([function(h), K.jit(function)(h)], [np.array(expected)] * 2)


# Circuits


def circuit(angles, kind=tc.Circuit):
    c = kind(2)
    c.ry(0, theta=angles[0])
    c.cnot(0, 1)
    c.rx(1, theta=angles[1])
    c.rzz(0, 1, theta=angles[2])
    return c


def energy(angles):
    return tc.backend.real(circuit(angles).expectation_ps(x=[0, 1]))


def noisy(angles):
    c = circuit(angles, tc.DMCircuit)
    c.depolarizing(0, px=0.1, py=0.05, pz=angles[0] / 10)
    return c.expectation_ps(z=[0])


def trajectory(angles):
    c = circuit(angles)
    c.amplitudedamping(0, gamma=0.4, p=0.9, status=angles[0])
    return c.state()


def by_sparse_hamiltonian(angles):
    h = tc.quantum.PauliStringSum2COO([[1, 1], [3, 0]], [0.5, 2.0])
    return tc.templates.measurements.operator_expectation(circuit(angles), h)


PROGRAMS = [
    noisy,
    trajectory,
    by_sparse_hamiltonian,
    lambda angles: circuit(angles, tc.MPSCircuit).expectation_ps(z=[1]),
    lambda angles: tc.quantum.entanglement_entropy(circuit(angles).state(), [0]),
    lambda angles: circuit(angles).perfect_sampling(abs(angles[:2])),
    lambda angles: circuit(angles).matrix(),
]


def test_circuits_match_the_numpy_back_end(K, sample):
    for program in PROGRAMS:
        assert_close(program(ANGLES[0]), on_numpy(program, ANGLES[0]))
    for program in sample(PROGRAMS, 1):
        assert_close(K.jit(program)(ANGLES[0]), on_numpy(program, ANGLES[0]))


def test_a_batched_vqe_step(K):
    values, slopes = K.jit(K.vvag(energy))(ANGLES)
    assert_close(values, np.array([on_numpy(energy, row) for row in ANGLES]))
    assert_close(slopes, np.array([differences(energy, row) for row in ANGLES]))


def test_factorisations_have_gradients_at_any_constant_rank(K, sample):
    real, imaginary = np.random.default_rng(1).normal(size=(2, 3, 4, 4))
    left, right, weights = real + 1j * imaginary
    for name, shape in sample(itertools.product(["qr", "rq", "svd"], [(4, 3), (3, 4)]), 1):

        def loss(angles, kept, name=name, shape=shape):
            a = ((left * kept + angles[0] * right * kept) @ (right + angles[1] * left))[
                : shape[0], : shape[1]
            ]
            first, *others = getattr(tc.backend, name)(a)
            product = first * others[0] @ others[1] if name == "svd" else first @ others[0]
            gram = first @ first.conj().T if name != "qr" else others[0].conj().T @ others[0]
            # Only the singular vector that comes first is unique at each rank.
            extra = abs(first[0, 0]) ** 2 if name == "svd" else gram[0, 1].imag
            return (product * weights[: shape[0], : shape[1]]).sum().real + extra

        gradient = K.jit(K.grad(loss))
        for rank in (1, 2, 4):
            kept = np.arange(4) < rank
            expected = differences(lambda angles, kept=kept: loss(angles, kept), ANGLES[0, :2])
            assert_close(gradient(ANGLES[0, :2], kept), expected, f"{name} {shape} {rank}", atol=1e-6)


def test_the_hessian_of_a_gate(K):
    def expectation(angles):
        c = tc.Circuit(1)
        c.rx(0, theta=angles[0] * angles[1])
        return K.real(c.expectation_ps(z=[0]))

    (a, b), cosine, sine = (0.3, -0.8), np.cos(-0.24), np.sin(-0.24)
    mixed = -sine - a * b * cosine
    expected = np.array([[-b * b * cosine, mixed], [mixed, -a * a * cosine]])
    assert_close(K.hessian(expectation)(np.array([a, b])), expected)


# Transforms

X, Y = np.array([1.0, 2.0]), np.array([3.0, -1.0])


def test_gradients_with_argnums_aux_and_any_other_arguments(K):
    def loss(x, anything, weights, *, scale):
        return scale * K.sum(x**2 * weights["y"]), x

    (value, aux), slopes = K.value_and_grad(loss, (2, 0), True)(X, object(), {"y": Y}, scale=2)
    assert_close((value, aux, slopes), (-2.0, X, ({"y": 2 * X**2}, 4 * X * Y)))
    assert_close(K.grad(loss, has_aux=True)(X, None, {"y": Y}, scale=1), (2 * X * Y, X))


def test_products_with_the_jacobian_and_the_jacobians(K):
    def f(x, y):
        return x * y, x**2

    @K.jit
    def derivatives(x, y):
        return [
            (K.jvp(f, [x, y], [y, x])[1], K.jvp(K.sin, x, y)[1]),
            (K.vjp(f, [x, y], [y, x])[1], K.vjp(K.sin, x, y)[1]),
            (K.jacfwd(f, (0, 1))(x, y), K.jacrev(f, (0, 1))(x, y)),
            K.grad(lambda x: K.sum(x * K.stop_gradient(x)))(x),
        ]

    (xy_x, xy_y), (xx_x, xx_y) = (np.diag(Y), np.diag(X)), (np.diag(2 * X), np.zeros((2, 2)))
    expected = [
        ((Y * Y + X * X, 2 * X * Y), np.cos(X) * Y),
        ((Y * Y + 2 * X * X, X * Y), np.cos(X) * Y),
        (((xy_x, xx_x), (xy_y, xx_y)), ((xy_x, xy_y), (xx_x, xx_y))),
        X,
    ]
    assert_close(derivatives(X, Y), expected)


def test_complex_gradients_are_those_of_the_pytorch_back_end(K):
    z = X + 1j * Y

    @K.jit
    def derivatives(z):
        square = K.grad(lambda z: K.sum(K.abs(z) ** 2))(z)
        return square, K.jacfwd(lambda z: z * z)(z), K.jacrev(lambda z: z * z)(z)

    assert_close(derivatives(z), (2 * z, np.diag(2 * z), np.diag(2 * z).conj()))


def test_vvag_sums_the_gradient_of_a_shared_argument(K):
    rows = np.array([X, Y, X + Y])
    (values, aux), slopes = K.vvag(lambda w, x: (w @ x, -x), (0, 1), 1, has_aux=True)(X, rows)
    assert_close((values, aux, slopes), (rows @ X, -rows, (rows.sum(0), np.array([X] * 3))))
    with pytest.raises(TypeError, match="scalar"):
        K.vvag(lambda x: x)(rows)


def test_jit_traces_once_for_each_signature_and_default_dtype(K):
    traces = []
    f = K.jit(lambda x, n, scale: traces.append(n) or K.ones([n]) * x[0] * scale, static_argnums=1)
    assert [f(X, 2, 1.0).sum(), f(Y, 2, 2.0).sum(), f(X, 3, 1.0).sum()] == [2, 12, 3]
    assert traces == [2, 3]
    tc.set_dtype("complex64")
    f(X, 2, 1.0)
    assert traces == [2, 3, 2]


def test_a_transform_without_jit_sees_changes_in_what_it_closes_over(K):
    weights = X.copy()
    gradient = K.grad(lambda x: K.sum(weights * x))
    assert_close(gradient(Y), X)
    weights *= 2
    assert_close(gradient(Y), 2 * X)


def test_sparse_matrices_as_arguments_and_from_scipy(K):
    matrix = scipy.sparse.coo_matrix(np.array([[0.0, 2.0], [3.0, 0.0]]))
    ours = K.coo_sparse_matrix_from_numpy(matrix)
    product = K.jit(lambda a, x: a @ x + K.sparse_dense_matmul(matrix, x))
    assert_close([product(ours, X), product(matrix, X)], [2 * matrix @ X] * 2)
    assert K.is_sparse(ours) and (K.numpy(ours) != matrix).nnz == 0


def test_implicit_random_numbers_differ_between_calls_examples_and_steps(K):
    @K.jit
    def draws(x):
        examples = K.vmap(lambda _: K.implicit_randu())(x)
        steps = K.jaxy_scan(lambda c, _: (c, K.implicit_randu()), x, x)[1]
        return K.concat([K.implicit_randu(), examples[:, 0], steps[:, 0]])

    def run():
        K.set_random_state(7)
        return np.concatenate([draws(X), K.implicit_randu(), draws(X)])

    first = run()
    assert len(set(first)) == 11
    np.testing.assert_array_equal(run(), first)


def test_a_key_gives_the_same_numbers_at_once_and_compiled(K):
    def draws(key):
        left, right = K.random_split(key)
        K.set_random_state(right)
        return K.stateful_randn(left, 2, 5, 0.1, "32"), K.implicit_randc(3, 4, np.array([0.0, 1.0, 0.0]))

    key = K.get_random_state(1)
    normal, chosen = K.jit(draws)(key)
    assert_close((normal, chosen), draws(key), atol=1e-6)
    assert normal.dtype == np.float32 and (abs(normal - 5) < 1).all() and (chosen == 1).all()


def test_bad_input(K):
    with pytest.raises(TypeError, match="static_argnums"):
        K.jit(lambda c: c.state())(tc.Circuit(1))
    with pytest.raises(tenfold.CompileError, match="depends on array data"):
        K.jit(lambda x: x if x[0] > 0 else -x)(X)
    with pytest.raises(ValueError, match="differ in size"):
        K.vmap(K.addition, (0, 1))(X, np.ones(3))
    with pytest.raises(ValueError, match="positions"):
        K.grad(K.sum, 1)(X)
    with pytest.raises(NotImplementedError, match="lobpcg"):
        K.jit(K.lobpcg)(np.eye(2), np.eye(2, 1))
