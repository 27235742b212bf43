"""`COO` and `Ragged` as arguments, results and carries. The library's table has their functions."""

import dataclasses

import numpy as np
import pytest
import scipy.sparse

import tenfold
from tenfold import ragged, sparse
from tenfold.ragged import Ragged
from tenfold.sparse import COO

DENSE = np.array([[0, 2.0, 0], [1, 0, -3]])
X = np.arange(6.0).reshape(3, 2)


@pytest.fixture
def matrix():
    return sparse.from_scipy(scipy.sparse.csr_array(DENSE))


@pytest.mark.parametrize("form", ["coo", "csr", "csc", "dok", "lil", "dia", "bsr"])
def test_from_scipy_copies_any_format(form):
    theirs = scipy.sparse.coo_matrix(DENSE).asformat(form)
    ours = sparse.from_scipy(theirs)
    np.testing.assert_array_equal(sparse.to_dense(ours), DENSE)
    ours.values[:] = 0
    np.testing.assert_array_equal(theirs.toarray(), DENSE)


def test_arguments_and_results(matrix, device):
    @tenfold.compile(device=device)
    def double(a):
        return dataclasses.replace(a, values=2 * a.values).T, a @ X, X @ a

    for scale in (1, 5):
        twice, right, left = double(COO(matrix.indices, scale * matrix.values, (2, 3)))
        assert type(twice) is COO and twice.shape == (3, 2)
        np.testing.assert_array_equal(sparse.to_dense(twice), 2 * scale * DENSE.T)
        np.testing.assert_array_equal(right, scale * DENSE @ X)
        np.testing.assert_array_equal(left, scale * X @ DENSE)
    assert double.cache_info().misses == 1


def test_another_shape_is_another_program(matrix):
    to_dense = tenfold.compile(sparse.to_dense)
    assert [to_dense(COO(matrix.indices, matrix.values, (n, 3))).shape for n in (2, 4)] == [(2, 3), (4, 3)]


def test_a_derivative_has_the_pattern_of_its_matrix(matrix):
    def loss(a):
        return (a @ X).sum()

    expected = np.where(DENSE != 0, X.sum(1), 0)
    np.testing.assert_array_equal(sparse.to_dense(tenfold.grad(loss)(matrix)), expected)
    np.testing.assert_array_equal(sparse.to_dense(*tenfold.vjp(loss, matrix)[1](1.0)), expected)
    _, tangent = tenfold.jvp(lambda a: a.T, (matrix,), (matrix,))
    np.testing.assert_array_equal(sparse.to_dense(tangent), DENSE.T)
    with pytest.raises(TypeError, match="sparse or ragged"):
        tenfold.jacrev(loss)(matrix)


def test_a_custom_rule_gets_a_tangent_with_the_pattern(matrix):
    dense = tenfold.custom_jvp(lambda a: sparse.to_dense(a))
    dense.defjvp(lambda primals, tangents: (dense(*primals), 2 * sparse.to_dense(*tangents)))
    np.testing.assert_array_equal(tenfold.jvp(dense, (matrix,), (matrix,))[1], 2 * DENSE)


def test_vmap_over_values_and_patterns(matrix):
    values = np.stack([matrix.values, -matrix.values])
    shared = tenfold.vmap(lambda a: a @ X, (COO(None, 0, (2, 3)),))(COO(matrix.indices, values, (2, 3)))
    np.testing.assert_array_equal(shared, [DENSE @ X, -DENSE @ X])
    batch = tenfold.vmap(lambda v: COO(matrix.indices, v, (2, 3)))(values)
    assert batch.shape == (2, 3) and batch.indices.shape == (2, 3, 2)
    np.testing.assert_array_equal(tenfold.vmap(sparse.to_dense)(batch), [DENSE, -DENSE])


def test_carried_through_loops(matrix):
    def halved(a):
        return COO(a.indices, a.values / 2, a.shape)

    @tenfold.compile
    def shrink(a):
        while abs(a.values).max() > 1:
            a = halved(a)
        return sparse.to_dense(tenfold.fori_loop(0, 2, lambda _, a: halved(a), a))

    np.testing.assert_array_equal(shrink(matrix), DENSE / 16)


def test_ragged_through_transforms():
    x = Ragged(3, np.log([1.0, 5, 3]), np.array([2, 0, 2]))
    result = tenfold.compile(ragged.softmax)(x)
    assert type(result) is Ragged and result.rows == 3
    np.testing.assert_allclose(result.values, [0.25, 1, 0.75])
    slopes = tenfold.grad(lambda x: ragged.max(x)[::2].sum())(x)
    assert (slopes.rows, slopes.values.tolist(), slopes.row_ids.tolist()) == (3, [0, 1, 1], [2, 0, 2])
    batch = Ragged(2, np.ones((2, 3)), np.array([[0, 0, 1], [1, 1, 1]]))
    assert tenfold.vmap(ragged.sum)(batch).tolist() == [[2, 1], [0, 3]]


def test_a_long_row_keeps_its_digits():
    x = Ragged(1, np.full(100_000, 0.1, np.float32), np.zeros(100_000, np.int8))
    np.testing.assert_allclose(tenfold.compile(ragged.sum)(x), [10_000], rtol=1e-7)


def test_a_static_field_is_no_leaf(matrix):
    leaves, structure = tenfold.tree.flatten(matrix)
    assert len(leaves) == 2 and repr(structure) == "COO(indices=*, values=*, shape=(2, 3))"
    assert structure != tenfold.tree.flatten(COO(*leaves, (3, 3)))[1]


@pytest.mark.parametrize(
    ("error", "call"),
    [
        (TypeError, lambda a: sparse.from_scipy(DENSE)),
        (TypeError, lambda a: sparse.to_dense(DENSE)),
        (TypeError, lambda a: a @ a),
        (TypeError, lambda a: sparse.to_dense(COO(a.indices * 1.0, a.values, a.shape))),
        (ValueError, lambda a: sparse.to_dense(COO(a.indices.T, a.values, a.shape))),
        (ValueError, lambda a: sparse.to_dense(COO(a.indices, a.values, (2, 3, 1)))),
        (TypeError, lambda a: ragged.sum(DENSE)),
        (TypeError, lambda a: ragged.sum(Ragged(2, a.values, a.values))),
        (ValueError, lambda a: ragged.sum(Ragged(2, a.values, -a.indices[:, 0]))),
    ],
)
def test_bad_input(matrix, error, call):
    with pytest.raises(error):
        call(matrix)


def test_tensors_inside(matrix):
    values = tenfold.Tensor(matrix.values)
    (COO(matrix.indices, values, (2, 3)) @ X).sum().backward()
    assert values.grad.value.tolist() == [5, 1, 9]
    values.zero_grad()
    ragged.max(ragged.softmax(Ragged(2, values, np.array([0, 1, 1]))))[1].backward()
    np.testing.assert_allclose(values.grad.value, np.array([0, 1, -1]) / (2 * np.cosh(2)) ** 2, atol=1e-15)
