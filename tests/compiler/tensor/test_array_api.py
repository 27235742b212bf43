"""`tenfold.numpy` as a namespace of the Array API, and the libraries that use it."""

import os
import subprocess
import sys

import numpy as np
import pytest
import scipy.special
import scipy.stats

import tenfold
import tenfold.numpy as tnp
from support.agreement import assert_agrees, assert_same

X = np.random.default_rng(0).normal(size=(5, 4))


def portable(x):
    xp = x.__array_namespace__()
    ones = xp.ones(x.shape[1], dtype=x.dtype, device=x.device)
    scaled = xp.astype(x > 0, xp.float64) * xp.finfo(x.dtype).eps + xp.concat([x[1:], x[:1]]) @ ones[:, None]
    return xp.sum(xp.linalg.vector_norm(xp.permute_dims(scaled, (1, 0)).mT.to_device(x.device), axis=1))


def test_code_for_any_namespace_runs_eagerly_and_compiled():
    assert_agrees(portable, X, rtol=1e-14)
    x = tenfold.Tensor(X)
    portable(x).backward()
    np.testing.assert_allclose(x.grad.value, tenfold.grad(portable)(X), rtol=1e-13)


def test_the_namespace_describes_itself():
    x, info = tnp.ones(2, dtype=tnp.float32), tnp.__array_namespace_info__()
    assert x.__array_namespace__(api_version=tnp.__array_api_version__) is tnp
    with pytest.raises(ValueError, match="version"):
        x.__array_namespace__(api_version="1999.12")
    assert info.default_device() == x.device == info.devices()[0]
    assert set(info.dtypes(kind="real floating")) == {"float32", "float64"}
    assert info.default_dtypes()["real floating"] == tnp.asarray(1.0).dtype
    assert info.capabilities()["boolean indexing"] and tnp.finfo(x).bits == 32


def test_the_standards_forms_leave_numpys_own_functions_as_they_are():
    x = tnp.asarray(X, dtype=tnp.float32)
    for clipped in (tnp.clip(x, 0), tnp.clip(x, min=0), tnp.clip(x, a_min=0, a_max=None)):
        assert_same(clipped.value, x.value.clip(0))
    assert isinstance(assert_agrees(lambda x: np.clip(x, 0), X), TypeError)
    assert_same((tnp.finfo(tnp.complex64).eps, tnp.finfo(x).bits), (2.0**-23, 32))
    assert_same(
        tenfold.compile(lambda x: (np.finfo(x.dtype).eps, tnp.finfo(x).eps))(x.value),
        (np.float32(2**-23), 2.0**-23),
    )
    assert tnp.linalg.eigvals(x.T @ x).dtype == tnp.linalg.eig(x.T @ x).eigenvectors.dtype == np.complex64
    assert_same(tnp.fft.rfftfreq(4, dtype=tnp.float32).value, np.float32([0, 0.25, 0.5]))


@pytest.mark.parametrize("dtype", [float, np.int8, np.uint8, bool])
def test_descending_sorts_are_stable(dtype):
    def both(x):
        return tnp.sort(x, descending=True), tnp.argsort(x, descending=True)

    x = np.array([1, 0, 1, 127, 0, -128] * 9).astype(dtype)
    order = np.array(sorted(range(len(x)), key=lambda n: -float(x[n])))
    assert_same(tenfold.compile(both)(x), (x[order], order))
    assert_same(tenfold.to_device(both(tnp.asarray(x)), "cpu"), (x[order], order))


def test_sets_of_array_data_compile_and_differentiate():
    x = np.array([3.0, np.nan, 1, 3, np.nan])
    assert_agrees(lambda x: (np.unique_all(x), np.unique_inverse(x[x > 0])), x)
    leaf = tenfold.Tensor([3.0, 1, 2])
    (tnp.unique_values(leaf) * [10, 20, 30]).sum().backward()
    assert leaf.grad.tolist() == [30, 10, 20]


def test_an_array_of_counts_repeats_eagerly_and_compiled():
    x, counts = tenfold.Tensor([1.0, 2, 3]), tnp.asarray([2, 0, 1])
    (repeated := tnp.repeat(x, counts)).sum().backward()
    assert (repeated.tolist(), x.grad.tolist()) == ([1, 1, 3], [2, 0, 1])
    assert tenfold.compile(tnp.repeat)(x, counts.tolist()).tolist() == [1, 1, 3]
    assert tenfold.compile(tnp.repeat)(x, counts).tolist() == [1, 1, 3]


@pytest.mark.parametrize("function", [scipy.special.softmax, scipy.stats.zscore])
def test_scipy_functions_compile_and_differentiate(function):
    assert_agrees(lambda x: function(x, axis=1), X, rtol=1e-13)
    tenfold.debug.check_grads(tenfold.compile(lambda x: function(x, axis=1)), (X,))


def fit_with_other_libraries():
    import sklearn
    from sklearn.decomposition import PCA
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
    from sklearn.linear_model import Ridge
    from sklearn.preprocessing import StandardScaler

    sklearn.set_config(array_api_dispatch=True)
    rng = np.random.default_rng(0)
    data, labels = rng.normal(size=(60, 5)), np.arange(60) % 3
    for model, method, target in [
        (StandardScaler(), "transform", labels),
        (PCA(2), "transform", labels),
        (PCA(2, svd_solver="full"), "transform", labels),
        (Ridge(solver="svd"), "predict", data[:, 0] + labels),
        (Ridge(), "predict", data[:, 0] + labels),
        (LinearDiscriminantAnalysis(), "predict_proba", labels),
        (LinearDiscriminantAnalysis(), "predict", labels),
    ]:
        expected = getattr(sklearn.clone(model).fit(data, target), method)(data)
        for make in (tnp.asarray, tenfold.Tensor):
            found = getattr(model.fit(make(data), make(target)), method)(make(data))
            assert type(found) is tenfold.Tensor, model
            np.testing.assert_allclose(found.value, expected, atol=1e-10)

    for function in (scipy.special.softmax, scipy.stats.zscore):
        x = tenfold.Tensor(X)
        (function(x, axis=1) * X).sum().backward()
        expected = tenfold.grad(lambda x, function=function: (function(x, axis=1) * X).sum())(X)
        np.testing.assert_allclose(x.grad.value, expected, atol=1e-12)


def test_scikit_learn_and_scipy_compute_on_tensors():
    """In a process of its own, since SciPy reads its setting when it is imported."""
    pytest.importorskip("sklearn")
    environment = os.environ | {"SCIPY_ARRAY_API": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, __file__], env=environment, check=True)


if __name__ == "__main__":
    fit_with_other_libraries()
