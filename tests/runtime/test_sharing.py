"""BLAS's threads and Tenfold's take turns."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import tenfold
from tenfold.dialects.ten.routines.routine import MatrixRoutine
from tenfold.runtime import library, sharing


def blas_threads():
    return {each.get_num_threads() for each in sharing._libraries("numpy.linalg")}


@pytest.fixture
def calls(monkeypatch):
    """BLAS is given two threads. Lists how many it has at each call of a routine, and the batch's size."""
    seen, run = [], MatrixRoutine.run

    def watched(routine, a, *others):
        seen.append((blas_threads(), a.shape[:-2]))
        return run(routine, a, *others)

    if not sharing._libraries("numpy.linalg"):
        pytest.skip("threadpoolctl cannot control this BLAS")
    monkeypatch.setattr(MatrixRoutine, "run", watched)
    monkeypatch.setattr(library, "thread_count", lambda: 2)
    with threadpool_limits(2, "blas"):
        yield seen
        assert blas_threads() == {2}


def factorise(shape, sign=1):
    a = sign * np.broadcast_to(4 * np.eye(shape[-1]), shape).copy()
    np.testing.assert_array_equal(tenfold.compile(lambda a: np.linalg.cholesky(a))(a), a / 2)


def test_blas_starts_no_threads_for_a_matrix_of_middling_size(calls):
    factorise((100, 100))
    assert calls == [({1}, ())]


def test_blas_keeps_its_threads_for_one_large_matrix(calls):
    factorise((700, 700))
    assert calls == [({2}, ())]


def test_a_batch_is_cut_into_parts_for_a_serial_blas(calls):
    factorise((64, 100, 100))
    assert len(calls) > 1 and sum(batch for _, (batch,) in calls) == 64
    assert all(threads == {1} for threads, _ in calls)


def test_blas_gets_its_threads_back_after_an_error(calls):
    with pytest.raises(np.linalg.LinAlgError):
        factorise((64, 100, 100), -1)
    assert blas_threads() == {2}


def test_blas_stays_serial_until_the_last_of_overlapping_calls_ends(calls):
    has_entered, may_leave = threading.Event(), threading.Event()

    @sharing.SerialBlas("numpy.linalg")
    def linger():
        has_entered.set()
        may_leave.wait(60)

    with sharing.SerialBlas("numpy.linalg"):
        (other := threading.Thread(target=linger)).start()
        has_entered.wait(60)
    meanwhile = blas_threads()
    may_leave.set()
    other.join()
    assert (meanwhile, blas_threads()) == ({1}, {2})


def test_a_call_leaves_other_threads_free_to_limit_blas():
    def limit():
        with threadpool_limits(3, "blas"):
            return blas_threads()

    factorise((100, 100))
    with ThreadPoolExecutor(1) as other:
        assert other.submit(limit).result() <= {3}
