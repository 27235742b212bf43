"""Host calls: their effects happen once and in order, their types are learnt, and they are reported."""

import io
import sys
import threading

import numpy as np
import pytest
import scipy.optimize
import scipy.stats
from tqdm import tqdm

import tenfold
from support.observing import assert_same_program
from tenfold import Spec

X = np.linspace(1, 2, 6)


def test_learning_a_result_repeats_no_effect():
    seen = []

    def note(v):
        seen.append(float(v))
        return v if len(seen) < 3 else None if len(seen) < 5 else np.ones(2)

    @tenfold.compile
    def f(x):
        for i in range(len(x)):
            x[i] += np.random.random()
            print(i)
            if (found := tenfold.host_call(note, x[i])) is not None:
                x[0] += np.sum(found)

    x, expected = X.copy(), X.copy()
    np.random.seed(0)
    f(x)
    once, seen[:] = list(seen), []
    np.random.seed(0)
    f.__wrapped__(expected)
    assert once == seen and x.tolist() == expected.tolist() and f.cache_info().misses == 1


def test_a_promised_result_is_checked():
    def f(x, dtype):
        result = {"large": Spec("n", np.float64), "count": Spec((), np.int64)}
        return tenfold.host_call(
            lambda v: {"large": v[v > 1.5].astype(dtype), "count": np.int64(2)}, x, result=result
        )

    assert_same_program(f, (X, "f8"), (X + 1, "f8"))
    with pytest.raises(TypeError, match="`result` does not allow"):
        tenfold.compile(f)(X, "f4")


def test_what_it_writes_is_copied_back():
    def f(x):
        y = x * 2
        tenfold.host_call(np.ndarray.sort, y[::-1])
        return y

    assert_same_program(f, (X,), (X,))


def test_its_exception_is_the_calls_own():
    def f(x):
        x[0] = 5
        return scipy.optimize.brentq(lambda t: t - x.sum(), 0, 1)

    assert_same_program(f, (X,))


def test_a_library_is_never_given_the_users_plain_function():
    def residual(t):
        return np.cos(t) - t

    def watch(frame, event, _):
        if event == "call" and frame.f_code.co_name == "residual" and type(frame.f_locals["t"]) is float:
            frames.append(frame)

    frames = []
    compiled = tenfold.compile(lambda x: scipy.optimize.brentq(residual, 0, x[0]))
    assert compiled(X) == pytest.approx(0.739085133)
    sys.setprofile(watch)
    try:
        compiled(X)
        assert not frames
        compiled.__wrapped__(X)
    finally:
        sys.setprofile(None)
    assert frames


def test_prints_appear_while_the_loop_runs(monkeypatch):
    class Watcher(io.StringIO):
        def write(self, text):
            stop[0] = 1
            return super().write(text)

    def f(x):
        print("started")
        while not tenfold.host_call(lambda: bool(stop[0]), result=Spec((), bool)):
            x = x + 1
        return x

    stop = [0]
    monkeypatch.setattr(sys, "stdout", Watcher())
    assert tenfold.compile(f)(X).tolist() == X.tolist()


def test_a_progress_bar_moves():
    screen = io.StringIO()

    def f(x, n):
        for _ in tqdm(range(n), file=screen, mininterval=0, desc="mixing"):
            x = np.cos(x)
        return x

    compiled = tenfold.compile(f)
    compiled(X, 5000)
    assert (
        "mixing" in screen.getvalue()
        and "2500/5000" in screen.getvalue()
        and "5000/5000" in screen.getvalue()
    )
    assert "ten.while" in compiled.lower(X, 7).ir("traced")


def test_threads_share_a_generator():
    rng, found = np.random.default_rng(0), []
    f = tenfold.compile(lambda: sum(rng.random() for _ in range(20_000)))
    threads = [threading.Thread(target=lambda: found.append(f())) for _ in range(4)]
    for action in threading.Thread.start, threading.Thread.join:
        list(map(action, threads))
    assert sum(found) == pytest.approx(np.random.default_rng(0).random(80_000).sum(), rel=1e-12)


def test_they_are_listed_with_their_time(monkeypatch, capsys):
    monkeypatch.setenv("TENFOLD_DEBUG", "1")
    f = tenfold.compile(lambda x: scipy.stats.skew(x * 2) + 1)
    f(X)
    report = capsys.readouterr().err
    assert "host call scipy.stats.skew" in report and "1 call" in report
    lowered = f.lower(X)
    assert [call.name for call in lowered.host_calls] == ["scipy.stats.skew"]
    assert "scipy.stats.skew" in lowered.explain().html


def test_explaining_has_no_effects(capsys):
    def f(x):
        print(x.sum())
        return x + np.random.normal(size=6)

    before = np.random.get_state()[1:3]
    assert "print" in tenfold.compile(f).lower(X).explain().html
    assert (
        capsys.readouterr().out == ""
        and np.array_equal(before[0], np.random.get_state()[1])
        and before[1] == np.random.get_state()[2]
    )


def test_a_program_with_host_calls_is_kept_on_disk(disk_cache, capsys):
    def shifted(offset):
        def f(x):
            print(offset, np.exp(x).sum() > 0)
            return x + np.random.random()

        return tenfold.compile(f)

    shifted("a")(X)
    files = sorted(disk_cache.rglob("*"))
    shifted("b")(X)
    assert files and sorted(disk_cache.rglob("*")) == files and capsys.readouterr().out == "a True\nb True\n"
