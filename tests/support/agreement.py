"""The contract as an assertion: a compiled function does what the undecorated one does."""

import copy
import dataclasses
import itertools
import warnings

import numpy as np
from numpy.lib.array_utils import byte_bounds

import tenfold
from tenfold.dialects.dtypes import BFLOAT16, kind, real_dtype


def assert_agrees(function, *args, ulps=0, rtol=0.0, atol=0.0, compiled=None, device=None, **kwargs):
    """Run `function` plainly and compiled, each on its own copy of the arguments, and compare.

    Compared: the exception's type or the results, and the arguments afterwards (structure, Python
    types, dtypes, shapes, values with NaN and the sign of zero), and which of them are one object or share
    memory. Values must be identical unless `ulps`, `rtol` or `atol` allows more. Pass `compiled` to reuse a
    compiled function and its cache. `device` defaults to pytest's `--device`. Gives the compiled result, or
    the exception.
    """
    compiled = compiled or tenfold.compile(function, device=device)
    tolerance = {"ulps": ulps, "rtol": rtol, "atol": atol}
    expected_inputs, actual_inputs = clone((args, kwargs)), clone((args, kwargs))
    expected_before, actual_before = arrays_in(expected_inputs), arrays_in(actual_inputs)
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            expected = function(*expected_inputs[0], **expected_inputs[1])
    except Exception as error:
        raised = _assert_raises_like(error, compiled, *actual_inputs)
        assert_same(actual_inputs, expected_inputs, "arguments after the error", **tolerance)
        return raised
    actual = compiled(*actual_inputs[0], **actual_inputs[1])

    assert_same(actual, expected, "result", **tolerance)
    assert_same(actual_inputs, expected_inputs, "arguments", **tolerance)
    _assert_same_aliasing(
        [*actual_before, *arrays_in((actual_inputs, actual))],
        [*expected_before, *arrays_in((expected_inputs, expected))],
    )
    return actual


def assert_same(actual, expected, where="value", *, ulps=0, rtol=0.0, atol=0.0):
    """Compare two trees strictly."""
    assert type(actual) is type(expected) or _same_scalar_dtype(actual, expected), (
        f"{where} is a {type(actual).__name__}, not a {type(expected).__name__}"
    )
    if isinstance(expected, np.ndarray | np.generic | float | complex):
        _assert_same_values(np.asarray(actual), np.asarray(expected), where, ulps, rtol, atol)
    elif (entries := _entries(expected)) is not None:
        found = _entries(actual)
        assert list(found) == list(entries), f"{where} has the entries {list(found)}, not {list(entries)}"
        for key, entry in entries.items():
            assert_same(found[key], entry, f"{where}[{key!r}]", ulps=ulps, rtol=rtol, atol=atol)
    else:
        assert actual == expected, f"{where} is {actual!r}, not {expected!r}"


def clone(tree):
    """A deep copy whose arrays keep their strides, alignment, writability and overlaps."""
    copies = {}
    arrays = sorted({id(a): a for a in arrays_in(tree)}.values(), key=byte_bounds)
    while arrays:
        low, high = byte_bounds(arrays[0])
        cluster = [arrays.pop(0)]
        while arrays and byte_bounds(arrays[0])[0] < high:
            high = max(high, byte_bounds(arrays[0])[1])
            cluster.append(arrays.pop(0))
        memory = np.zeros(high - low + 128, np.uint8)
        shift = (low - memory.ctypes.data) % 64 - low
        for array in cluster:
            twin = np.ndarray(array.shape, array.dtype, memory, array.ctypes.data + shift, array.strides)
            twin[...] = array
            twin.flags.writeable = array.flags.writeable
            copies[id(array)] = twin
    return copy.deepcopy(tree, copies)


def arrays_in(tree):
    if isinstance(tree, np.ndarray):
        return [tree]
    return [array for entry in (_entries(tree) or {}).values() for array in arrays_in(entry)]


def _entries(node):
    if isinstance(node, dict):
        return node
    if isinstance(node, tuple | list):
        return dict(enumerate(node))
    if isinstance(node, type):
        return None
    if dataclasses.is_dataclass(node):
        return {field.name: getattr(node, field.name) for field in dataclasses.fields(node)}
    is_plain_object = type(node).__module__ != "builtins" and type(node).__eq__ is object.__eq__
    return vars(node) if is_plain_object and hasattr(node, "__dict__") else None


def _same_scalar_dtype(actual, expected):
    """`np.longlong` and `np.int64` are two classes for one dtype."""
    return all(isinstance(x, np.generic) for x in (actual, expected)) and actual.dtype == expected.dtype


def _assert_raises_like(expected, compiled, args, kwargs):
    # NumPy raises private subclasses, such as _UFuncNoLoopError, of the types that it documents.
    public = next(cls for cls in type(expected).__mro__ if not cls.__module__.startswith("numpy._"))
    try:
        result = compiled(*args, **kwargs)
    except public as error:
        return error
    raise AssertionError(f"NumPy raises {expected!r}, but the compiled function gave {result!r}")


def _assert_same_values(actual, expected, where, ulps, rtol, atol):
    assert actual.dtype == expected.dtype, f"{where} has dtype {actual.dtype}, not {expected.dtype}"
    assert actual.shape == expected.shape, f"{where} has shape {actual.shape}, not {expected.shape}"
    if kind(expected.dtype) not in "fc":
        np.testing.assert_array_equal(actual, expected, err_msg=where)
        return
    with np.errstate(all="ignore"):
        size = np.abs(expected.astype(np.complex128))
        step = np.spacing(size.astype(real_dtype(expected.dtype))).astype(np.float64)
        if expected.dtype == BFLOAT16:
            step = np.spacing(size.astype(np.float32)).astype(np.float64) * 2**16
        allowed = np.nan_to_num(ulps * step + rtol * size, posinf=0.0) + atol
        for part in (np.real, np.imag):
            got, wanted = (part(x.astype(np.complex128)) for x in (actual, expected))
            right = (got == wanted) | (np.abs(got - wanted) <= allowed) | (np.isnan(got) & np.isnan(wanted))
            if not (rtol or atol):
                right &= (got != 0) | (wanted != 0) | (np.signbit(got) == np.signbit(wanted))
            if not right.all():
                index = tuple(map(int, np.argwhere(~right)[0]))
                raise AssertionError(
                    f"{where} differs in {np.count_nonzero(~right)} of {right.size} places; "
                    f"at {index} it is {actual[index]!r}, not {expected[index]!r}"
                )


def _assert_same_aliasing(actual, expected):
    for i, j in itertools.combinations(range(len(expected)), 2):
        pair = f"arrays {i} and {j} (counting arguments before, arguments after, then results)"
        same, shared = expected[i] is expected[j], np.shares_memory(expected[i], expected[j])
        assert not same or actual[i] is actual[j], f"{pair} should be one object"
        assert np.shares_memory(actual[i], actual[j]) == shared, (
            f"{pair} should {'' if shared else 'not '}share memory"
        )
