"""Programs that are easy to get wrong in silence.

A case gives a function and its arguments. A third item is the gradient by the first argument.
"""

import math
import warnings

import numpy as np

import tenfold


def may_refuse(case):
    """A `CompileError` is right too, and for a gradient so is NaN."""
    case.may_refuse = True
    return case


def tolerance(rtol):
    def mark(case):
        case.rtol = rtol
        return case

    return mark


def rng(seed=0):
    return np.random.default_rng(seed)


def rotation(n, seed=0):
    return np.linalg.qr(rng(seed).normal(size=(n, n)))[0]


def spectral(a, w, g, slope):
    """The gradient of sum(w * g(sym(a))), by divided differences."""
    values, v = np.linalg.eigh((a + a.T) / 2)
    gap = values[:, None] - values
    tied = abs(gap) < 1e-7
    k = np.where(tied, slope(values)[:, None], (g(values)[:, None] - g(values)) / np.where(tied, 1, gap))
    return v @ (k * (v.T @ ((w + w.T) / 2) @ v)) @ v.T


def matrix_log_loss(a, w):
    values, v = np.linalg.eigh((a + a.T) / 2)
    return np.sum(w * ((v * np.log(values)) @ v.T))


def data(*shape):
    return np.random.default_rng(0).normal(size=shape)


# A number whose type the data chooses


def case_join_wraps_small_int():
    def f(img):
        return max(img[0], 250) + 10  # 260

    return f, (np.array([7], np.uint8),)


def case_join_wraps_in_if():
    def f(x):
        out = np.zeros(len(x))
        for i in range(len(x)):
            v = x[i]
            if v > 100:
                v = 1000
            out[i] = v * v  # 1e6
        return out

    return f, (np.full(8, 2000, np.int16),)


def case_join_inf_rounds_int64():
    def f(t):
        first = math.inf
        for i in range(len(t)):
            first = min(first, t[i])
        return t - first  # 0, 1, 2, ...

    return f, (np.arange(8) + 1_700_000_000_000_000_000,)


def case_join_narrows_python_float():
    def f(x):
        t = 1.7e9
        for i in range(len(x)):
            t += min(0.5, x[i])
        return t - 1.7e9  # 25

    return f, (np.ones(50, np.float32),)


def case_join_changes_step_count():
    def f(x):
        t, steps = 0.0, 0
        while t < 1.0:
            t += min(0.1, 5 / np.abs(x).max())
            steps += 1
        return steps  # 11

    return f, (np.ones(3, np.float32),)


def case_join_loses_zero_division():
    def f(x):
        total, n = 0.0, 0
        for v in x:
            if v > 100:
                total += v
                n += 1
        return total / n  # ZeroDivisionError

    return f, (np.ones(8),)


def case_join_changes_array_dtype():
    def f(x):
        return x * (1 if x.max() < 100 else 0.5)  # int64

    return f, (np.arange(3),)


def case_default_index_meets_unsigned():
    """An index is an int64 from a table on one path and a uint64 on the other."""

    def f(x, override, own):
        total = 0.0
        for i in range(len(own)):
            at = override[i]
            if at == -1:
                at = own[i]
            total += x[at]
        return total

    return f, (rng().random(9), rng().integers(-1, 3, 30), rng().integers(0, 9, 30).astype(np.uint64))


def case_eig_of_symmetric_is_complex():
    def f(table):
        values, vectors = np.linalg.eig(np.cov(table.T))
        return table @ vectors[:, values.argmax()]

    return f, (data(30, 3),)


# What an exception leaves behind


def case_write_after_raise():
    def f(w, g):
        if not np.isfinite(g).all():
            raise FloatingPointError("bad gradient")
        w -= 0.1 * g  # never reached

    return f, (np.ones(6), np.full(6, np.nan))


class Counter:
    calls = 0


def case_store_before_raise_is_lost():
    def f(c, x):
        c.calls += 1
        if x[0] < 0:
            raise ValueError("negative")

    return f, (Counter(), -np.ones(1))


@may_refuse
def case_context_manager_does_not_swallow():
    class Ignore:
        def __enter__(self):
            pass

        def __exit__(self, *error):
            return True

    def f(x):
        with Ignore():
            if x[0] > 0:
                raise ValueError("skip")
        return x + 1

    return f, (np.ones(2),)


@may_refuse
def case_warning_as_error_inside():
    def f(x):
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            try:
                return np.log(x)
            except RuntimeWarning:
                return x

    return f, (-np.ones(2),)


# Errors that NumPy does not raise


def case_python_int_overflow():
    def f(x, n):
        return x / (n * (n - 1) * (n - 2))

    return f, (np.ones(2), 10**7)


