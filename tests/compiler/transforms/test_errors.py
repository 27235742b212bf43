"""Each error names the cause, the types and the user's line."""

import numpy as np
import pytest

import tenfold
from tenfold import CompileError, cond, fori_loop, grad, jacrev, jvp, scan, switch, vjp, vmap, while_loop

X, Y = np.ones(3, np.float32), np.ones((4, 2))


def with_jvp(rule):
    f = tenfold.custom_jvp(np.sum)
    f.defjvp(rule)
    return grad(f)(X)


def with_vjp(fwd, bwd):
    f = tenfold.custom_vjp(lambda x: x.sum())
    f.defvjp(fwd, bwd)
    return grad(f)(X)


def leak(transform, use):
    leaked = []
    transform(lambda x: leaked.append(x * 2) or x.sum())(X)
    return use(leaked[0])


def leak_view():
    leaked = []
    grad(lambda x: leaked.append(Y[x.argmax()]) or x.sum())(X)
    return leaked[0] + 1


def catch_inside(i):
    try:
        return fori_loop(0, i, lambda i, c: c + X[i], 0.0)
    except IndexError:
        return 0.0


CASES = [
    (TypeError, r"returns a scalar, but this one returns f32\[3\]", lambda: grad(np.sin)(X)),
    (TypeError, r"returns \(f32, f32\)", lambda: grad(lambda x: (x[0], x[1]))(X)),
    (TypeError, "must be an array or a number, but it is str", lambda: grad(lambda x: "loss")(X)),
    (TypeError, "returns None", lambda: grad(lambda x: None)(X)),
    (TypeError, "must be real floats, not i64", lambda: grad(np.argmax)(X)),
    (TypeError, r"must be real floats, not c64\[3\]", lambda: jacrev(lambda x: x * 1j)(X)),
    (TypeError, "must be complex", lambda: grad(np.sum, holomorphic=True)(X)),
    (TypeError, r"respect to args\[0\], which is int", lambda: grad(np.sin)(3)),
    (TypeError, r"args\[0\]\['n'\], which is i64\[2\]", lambda: grad(len)({"n": np.arange(2), "x": X})),
    (TypeError, "must return a pair, not f32", lambda: grad(np.sum, has_aux=True)(X)),
    (ValueError, r"\[1\], are not distinct positions among the 1", lambda: grad(np.sum, 1)(X)),
    (ValueError, r"\[0, 0\], are not distinct", lambda: grad(np.sum, (0, 0))(X)),
    (TypeError, "must be an int or a sequence of ints, not float", lambda: grad(np.sum, 0.5)(X)),
    (TypeError, "takes a tuple of primals", lambda: jvp(np.sin, X, X)),
    (TypeError, r"primals, \(f32\[3\],\), but .* \(f64\[4, 2\],\)", lambda: jvp(np.sin, (X,), (Y,))),
    (TypeError, r"cotangent must .* f32\[3\], but .* \[f32\[3\]\]", lambda: vjp(np.sin, X)[1]([X])),
    (ValueError, r"f32\[3\], has size 3; axis 0 of args\[1\], f64\[4, 2\], has", lambda: vmap(np.add)(X, Y)),
    (ValueError, r"axis 2 of args\[0\], which is f64\[4, 2\]", lambda: vmap(np.sin, 2)(Y)),
    (ValueError, r"axis 0 of args\[1\], which is float", lambda: vmap(np.add)(X, 1.0)),
    (ValueError, r"\(0, None\), do not fit the arguments, \(f32", lambda: vmap(np.sin, (0, None))(X)),
    (TypeError, "must hold ints and None, not str", lambda: vmap(np.sin, "rows")(X)),
    (ValueError, "cannot tell the number of examples", lambda: vmap(np.sin, None)(X)),
    (ValueError, "axis 1 of result, which is f32", lambda: vmap(np.sin, out_axes=1)(X)),
    (ValueError, "None for result, f32, but", lambda: vmap(np.sin, out_axes=None)(X)),
    (TypeError, r"gives f64\[4, 2\] and true_fun gives f32\[3\]", lambda: cond(True, lambda: X, lambda: Y)),
    (TypeError, r"gives f64 and true_fun gives f32", lambda: cond(True, lambda: X[0], lambda: Y[0, 0])),
    (TypeError, r"\[int\] and branches\[1\] gives \(int,\)", lambda: switch(0, [lambda: [1], lambda: (1,)])),
    (TypeError, r"must be a scalar, not bool\[3\]", lambda: cond(X > 0, lambda: 1, lambda: 2)),
    (TypeError, "must be an integer, not float", lambda: switch(0.5, [lambda: 1])),
    (ValueError, "no branch", lambda: switch(0, [])),
    (TypeError, r"takes f32\[3\] and returns f32\[2\]", lambda: fori_loop(0, 2, lambda i, c: c[1:], X)),
    (TypeError, r"takes f32\[3\] and returns f64\[3\]", lambda: fori_loop(0, 2, lambda i, c: c * Y[0, 0], X)),
    (TypeError, r"takes int and returns \(int, int\)", lambda: while_loop(lambda c: c, lambda c: (c, c), 1)),
    (TypeError, "takes int and returns str", lambda: fori_loop(0, 2, lambda i, c: "a", 1)),
    (TypeError, "upper bound .* not float", lambda: fori_loop(0, 2.5, lambda i, c: c, 1)),
    (TypeError, r"cond_fun must be a scalar, not bool\[3\]", lambda: while_loop(lambda c: c > 0, abs, X)),
    (TypeError, "scan must return a pair, not f32", lambda: scan(lambda c, x: x, 0, X)),
    (ValueError, r"xs is \(f32\[3\], f64\[4, 2\]\)", lambda: scan(lambda c, x: (c, c), 0, (X, Y))),
    (ValueError, r"xs is f32\[3\] and length is 2", lambda: scan(lambda c, x: (c, c), 0, X, length=2)),
    (ValueError, "xs is None", lambda: scan(lambda c, x: (c, c), 0)),
    (ValueError, "no rule", lambda: grad(tenfold.custom_vjp(np.sum))(X)),
    (ValueError, "nondiff_argnums", lambda: tenfold.custom_vjp(lambda x: x, (1,))(X)),
    (TypeError, r"tangent of .* f32, but .* f32\[3\]", lambda: with_jvp(lambda p, t: (p[0].sum(), t[0]))),
    (TypeError, r"result of .* f32, but .* f32\[3\]", lambda: with_jvp(lambda p, t: (p[0], t[0].sum()))),
    (TypeError, "fwd of custom_vjp must return a pair", lambda: with_vjp(np.sum, None)),
    (
        TypeError,
        r"\(f32\[3\],\), but .* \(f32,\)",
        lambda: with_vjp(lambda x: (x.sum(), ()), lambda _, g: (g,)),
    ),
    (TypeError, r"\(f32\[3\],\), but .* f32\[3\]", lambda: with_vjp(lambda x: (x.sum(), x), lambda x, g: x)),
]


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize(("kind", "message", "mistake"), CASES)
def test_bad_input(kind, message, mistake, compiled):
    with pytest.raises(CompileError, match=message) as caught:
        (tenfold.compile(mistake) if compiled else mistake)()
    assert isinstance(caught.value, kind)
    assert caught.value.line.file == __file__


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: leak(grad, np.sin),
        lambda: leak(grad, lambda x: x),
        lambda: leak(tenfold.checkpoint, lambda x: x.fill(0)),
        leak_view,
    ],
)
def test_an_escaped_tracer(mistake):
    with pytest.raises(CompileError, match=r"traced .* escaped") as caught:
        tenfold.compile(mistake)()
    assert caught.value.line.file == __file__


def test_a_handler_cannot_catch_an_error_from_inside_a_loop():
    with pytest.raises(CompileError, match="would catch an IndexError"):
        tenfold.compile(catch_inside)(5)


def test_a_handler_cannot_catch_an_error_from_a_branch_that_might_not_run():
    def f(x):
        try:
            return cond(x[0] > 0, lambda: x[0], lambda: x[7])
        except IndexError:
            return 0.0

    with pytest.raises(CompileError, match="while tracing a branch"):
        tenfold.compile(f)(X)


def test_something_that_is_not_a_function():
    with pytest.raises(TypeError, match="grad takes a function, not 'ndarray'"):
        grad(X)


def test_stop_gradient_of_an_object_that_is_not_a_tree():
    class Box:
        def __init__(self, contents):
            self.contents = contents

    with pytest.raises(CompileError, match="inside a Box"):
        grad(lambda x: tenfold.stop_gradient(Box(x)).contents.sum())(X)
