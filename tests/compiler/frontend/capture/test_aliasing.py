"""Layouts of inputs, overlaps among them, and the identity and memory of results."""

import pickle
from collections import OrderedDict, namedtuple
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import tenfold
from support.agreement import assert_agrees, assert_same
from support.observing import assert_same_program

Pair = namedtuple("Pair", "first second")


def add_into(a, b):
    a += 10
    a *= b
    return b * 1, a[1:], b[::-1]


def test_one_compiled_function_follows_every_kind_of_overlap():
    compiled, store = tenfold.compile(add_into), np.arange(24.0)
    a = store[4:10]
    others = [np.ones(6), a, store[4:10], store[7:13], store[2:8], store[9:3:-1], store[10:16], store[:12:2]]
    for b in others * 2:
        assert_agrees(add_into, a, b, compiled=compiled)


def test_a_signature_holds_no_address():
    compiled, data = tenfold.compile(add_into), np.arange(64.0)
    for i in range(0, 24, 3):
        assert_agrees(add_into, data[i : i + 8], data[i + 2 : i + 10], compiled=compiled)
        assert_agrees(add_into, data[i : i + 8], data[40:48], compiled=compiled)
    assert compiled.cache_info().misses == 2


def test_overlaps_among_arrays_that_are_only_read_do_not_matter():
    compiled, data = tenfold.compile(np.add), np.arange(9.0)
    for b in (np.ones(4), data[:4], data[2:6]):
        assert_same(compiled(data[:4], b), data[:4] + b)
    assert compiled.cache_info().misses == 1


def test_blocks_and_columns_of_one_matrix():
    m = np.arange(36.0).reshape(6, 6)
    for a, b in [(m[:, 0], m[:, 1]), (m[:, 0], m[2]), (m[:4, :4], m[1:5, 2:]), (m, m.T)]:
        assert_agrees(add_into, a, b)


def test_a_read_only_view_sees_writes_to_its_memory():
    a = np.arange(5.0)
    for b in (np.broadcast_to(a, 5), np.broadcast_to(a[2], 5), np.broadcast_to(a[2:3], 5)):
        assert_agrees(add_into, a, b)
        assert_agrees(add_into, b, a)


def test_an_array_that_overlaps_itself():
    def f(a):
        a[0, 1] = -1.0
        return a * 1

    assert_agrees(f, as_strided(np.arange(5.0), (3, 3), (8, 8)))


def test_overlapping_dtypes_are_refused_before_any_write():
    a = np.zeros(4)
    with pytest.raises(tenfold.CompileError, match="`a` and `b`"):
        tenfold.compile(add_into)(a, a.view(np.int64))
    assert not a.any()


def awkward_arrays():
    unaligned = np.zeros(49, np.uint8)[1:].view(np.float64)
    packed = np.zeros(6, [("tag", "i1"), ("value", "f8")])["value"]
    unaligned[:] = packed[:] = np.arange(6)
    return [unaligned, packed, np.arange(6, dtype=">f8"), np.arange(12, dtype=">i4").reshape(2, 6).T[::-1]]


@pytest.mark.parametrize("array", awkward_arrays(), ids=["unaligned", "packed", "swapped", "swapped view"])
def test_awkward_inputs_are_copied_and_copied_back(array):
    compiled = tenfold.compile(add_into)
    for a in (np.ones(array.shape), array, array):
        assert_agrees(add_into, a, np.full(array.shape, 2), compiled=compiled)


def test_layout_and_writability_are_in_the_signature():
    def f(a):
        a.reshape(-1)[1] = -1
        return a + 0

    compiled, c = tenfold.compile(f), np.arange(6.0).reshape(2, 3)
    for a in (c, np.asfortranarray(c), np.broadcast_to(c, c.shape), c.astype(np.int64), c[:, ::-1], c):
        assert_agrees(f, a, compiled=compiled)


