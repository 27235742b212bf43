"""Every line of the table against NumPy: eagerly, through the IR and its interpreter, and compiled."""

import itertools
import re
from types import FunctionType

import numpy as np
import pytest
import scipy.special

import tenfold.numpy as tnp
from support.agreement import arrays_in, assert_agrees, clone
from support.library_calls import CALLS, DTYPES, LAYOUTS
from support.tracing import assert_traces
from tenfold import special
from tenfold.frontend.registry import lookup
from tenfold.frontend.trace import active_trace

# The table divides by zero on purpose, and NumPy warns of empty slices and of deprecations.
pytestmark = pytest.mark.filterwarnings("ignore")

VARIANTS = list(itertools.product(DTYPES, LAYOUTS))
every_call = pytest.mark.parametrize("call", CALLS, ids=lambda call: call.source[:60])


def versions(call):
    return call.function(np, scipy.special), call.function(tnp, special)


def memory_order(array):
    long_axes = [axis for axis in range(array.ndim) if array.size and array.shape[axis] > 1]
    return sorted(long_axes, key=lambda axis: -abs(array.strides[axis]))


@every_call
def test_eager_results_layouts_and_aliasing(call, sample):
    for part in call.parts():
        theirs, ours = versions(part)
        for dtype, layout in [("float64", "fortran"), *sample(VARIANTS, 4)]:
            args = part.arguments(dtype, layout)
            actual = assert_agrees(theirs, *args, compiled=ours, **part.tolerance(dtype))
            if not isinstance(actual, Exception):
                expected = theirs(*clone(args))
                for got, wanted in zip(arrays_in(actual), arrays_in(expected), strict=True):
                    assert memory_order(got) == memory_order(wanted), (part.source, dtype, layout)
                    assert got.flags.writeable == wanted.flags.writeable, part.source


@every_call
def test_traced(call, sample):
    for part, (dtype, layout) in itertools.product(call.parts(), sample(VARIANTS, 2)):
        both = versions(part)
        assert_traces(
            lambda *args, both=both: both[active_trace() is not None](*args),
            *part.arguments(dtype, layout),
            **part.tolerance(dtype),
        )


@every_call
def test_compiled(call):
    assert_agrees(versions(call)[0], *call.arguments("float32", "c"), **call.tolerance("float32"))


def test_compiled_in_other_dtypes_and_layouts(sample):
    parts = [part for call in CALLS for part in call.parts()]
    # Each call meets each dtype, and the layouts take turns.
    cases = zip(itertools.product(parts, DTYPES), itertools.cycle(LAYOUTS))
    for (part, dtype), layout in sample(cases, 100):
        assert_agrees(versions(part)[0], *part.arguments(dtype, layout), **part.tolerance(dtype))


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
