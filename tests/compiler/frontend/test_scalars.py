import itertools
import math
import numbers
import operator

import numpy as np
import pytest

from support.tracing import Recording, assert_traces, hooked
from tenfold import CompileError
from tenfold.frontend.scalars import concrete
from tenfold.frontend.tracer import asarray

INTS = [0, 1, -1, 2, -7, 63, 3037000500, 2**53 + 1, 2**62, 2**63 - 1, -(2**63)]
FLOATS = [0.0, -0.0, 0.5, -2.5, 3.0, 2.0**53, 2.0**63, 1e308, math.inf, -math.inf, math.nan]
NUMBERS = [True, False, *INTS, *FLOATS, 0j, 1.5 - 2j]
OPERATORS = "add sub mul truediv floordiv mod pow lshift rshift and_ or_ xor eq ne lt le gt ge"


def within_64_bits(function):
    def limited(*args):
        result = function(*args)
        if type(result) is int and not -(2**63) <= result < 2**63:
            raise OverflowError
        return result

    return limited


def is_feasible(name, a, b):
    if name in ("pow", "lshift") and isinstance(a, int) and isinstance(b, int):
        return b < 100
    # Complex arithmetic is NumPy's, whose infinities and huge powers differ from Python's.
    return not any(isinstance(x, complex) for x in (a, b)) or all(abs(x) < 10 for x in (a, b))


@pytest.mark.parametrize("name", OPERATORS.split())
def test_python_s_own_arithmetic(name, sample):
    function = within_64_bits(getattr(operator, name))
    tolerance = {"rtol": 1e-14} if name in ("pow", "truediv") else {}
    for a, b in sample(
        [pair for pair in itertools.product(NUMBERS, repeat=2) if is_feasible(name, *pair)], 70
    ):
        assert_traces(function, a, b, **tolerance)
        assert_traces(lambda x: function(x, b), a, **tolerance)  # noqa: B023
        assert_traces(lambda y: function(a, y), b, **tolerance)  # noqa: B023


@pytest.mark.parametrize("name", ["add", "sub", "mul", "floordiv", "mod"])
def test_errors_are_raised_on_later_calls(name):
    function = within_64_bits(getattr(operator, name))
    recording = Recording(function, 5, 3)
    assert not recording.specialised and not recording.pins
    for a, b in itertools.product(INTS, repeat=2):
        assert_traces(function, a, b, recording=recording)


def test_a_caught_error_is_pinned():
    def function(x):
        try:
            return 1 / x
        except ZeroDivisionError:
            return -1.0

    recording = assert_traces(function, 0.0)
    assert recording.pins_hold(0.0) and not recording.pins_hold(2.0)


UNARY = """sqrt exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh asinh acosh
atanh cbrt erf erfc gamma lgamma fabs floor ceil trunc isnan isinf isfinite radians degrees frexp modf"""


@pytest.mark.parametrize(
    "function",
    [*(getattr(math, name) for name in UNARY.split()), float, int, complex, round],
    ids=lambda f: f.__name__,
)
def test_functions_of_one_number(function):
    # Python's own lgamma loses digits near its zeros.
    function, atol = within_64_bits(hooked(function)), 2e-15 if function is math.lgamma else 1e-300
    for example, others in ((0.5, [*FLOATS, 1.0, -1.0, 1.5, 800.0]), (1, INTS), (np.float32(0.5), [])):
        recording = assert_traces(function, example, ulps=4, atol=atol)
        assert recording is None or not (recording.specialised or recording.pins)
        for x in others:
            assert_traces(function, x, recording=recording, ulps=4, atol=atol)


@pytest.mark.parametrize("name", ["pow", "log", "atan2", "hypot", "fmod", "copysign", "nextafter", "isclose"])
def test_math_of_two_numbers(name, sample):
    function = hooked(getattr(math, name))
    for a, b in sample(itertools.product([*FLOATS, 1, -1, 2], repeat=2), 50):
        assert_traces(function, a, b, ulps=4)
        assert_traces(lambda x: function(x, b), a, ulps=4)  # noqa: B023


@pytest.mark.parametrize("digits", [0, 1, 2, 5, 22, -1])
def test_round_is_decimal(digits):
    for x in (0.5, 2.5, 0.15, 0.25, 0.35, 2.675, -1.005, -0.04, 1e22, 1234.56789, 15, math.inf):
        assert_traces(lambda x: round(x, digits), x)