def test_an_unpickled_array_has_the_same_signature():
    compiled, x = tenfold.compile(np.negative), np.arange(3.0)
    for a in (x, pickle.loads(pickle.dumps(x))):
        assert_same(compiled(a), -x)
    assert compiled.cache_info().misses == 1


def test_a_memory_map_is_written(tmp_path):
    mapped = np.memmap(tmp_path / "data", np.float32, "w+", shape=(5,))
    tenfold.compile(add_into)(mapped, 2 * np.ones(5, np.float32))
    assert mapped.tolist() == [20.0] * 5


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.ma.masked_array([1.0, 2.0], [True, False]), "MaskedArray"),
        (np.ones((2, 2)).view(np.matrix), "matrix"),
        (np.array(["a"]), "dtype <U1"),
        (np.array([None]), "dtype object"),
    ],
)
def test_unsupported_arrays_are_refused_by_name_if_used(array, message):
    for function in (lambda x: x * 2, lambda x: np.sum(x), lambda x: np.ones(2) + x):
        with pytest.raises(tenfold.CompileError, match=f"`x` .*{message}"):
            tenfold.compile(function)(array)
    assert tenfold.compile(lambda tree: tree["k"] + 1)({"unused": array, "k": 1}) == 2


@pytest.mark.parametrize("function", [lambda x: x * 2, lambda x: np.sum(x), lambda x: np.ones(2) + x])
@pytest.mark.parametrize("dtype", ["M8[s]", "m8[s]"])
def test_arrays_of_times_compute_and_fail_as_in_numpy(function, dtype):
    # A program whose host call has only ever raised is not kept.
    assert_same_program(function, (np.zeros(2, dtype),), (np.ones(2, dtype),), compilations=2)


def test_results_keep_their_identities_and_views():
    def f(a, tree, i):
        b = a * 2
        return (
            a,
            tree,
            tree["w"].T,
            b,
            b,
            b[1:],
            b.T[::2],
            a[i],
            b[i],
            (a + 1)[::2],
            a * 2,
            np.broadcast_to(b, (2, 3, 4)),
        )

    compiled, a, tree = tenfold.compile(f), np.arange(12.0).reshape(3, 4), {"w": np.ones((2, 3))}
    for i in (0, 2, -2):
        assert_agrees(f, a, tree, i, compiled=compiled)
    results = compiled(a, tree, 1)
    assert results[1] is tree
    assert results[2].base is tree["w"]
    assert not results[-1].flags.writeable
    assert compiled.cache_info().misses == 1


def test_results_have_numpys_strides():
    a = np.asfortranarray(np.ones((3, 4)))
    for f in (lambda a: a + 1, lambda a: (a + 1).T, lambda a: a.copy()):
        assert tenfold.compile(f)(a).strides == f(a).strides


def test_every_kind_of_result():
    def f(x, k):
        numbers = [
            k,
            k + 1,
            k * 0.5,
            k > 1,
            k * 1j,
            x.sum(),
            x[0] > 0,
            np.asarray(x[1]),
            x[:0] + 1,
            2.5,
            np.int8(3),
        ]
        others = None, "text", np.float32, x.dtype, x.shape, slice(1, 2), {1, 2}
        return numbers, others, Pair(x + 1, {"a": []}), OrderedDict(b=x * 2), SimpleNamespace(k=k + 1)

    for dtype in (np.float32, ml_dtypes.bfloat16, np.complex64):
        assert_agrees(f, np.arange(3).astype(dtype), 2)


def test_constant_results_are_new_on_each_call():
    compiled = tenfold.compile(lambda: (np.hanning(3), np.zeros(2), []))
    for result in compiled():
        result += [1] * max(len(result), 1)
    assert_same(compiled(), (np.hanning(3), np.zeros(2), []))


def test_a_closure_cannot_be_returned():
    with pytest.raises(tenfold.CompileError, match="function that it has made"):
        tenfold.compile(lambda x: lambda: x)(np.ones(2))