def case_hash_with_python_ints():
    def f(text):
        state = 0xCBF29CE484222325
        for byte in text:
            state = ((state ^ int(byte)) * 0x100000001B3) & 0xFFFFFFFFFFFFFFFF
        return state % 1000

    return f, (np.arange(200, dtype=np.uint8),)


# State that the tracer loses, and stand-ins that show


@may_refuse
def case_masked_array_in_untaken_branch():
    def f(x):
        m = np.ma.array([1.0, 2.0])
        if x[0] > 100:
            m[0] = 50
        return x + float(m.sum())  # 3

    return f, (np.zeros(1),)


@may_refuse
def case_matrix_loop_runs_once():
    def f(x):
        m, p = np.matrix([[1.0, 1.0], [1.0, 0.0]]), np.matrix(np.eye(2))
        for _ in range(10):
            p *= m
        return x + float(p[0, 0])  # 89

    return f, (np.zeros(1),)


def case_python_scalar_has_shape():
    def f(x, rate):
        try:
            rate.shape  # noqa: B018
        except AttributeError:
            return x * rate
        return x

    return f, (np.ones(2), 3.0)


def case_python_scalar_index_error_type():
    def f(x, size):
        try:
            rows = size[0]
        except TypeError:
            rows = size
        return x * rows

    return f, (np.ones(2), 3)


def case_is_nan():
    def f(x, fill):
        return x if fill is np.nan else x * fill

    return f, (np.ones(2), np.nan)


def case_byte_order_is_hidden():
    def f(x):
        return x * (1 if x.dtype.isnative else -1)

    return f, (np.ones(2, ">f8"),)


def case_prod_reordered_to_nan():
    return (lambda x: x.prod()), (np.r_[0.0, np.full(2000, 1e3)],)  # 0


# Derivatives


@tolerance(1e-6)
def case_matrix_log_at_exact_tie():
    """A matrix function through eigh is smooth where eigenvalues tie."""
    a, w = np.diag([2.0, 2.0, 5.0]), rng().normal(size=(3, 3))
    return matrix_log_loss, (a, w), spectral(a, w, np.log, np.reciprocal)


@tolerance(1e-6)
def case_matrix_log_at_rounded_tie():
    """The same in a rotated basis, where rounding splits the tie by an ulp or two."""
    q, w = rotation(3, 1), rng().normal(size=(3, 3))
    a = q @ np.diag([2.0, 2.0, 5.0]) @ q.T
    return matrix_log_loss, (a, w), spectral(a, w, np.log, np.reciprocal)


@tolerance(1e-6)
def case_nearest_rotation_of_a_rotation():
    """U @ Vt is smooth at a rotation, whose singular values are all 1."""

    def f(a, w):
        u, _, vt = np.linalg.svd(a)
        return np.sum(w * (u @ vt))

    q, w = rotation(3, 2), rng().normal(size=(3, 3))
    return f, (q, w), (w - q @ w.T @ q) / 2


def case_default_svd_of_tall_matrix():
    """svd's default full_matrices=True, with only the leading columns used."""

    def f(a, w):
        u, s, vt = np.linalg.svd(a)
        return np.sum(w * ((u[:, :3] * s) @ vt))

    w = rng().normal(size=(6, 3))
    return f, (rng(1).normal(size=(6, 3)), w), w


def case_grad_nan_row_through_matmul():
    def f(w, x):
        return np.nansum(x @ w)

    return f, (np.ones(2), np.array([[1.0, 2.0], [np.nan, 3.0]])), np.array([1.0, 2.0])


def case_grad_second_of_sinc_at_zero():
    return tenfold.grad(lambda x: np.sinc(x).sum()), (0.0,), -(np.pi**2) / 3


def case_grad_tanh_tail():
    x = np.array([9.5, 12.0], np.float32)
    return (lambda x: np.tanh(x).sum()), (x,), (1 / np.cosh(x.astype(float)) ** 2).astype(np.float32)


@may_refuse
@tolerance(1e-6)
def case_second_derivative_of_tied_eigenvalues():
    """The slope of a directional derivative of sum(log(eigvalsh)) at a multiple of the identity."""

    def energy(a):
        return np.log(np.linalg.eigvalsh((a + a.T) / 2)).sum()

    def f(a, d):
        return np.sum(tenfold.grad(energy)(a) * d)

    d = rng().normal(size=(3, 3))
    return f, (2 * np.eye(3), d), -(d + d.T) / 8


@may_refuse
def case_grad_second_of_norm_at_zero():
    slope = tenfold.grad(lambda x: np.cos(np.linalg.norm(x)))
    return (lambda x: slope(x)[0]), (np.zeros(2),), np.array([-1.0, 0.0])


@may_refuse
def case_grad_through_bit_view():
    def f(x):
        return (x.view(np.int64) & np.int64(2**63 - 1)).view(np.float64).sum()

    return f, (np.array([1.0, -2.0]),), np.array([1.0, -1.0])
