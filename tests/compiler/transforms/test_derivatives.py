import math
from dataclasses import dataclass

import numpy as np
import pytest

import tenfold
from support.agreement import assert_same
from tenfold import grad, hessian, jacfwd, jacrev, jvp, value_and_grad, vjp, vmap
from tenfold.debug import check_grads

X = np.array([0.5, -1.0, 2.0])
A = np.arange(6.0).reshape(2, 3) / 4


def close(actual, expected):
    assert_same(actual, expected, rtol=1e-6, atol=1e-12)


@dataclass
class Affine:
    weight: np.ndarray
    bias: float

    def __call__(self, x):
        return self.weight @ x + self.bias


def test_gradients_keep_tree_shape_and_dtype():
    def f(p):
        return np.sum(p["layer"](X)) * p["gain"][0] + p["gain"][1]

    p = {"layer": Affine(A.astype(np.float32), 1.0), "gain": [np.float32(2), np.array(3.0)], "none": None}
    layer = Affine(np.tile(2 * X, (2, 1)).astype(np.float32), 4.0)
    close(grad(f)(p), {"layer": layer, "gain": [np.float32(np.sum(A @ X) + 2), np.array(1.0)], "none": None})


def test_argnums_keywords_and_aux():
    def f(a, b, *, label, power):
        return np.sum(a * b**power), {"label": label, "mean": a.mean(), "b": b}

    (value, aux), (db, da) = value_and_grad(f, argnums=(-1, 0), has_aux=True)(X, 3.0, label="run", power=2)
    close((value, da, db), (9 * X.sum(), np.full(3, 9.0), float(6 * X.sum())))
    close(aux, {"label": "run", "mean": X.mean(), "b": 3.0})
    close(grad(lambda p: p[0] * p[1], allow_int=True)((2.0, 3)), (3.0, 0))


def test_python_floats_to_any_order():
    close(grad(grad(grad(lambda x: math.sin(x) * x)))(0.7), -3 * math.sin(0.7) - 0.7 * math.cos(0.7))
    close(grad(lambda x: 1.0)(2.0), 0.0)


def test_python_branches_on_a_differentiated_scalar():
    slope = tenfold.compile(grad(grad(lambda x: x**3 if x > 0 else -(x**2))))
    assert [slope(x) for x in (1.0, 2.0, -1.0, -5.0)] == [6.0, 12.0, -2.0, -2.0]
    assert slope.cache_info().misses == 1


def test_a_differentiated_scalar_is_never_taken_for_a_constant():
    with pytest.raises(tenfold.CompileError):
        grad(lambda x: np.kaiser(4, x).sum())(2.0)


def test_nested_derivatives_keep_their_variables_apart():
    close(grad(lambda x: x * grad(lambda y: x + y)(1.0))(1.0), 1.0)
    close(grad(lambda x: jvp(lambda y: x * y * y, (x,), (1.0,))[1])(3.0), 12.0)


@pytest.mark.parametrize("second", [hessian, lambda f: jacrev(grad(f)), lambda f: jacrev(jacfwd(f))])
def test_hessian_where_a_cotangent_is_zero(second):
    close(second(lambda x: np.sum(np.sin(x) ** 2))(np.zeros(2)), 2 * np.eye(2))


@pytest.mark.parametrize("jacobian", [jacfwd, jacrev])
def test_jacobians_of_trees(jacobian):
    found, aux = jacobian(lambda a, x: ({"y": a @ x, "s": x.sum()}, x * 2), (0, 1), has_aux=True)(A, X)
    by_matrix = np.einsum("ij,k->ijk", np.eye(2), X)
    close(found, {"y": (by_matrix, A), "s": (np.zeros((2, 3)), np.ones(3))})
    close(aux, X * 2)


def test_complex_numbers():
    z = np.complex128(1 + 2j)
    close(grad(lambda z: np.abs(z) ** 2)(z), 2 * z)
    for transform in (grad, jacfwd, jacrev):
        close(transform(lambda z: z**3, holomorphic=True)(z), 3 * z**2)


def test_jvp():
    value, tangent = jvp(lambda x, s: (np.sin(x) * s, x.argmax()), (X, 2.0), (np.ones(3), 1.0))
    close(value, (2 * np.sin(X), np.int64(2)))
    close(tangent, (2 * np.cos(X) + np.sin(X), np.int64(0)))


def test_a_pullback_keeps_the_values_of_its_call():
    x, scale = X.copy(), np.array([1.0, 2.0, 3.0])
    value, pullback = vjp(lambda x: scale * x * x, x)
    x[...], scale[...] = 0, 0
    close(value, [1, 2, 3] * X * X)
    close(pullback(np.ones(3)), ([2, 4, 6] * X,))
    close(vmap(pullback)(np.eye(3)), (np.diag([2, 4, 6] * X),))
    close(tenfold.compile(lambda back, t: back(t)[0] + back(2 * t)[0])(pullback, X), [6, 12, 18] * X * X)


