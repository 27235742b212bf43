import numpy as np
import pytest

import tenfold
from tenfold import debug
from tenfold.debug import check_nans


def blamed(f, *args):
    """The message, and the line of source that comes with it."""
    with pytest.raises(FloatingPointError) as caught:
        f(*args)
    return str(caught.value).partition(", at test_nans.py:")[0], caught.value.__notes__[0].splitlines()[
        -1
    ].strip()


def chain(x):
    shifted = x - 1
    logs = np.log(shifted)
    return np.tanh(logs).sum()


def norm(x):
    squares = (x * x).sum()
    root = np.sqrt(squares)
    return 3 * root


def looping(x):
    total = x.sum()
    for _ in range(50):
        total = total * 0.9
        if total < 1:
            total = np.sqrt(total - 0.95)
    return total


def test_the_first_nan_or_inf_is_named(device):
    checked = tenfold.compile(check_nans(chain), device=device)
    assert checked(np.array([2.0, 3])) == pytest.approx(chain(np.array([2.0, 3])))
    assert blamed(checked, np.array([2.0, 0])) == ("The result of log holds NaN", "logs = np.log(shifted)")
    # tanh would make this one finite again.
    assert blamed(checked, np.array([2.0, 1])) == ("The result of log holds inf", "logs = np.log(shifted)")
    assert blamed(checked, np.array([np.inf, 2]))[0] == "The argument x holds NaN or inf."


def test_inside_loops_and_branches():
    assert blamed(check_nans(looping), np.ones(3))[1] == "total = np.sqrt(total - 0.95)"
    x = np.full(3, 1e4)
    assert tenfold.grad(check_nans(looping))(x) == pytest.approx(np.full(3, 0.9**50))


@pytest.mark.parametrize(
    "derivative",
    [
        check_nans(tenfold.grad(norm)),
        tenfold.grad(check_nans(norm)),
        lambda x: tenfold.vjp(check_nans(norm), x)[1](1.0)[0],
        lambda x: tenfold.vmap(tenfold.grad(check_nans(norm)))(x[None])[0],
        lambda x: tenfold.grad(lambda y: tenfold.vmap(check_nans(norm))(y[None]).sum())(x),
    ],
)
def test_the_backward_pass_is_checked(derivative):
    np.testing.assert_allclose(derivative(np.array([3.0, 4])), [1.8, 2.4])
    expected = "The derivative of sqrt holds NaN or inf", "root = np.sqrt(squares)"
    assert blamed(derivative, np.zeros(2)) == expected


def test_forward_and_second_derivatives_are_checked():
    def root(x):
        return np.sqrt(x)

    def power(x):
        return x**1.5

    assert blamed(tenfold.jvp, check_nans(root), (0.0,), (1.0,))[1] == "return np.sqrt(x)"
    assert tenfold.grad(check_nans(power))(np.float64(0)) == 0
    assert blamed(tenfold.grad(tenfold.grad(check_nans(power))), np.float64(0))[1] == "return x**1.5"


def discarded(x):
    logs = np.log(x)
    return np.where(x > -5, np.where(x > 0, logs, 0), logs).sum()


def masked_softmax(x):
    scores = np.where(x > 0, x, -np.inf)
    weights = np.exp(scores - scores.max())
    return (weights / weights.sum()) @ x


def writing(x):
    y = x.copy()
    for i in range(1, len(y)):
        y[i] = np.sin(y[i - 1]) * y[i]
    np.add.at(y, [0, 0], x[:2])
    return y.sum()


def branching(x):
    return tenfold.vmap(lambda v: np.log(v) if v > 0 else v)(x).sum()


def library(x):
    smooth = np.sinc(x) + tenfold.nn.gelu(x) + tenfold.nn.softplus(200 * x) + np.logaddexp(x, 0)
    return smooth.sum() + np.log(x[x > 0]).sum() + tenfold.special.logsumexp(x) + np.sort(x)[0]


@pytest.mark.parametrize("f", [discarded, masked_softmax, writing, branching, library])
def test_sound_programs_pass_unchanged(f):
    x = np.array([0.5, -1, 0, 2])
    found, expected = (tenfold.value_and_grad(each)(x) for each in (check_nans(f), f))
    np.testing.assert_allclose(np.append(*found), np.append(*expected))


def test_what_where_keeps_is_blamed_on_its_maker():
    assert blamed(check_nans(discarded), np.array([1.0, -6]))[1] == "logs = np.log(x)"


def test_a_custom_rule_is_checked_as_a_whole():
    double = tenfold.custom_jvp(lambda x: 2 * x)
    double.defjvp(lambda x, t: (2 * x[0], t[0] / x[0]))
    slope = tenfold.grad(debug.check_nans(lambda x: double(x)))
    assert slope(np.float64(4)) == 0.25
    assert "custom function" in blamed(slope, np.float64(0))[0]