@pytest.mark.parametrize("choose", [min, max])
def test_min_and_max(choose):
    for pair in itertools.product([1, 2.5, math.nan, np.float32(2), -0.0, 0.0], repeat=2):
        assert_traces(hooked(choose), *pair)
    assert_traces(hooked(choose), np.array([2.0, 7.0, np.nan, -1.0]))
    assert_traces(lambda a: hooked(choose)(a[0], 1.0) * a, np.array([0.5, 3.0], np.float32))
    recording = Recording(hooked(choose), 1.0, 2.0)
    assert not recording.specialised and not recording.pins


@pytest.mark.parametrize(
    "x", [True, 3, 2.5, 1j, np.float64(2), np.int8(3), np.array(2.0), np.ones(2)], ids=repr
)
def test_tracers_report_the_types_they_stand_for(x):
    classes = [bool, int, float, (int, complex), np.ndarray, np.floating, numbers.Number, int | float]

    def function(x):
        answers = [hooked(isinstance)(x, cls) for cls in classes]
        return answers, hooked(type)(x), hooked(hasattr)(x, "shape"), hooked(getattr)(x, "ndim", None)

    assert_traces(function, x)


def test_scalars_are_immutable_and_python_s_are_weak():
    def function(a, s):
        first, t = a[0], s
        kept = first
        first += 1
        t *= 2
        a[0] = 9
        return first, kept, s, t, a * t, a * hooked(float)(first), a * hooked(np.float64)(s), asarray_(s) * a

    def asarray_(s):
        return np.asarray(s) if isinstance(s, float) else asarray(s)

    assert_traces(function, np.ones(2, np.float32), 0.1)


@pytest.mark.parametrize(
    "use",
    [
        lambda n: list(range(n + 1)),
        lambda n: [0] * n,
        lambda n: n * "ab",
        lambda n: {3: "three"}[n],
        lambda n: f"{n:03d} {n} {[n]}",
        lambda n: (10, 20, 30, 40)[n],
        lambda n: n.bit_length(),
        lambda n: concrete([(n, 1), slice(n)]),
        lambda n: math.factorial(n),
    ],
)
def test_python_gets_a_value_by_specialising(use):
    assert assert_traces(lambda unused, n: use(n), 1.0, 3).specialised == {1}


def test_a_condition_is_pinned_rather_than_its_sources():
    recording = assert_traces(lambda step: step * 2 if step % 10 == 0 else step, 20)
    assert not recording.specialised
    assert recording.pins_hold(30) and not recording.pins_hold(31)


def test_constants_are_known():
    def function(a):
        sizes = hooked(np.add)([1, 2, 3], 0)
        sizes[0] = 6
        return a.reshape(sizes[1], -1) if hooked(np.sqrt)(2.0) > 1 else None, a[: sizes[2]], a[:3][sizes > 2]

    assert not assert_traces(function, np.arange(6.0)).specialised


@pytest.mark.parametrize("use", [bool, int, float, hash, str, range, np.asarray, lambda i: [1, 2][i]])
def test_data_is_not_known(use):
    with pytest.raises(CompileError, match=r"(?s)depends on array data.*test_scalars.py.*np\.where"):
        Recording(lambda a: use(a[0]), np.arange(3))


def test_a_tracer_cannot_outlive_its_trace():
    kept = []
    Recording(kept.append, np.ones(2))
    for use in (lambda: kept[0] + 1, lambda: Recording(lambda a: a + kept[0], np.ones(2))):
        with pytest.raises(CompileError, match=r"(?s)escaped.*test_scalars.py"):
            use()


def test_an_untraced_array_is_not_written_in_silence():
    with pytest.raises(CompileError, match="does not follow"):
        Recording(lambda a: np.add(a, 1, out=np.zeros(2)), np.ones(2))


def test_ops_carry_the_user_s_line():
    function = lambda a: np.exp(a)  # noqa: E731
    location = Recording(function, np.ones(2)).function.body.first_op.location
    assert (location.filename.data, location.line.data) == (__file__, function.__code__.co_firstlineno)


def test_a_python_complex_keeps_a_float64_on_its_right_weak():
    assert_traces(lambda a, z: (1j * a[0] * z, a[0] * 1j * z), np.ones(2), np.ones(2, np.complex64))


def test_a_copy_that_passes_for_shared_memory_is_never_stale():
    def function(a):
        constant = hooked(np.add)([1, 2], 0)
        alias = np.asarray(constant)
        constant[0] = 5
        return alias

    with pytest.raises(CompileError, match="would not see this write"):
        Recording(function, np.ones(2))
