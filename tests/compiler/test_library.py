"""Every line of the table against its reference: eagerly, traced, compiled, differentiated and batched."""

import itertools
import random
import re
import sys
from importlib import import_module
from types import ModuleType

import numpy as np
import pytest

import tenfold
from support.agreement import arrays_in, assert_agrees, clone
from support.library_calls import BEYOND_NUMPY, LAYOUTS
from support.library_checks import check_batching, check_compiled, check_data_sizes, check_derivatives
from support.library_table import CALLS, PARTS
from support.tracing import assert_traces
from tenfold.frontend.registry import lookup
from tenfold.frontend.trace import active_trace

# The table divides by zero on purpose, and NumPy warns of empty slices and of deprecations.
pytestmark = pytest.mark.filterwarnings("ignore")

every_call = pytest.mark.parametrize("call", CALLS, ids=lambda call: call.label)


def pytest_generate_tests(metafunc):
    """`part` is a sample of the calls, half of them of functions beyond NumPy, or else every call."""
    if "part" not in metafunc.fixturenames:
        return
    parts = PARTS
    if not metafunc.config.getoption("--exhaustive"):
        firsts = {name: part for part in reversed(PARTS) for name in part.beyond_numpy}
        sample = random.Random(metafunc.function.__name__).sample
        # Every such function is compiled. Its derivatives and batches cost several times as much.
        chosen = list(firsts.values())
        chosen = chosen if metafunc.function.__name__ == "test_compiled" else sample(chosen, 40)
        parts = dict.fromkeys([*chosen, *sample(PARTS, 40)])
    metafunc.parametrize("part", parts, ids=lambda part: part.label)


def variants(call):
    return list(itertools.product(call.rows.dtypes, LAYOUTS))


def preferably(dtype, call):
    return dtype if dtype in call.rows.dtypes else call.rows.dtypes[0]


def memory_order(array):
    long_axes = [axis for axis in range(array.ndim) if array.size and array.shape[axis] > 1]
    return sorted(long_axes, key=lambda axis: -abs(array.strides[axis]))


@every_call
def test_eager_results_layouts_and_aliasing(call, sample):
    for part in call.parts():
        theirs, ours = part.reference(), part.direct()
        for dtype, layout in [(preferably("float64", call), "fortran"), *sample(variants(call), 2)]:
            args = part.arguments(dtype, layout)
            actual = assert_agrees(theirs, *args, compiled=ours, **part.tolerance(dtype))
            if not isinstance(actual, Exception) and not part.beyond_numpy:
                expected = theirs(*clone(args))
                for got, wanted in zip(arrays_in(actual), arrays_in(expected), strict=True):
                    assert memory_order(got) == memory_order(wanted), (part.source, dtype, layout)
                    assert got.flags.writeable == wanted.flags.writeable, part.source


@pytest.mark.parametrize(
    "call", [x for x in CALLS if not x.rows.takes_functions], ids=lambda call: call.label
)
def test_traced(call, sample):
    for part, (dtype, layout) in itertools.product(call.parts(), sample(variants(call), 2)):
        both = part.reference(), part.direct()
        assert_traces(
            lambda *args, both=both: both[active_trace() is not None](*args),
            *part.arguments(dtype, layout),
            **part.tolerance(dtype),
        )


@every_call
def test_compiled(call):
    check_compiled(call, preferably("float32", call), "c")


def test_compiled_in_other_dtypes_and_layouts(sample):
    # Each call meets each dtype, and the layouts take turns.
    cases = zip(((part, dtype) for part in PARTS for dtype in part.rows.dtypes), itertools.cycle(LAYOUTS))
    for (part, dtype), layout in sample(cases, 100):
        check_compiled(part, dtype, layout)


@pytest.mark.skipif(sys.platform != "linux", reason="Triton exists only for Linux")
def test_triton(part):
    check_compiled(part, preferably("float32", part), "c", "triton-interpreter")


def test_derivatives(part, exhaustive):
    doubles = [dtype for dtype in ("float64", "complex128") if dtype in part.rows.dtypes]
    for dtype in doubles[: None if exhaustive else 1] if part.rows.derivatives else ():
        # The second order takes most of the time, so a plain run samples it.
        check_derivatives(part, dtype, 2 if exhaustive or random.Random(part.source).random() < 0.3 else 1)


def test_batching(part):
    check_batching(part, preferably("float64", part), random.Random(part.source))


_NUMPY_S_QUIRKS = re.compile(
    r"einsum|repeat\(v, -1|bincount\(i % 5|cov=True|logsumexp\(t.real\)|\"mean\", \"median"
)
"""On an empty array NumPy skips some checks of these, and SciPy's `logsumexp` fails where it means -inf.

The last has no tolerance for the order of a sum.
"""


def test_sizes_from_data(sample):
    """A few functions need a constant size, such as a kernel's width, or have a result of varying rank."""
    parts = [x for x in PARTS if not (x.beyond_numpy or _NUMPY_S_QUIRKS.search(x.source))]
    served = [check_data_sizes(part, preferably("float64", part)) for part in sample(parts, 40)]
    assert np.mean(served) > 0.8


def public_functions(module, prefix):
    """As the table spells them. Scalar types and constants have nothing to call."""
    for name in module.__all__:
        found = getattr(module, name)
        if isinstance(found, ModuleType):
            yield from public_functions(found, f"{prefix}.{name}")
        elif getattr(found, "__module__", "").startswith("tenfold"):
            yield f"{prefix}.{name}"


@pytest.mark.parametrize("name", ["numpy", "special", *(x for x in BEYOND_NUMPY if hasattr(tenfold, x))])
def test_every_function_is_in_the_table(name):
    called = set(re.findall(r"([\w.]+)[(\[]", "\n".join(call.source for call in CALLS)))
    called.add("sparse.from_scipy")  # It takes no array, and has a test of its own.
    public = public_functions(import_module(f"tenfold.{name}"), "np" if name == "numpy" else name)
    assert [function for function in public if function not in called] == []


def test_every_ufunc_is_exported_and_traced():
    for name, ufunc in vars(np).items():
        if isinstance(ufunc, np.ufunc) and ufunc is not np.isnat:
            assert name in tenfold.numpy.__all__
            assert lookup(ufunc) is not None, name