def test_hidden_arguments_are_read_on_each_call():
    class Model:
        def __init__(self):
            self.weight, self.gain = X.copy(), 2.0

        @tenfold.checkpoint
        def features(self, x):
            return np.tanh(self.weight * x)

        def loss(self, x):
            return self.gain * self.features(x).sum()

    model = Model()
    slope = tenfold.compile(grad(model.loss))
    for _ in range(2):
        close(slope(X), model.gain * model.weight / np.cosh(model.weight * X) ** 2)
        model.weight, model.gain = model.weight + 1, model.gain + 1
    close(model.features(X), np.tanh(model.weight * X))
    assert slope.cache_info()[:2] == (1, 1)


def test_calls_outside_compile_are_cached(monkeypatch):
    def run(k):
        total, _ = tenfold.scan(lambda c, x: (c + k * x, None), 0.0, X)
        (back,) = vjp(lambda x: k * x, X)[1](X)
        return grad(lambda x: k * np.sum(x * x))(X), total, back, vmap(grad(lambda x: k * x))(X)

    run(1.0)
    monkeypatch.delattr(tenfold.api, "capture")
    close(run(3.0), (6 * X, 3 * X.sum(), 3 * X, np.full(3, 3.0)))


def test_transforms_still_compile_when_compile_is_disabled(monkeypatch):
    monkeypatch.setenv("TENFOLD_DISABLE", "1")
    close(tenfold.compile(lambda x: grad(lambda y: np.sum(y * y * y))(x))(X), 3 * X * X)


def test_stop_gradient():
    close(grad(lambda x: np.sum(x * tenfold.stop_gradient({"x": x, "n": 1})["x"]))(X), X)
    close(tenfold.stop_gradient([X, 1.0, "text"]), [X, 1.0, "text"])


def test_checkpoint_changes_no_derivative():
    def f(x):
        layer = tenfold.checkpoint(lambda h, count: (np.sin(h * x[:count].sum()), count))
        h, count = layer(x, 2)
        return layer(h, count)[0].sum()

    check_grads(f, (X,), order=2, modes=["rev"])


# Custom rules


@tenfold.custom_jvp
def softplus(x):
    return np.log(1 + np.exp(x))


@softplus.defjvp
def _(primals, tangents):
    value = softplus(*primals)
    return value, -np.expm1(-value) * tangents[0]


def test_custom_jvp_in_both_modes_and_to_higher_orders():
    x = np.array([-1.0, 0.0, 3.0])
    s = 1 / (1 + np.exp(-x))
    close(softplus(x), np.log1p(np.exp(x)))
    close(jvp(softplus, (x,), (np.ones(3),))[1], s)
    close(grad(lambda x: vmap(softplus)(x).sum())(x), s)
    close(vmap(grad(grad(grad(softplus))))(x), s * (1 - s) * (1 - 2 * s))
    close(grad(softplus)(np.float64(1000)), np.float64(1))


def test_custom_vjp_with_nondiff_arguments_defaults_and_none():
    def f(x):
        def scaled(act, x, limit, count=2):
            return act(x) * count

        clipped = tenfold.custom_vjp(scaled, nondiff_argnums=(0,))
        clipped.defvjp(
            lambda act, x, limit, count: (clipped(act, x, limit, count), {"limit": limit, "shape": x.shape}),
            lambda act, saved, g: (np.minimum(g, saved["limit"]).reshape(saved["shape"]), None, None),
        )
        return np.sum(clipped(np.sin, x, limit=1.5) * np.arange(3))

    close(value_and_grad(f)(X), (np.sum(2 * np.sin(X) * np.arange(3)), np.array([0.0, 1.0, 1.5])))


def test_a_pullback_as_a_residual():
    reverse = tenfold.custom_vjp(np.sin)
    reverse.defvjp(lambda x: vjp(np.sin, x), lambda pullback, g: pullback(-g))
    close(grad(lambda x: reverse(x).sum())(X), -np.cos(X))


def test_check_grads_finds_a_wrong_rule():
    square = tenfold.custom_jvp(lambda x: x * x)
    square.defjvp(lambda p, t: (p[0] * p[0], 2 * tenfold.stop_gradient(p[0]) * t[0]))
    check_grads(square, (X.astype(np.float32),))
    for mode in ("fwd", "rev"):
        with pytest.raises(AssertionError, match=r"of the .* of <lambda>"):
            check_grads(square, (X,), order=2, modes=[mode])


def test_a_rule_for_each_argument():
    f = tenfold.custom_jvp(lambda x, y, z: np.exp(x) * y + z)
    f.defjvps(lambda t, result, x, y, z: t * (result - z), lambda t, _, x, y, z: 10 * t, None)
    assert tenfold.grad(f, (0, 1, 2))(0.0, 3.0, 5.0) == (3, 10, 0)
    assert tenfold.grad(tenfold.grad(f))(0.0, 3.0, 5.0) == 3
