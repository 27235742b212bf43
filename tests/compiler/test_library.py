"""Every line of the table against NumPy: eagerly, through the IR and its interpreter, and compiled."""

import itertools
import re
from types import FunctionType

import numpy as np
import pytest

import tenfold
import tenfold.numpy as tnp
from support.agreement import arrays_in, assert_agrees, clone
from support.library_calls import LAYOUTS
from support.library_table import CALLS, PARTS
from support.tracing import assert_traces
from tenfold import special
from tenfold.frontend.registry import lookup
from tenfold.frontend.trace import active_trace

# The table divides by zero on purpose, and NumPy warns of empty slices and of deprecations.
pytestmark = pytest.mark.filterwarnings("ignore")

every_call = pytest.mark.parametrize("call", CALLS, ids=lambda call: call.label)


def variants(call):
    return list(itertools.product(call.rows.dtypes, LAYOUTS))


def memory_order(array):
    long_axes = [axis for axis in range(array.ndim) if array.size and array.shape[axis] > 1]
    return sorted(long_axes, key=lambda axis: -abs(array.strides[axis]))


@every_call
def test_eager_results_layouts_and_aliasing(call, sample):
    for part in call.parts():
        theirs, ours = part.reference(), part.direct()
        for dtype, layout in [(call.rows.dtypes[0], "fortran"), *sample(variants(call), 4)]:
            args = part.arguments(dtype, layout)
            actual = assert_agrees(theirs, *args, compiled=ours, **part.tolerance(dtype))
            if not isinstance(actual, Exception) and part.is_numpy:
                expected = theirs(*clone(args))
                for got, wanted in zip(arrays_in(actual), arrays_in(expected), strict=True):
                    assert memory_order(got) == memory_order(wanted), (part.source, dtype, layout)
                    assert got.flags.writeable == wanted.flags.writeable, part.source


@every_call
def test_traced(call, sample):
    for part, (dtype, layout) in itertools.product(call.parts(), sample(variants(call), 2)):
        both = part.reference(), part.direct()
        assert_traces(
            lambda *args, both=both: both[active_trace() is not None](*args),
            *part.arguments(dtype, layout),
            **part.tolerance(dtype),
        )


def assert_compiles(call, dtype, layout, device=None):
    compiled = tenfold.compile(call.program(), device=device)
    assert_agrees(
        call.reference(), *call.arguments(dtype, layout), compiled=compiled, **call.tolerance(dtype)
    )


@every_call
def test_compiled(call):
    assert_compiles(call, "float32" if "float32" in call.rows.dtypes else call.rows.dtypes[0], "c")


def test_compiled_in_other_dtypes_and_layouts(sample):
    # Each call meets each dtype, and the layouts take turns.
    cases = zip(((part, dtype) for part in PARTS for dtype in part.rows.dtypes), itertools.cycle(LAYOUTS))
    for (part, dtype), layout in sample(cases, 100):
        assert_compiles(part, dtype, layout)


def functions(module):
    """The public names, without the ufuncs, which have tests of their own, and the types and constants."""
    kinds = (FunctionType, type(tnp.mgrid), type(tnp.r_))
    names = [name for name in module.__all__ if not isinstance(vars(np).get(name), np.ufunc)]
    return [name for name in names if isinstance(getattr(module, name), kinds)]


@pytest.mark.parametrize(("module", "prefix"), [(tnp, "np"), (tnp.linalg, "np.linalg"), (special, "special")])
def test_every_function_is_in_the_table(module, prefix):
    table = "\n".join(call.source for call in CALLS)
    assert [name for name in functions(module) if not re.search(rf"\b{prefix}\.{name}[(\[]", table)] == []


def test_every_ufunc_is_exported_and_traced():
    for name, ufunc in vars(np).items():
        if isinstance(ufunc, np.ufunc) and ufunc is not np.isnat:
            assert name in tnp.__all__
            assert lookup(ufunc) is not None, name
