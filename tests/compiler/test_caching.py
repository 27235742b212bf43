"""Programs that come back from the disk cache."""

import os
import pickle
import subprocess
import sys
from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest

import tenfold
from tenfold import pipeline
from tenfold.caching import Archive
from tenfold.runtime import cache
from tenfold.runtime.target import host

pytestmark = pytest.mark.usefixtures("disk_cache")

X = np.linspace(-2, 2, 12).reshape(3, 4)


@pytest.fixture
def compilations(monkeypatch):
    """Grows whenever the passes run."""
    runs, original = [], pipeline.Compilation.after_each_pass

    def counted(*args):
        runs.append(1)
        return original(*args)

    monkeypatch.setattr(pipeline.Compilation, "after_each_pass", counted)
    return runs


def everything(x, ids):
    y = np.sort(x * np.array([1.0, -2.0, 3.0, 4.0]))[ids]
    while y.sum() < 100:
        y = abs(y) * 2
    x[0] = 1
    return y @ x.T, x.astype(ml_dtypes.bfloat16) + np.arange(4).astype(ml_dtypes.bfloat16)


def test_a_stored_program_does_all_that_a_fresh_one_does(compilations, device):
    ids = np.array([2, 0])
    for _ in range(2):
        before, ours, theirs = len(compilations), X.copy(), X.copy()
        compiled = tenfold.compile(everything, device=device)
        for got, want in zip(compiled(ours, ids), everything(theirs, ids), strict=True):
            np.testing.assert_allclose(got.astype(float), want.astype(float), rtol=1e-12)
        np.testing.assert_array_equal(ours, theirs)
        with pytest.raises(IndexError, match="index 3 is out of bounds"):
            compiled(ours, ids + 1)
    assert len(compilations) == before > 0


def test_programs_that_differ_a_little_are_kept_apart(compilations):
    table = np.arange(12.0)
    cases = [
        *((lambda x: x - x[::-1], x) for x in (X, X.astype("f4"), X[:2], np.asfortranarray(X))),
        (lambda x: x[::-1] - x, X),
        (lambda x: x + x[::-1], X),
        (lambda x: x - x[:, ::-1], X),
        (lambda x: 1 / (x * 0.0), X),
        (lambda x: 1 / (x * -0.0), X),
        (lambda x: x[np.array([0, 2, 1])], table),
        (lambda x: x[np.array([2, 0, 1])], table),
    ]
    for function, x in cases * 2:
        with np.errstate(divide="ignore"):
            np.testing.assert_array_equal(tenfold.compile(function)(x), function(x), strict=True)
    assert len(compilations) == len(cases)


def test_options_and_the_cpu_are_in_the_key():
    function = tenfold.compile(np.exp).lower(X).function
    targets = [host(), replace(host(), features=host().features - {"fma"}, cpu="generic")]
    for is_stored in (False, True):
        for target in targets:
            for fastmath in (False, True):
                compilation = pipeline.compile_function(function, fastmath=fastmath, target=target)
                assert compilation.program.object_files and compilation.from_disk == is_stored


def test_the_thread_count_is_in_the_key(monkeypatch):
    square = tenfold.compile(lambda a: a @ a).lower(tenfold.Spec((256, 256), np.float32)).function
    code = {}
    for is_stored in (False, True):
        for threads in ("1", "16"):
            monkeypatch.setenv("TENFOLD_NUM_THREADS", threads)
            compilation = pipeline.compile_function(square)
            assert (
                code.setdefault(threads, compilation.program.object_files) == compilation.program.object_files
            )
            assert compilation.from_disk == is_stored
    assert code["1"] != code["16"]


def test_an_error_is_that_of_the_function_at_hand_and_not_of_its_stored_twin(compilations):
    def first(x, i):
        return x[i]

    def second(x, i):
        return x[i]

    second.__name__ = first.__name__
    for function in (first, second):
        with pytest.raises(IndexError) as caught:
            tenfold.compile(function)(X, np.array([7]))
        assert f"line {function.__code__.co_firstlineno + 1}\n" in caught.value.__notes__[0]
    assert len(compilations) == 1


def test_an_entry_holds_and_names_only_what_is_tenfolds_own(disk_cache):
    archive = Archive(tenfold.compile(np.exp).lower(X).function)
    before = set(disk_cache.glob("*/*"))
    for foreign in (os.getpid, everything, lambda: None, subprocess.CompletedProcess([], 0)):
        assert archive.remember("options", lambda x=foreign: x) is foreign
    assert set(disk_cache.glob("*/*")) == before
    archive.remember("options", lambda: 1)
    (entry,) = set(disk_cache.glob("*/*")) - before
    cache.write(entry.name, pickle.dumps(os.getpid))
    assert archive.remember("options", lambda: 2) == 2


@pytest.mark.parametrize(
    ("module", "name"),
    [
        ("tenfold.runtime.cache", "os.getpid"),
        ("tenfold.runtime.cache", "Path"),
        ("tenfold.runtime.cache", "capacity"),
        ("tenfold.runtime.program", "linecache.os.getpid"),
        ("tenfold.runtime.program", "Program.__subclasses__"),
        ("tenfold.runtime.program", "Program"),
        ("tenfold.nowhere", "anything"),
    ],
)
def test_an_entry_that_calls_anything_else_is_a_miss(disk_cache, module, name):
    archive = Archive(tenfold.compile(np.exp).lower(X).function)
    before = set(disk_cache.glob("*/*"))
    archive.remember("options", lambda: "first")
    (entry,) = set(disk_cache.glob("*/*")) - before
    # Protocol 4 follows the dots in a name. This pickle is `module.name()`.
    cache.write(entry.name, b"\x80\x04" + f"c{module}\n{name}\n)R.".encode())
    assert archive.remember("options", lambda: "second") == "second"


def test_every_kind_of_step_is_stored():
    def every_step(x, ids):
        return tenfold.cond(x[0, 0] > 0, np.sort, np.cumsum, everything(x, ids)[0].ravel())

    function = tenfold.compile(every_step).lower(X.copy(), np.array([1])).function
    for is_stored in (False, True):
        for stage in ("program", "launch_plan"):
            compilation = pipeline.compile_function(function)
            assert getattr(compilation, stage) and compilation.from_disk == is_stored


WARM_START = """
import sys
import llvmlite.binding, numpy as np, tenfold

if is_warm := sys.argv[1] == "warm":
    llvmlite.binding.parse_assembly = None

class Negative(Exception):
    pass

def loss(x):
    return np.tanh(np.sort(x) @ x.T).sum()

@tenfold.compile
def root(x):
    if x.min() < 0:
        raise Negative(f"{x.min()} is negative")
    return np.sqrt(x)

x = np.linspace(0, 1, 256 * 256).reshape(256, 256) / 100
print(tenfold.compile(tenfold.grad(loss))(x).sum(), root(x).sum())
try:
    root(x - 1)
except Negative as error:
    print(error)
assert "ml_dtypes" not in sys.modules
heavy = [name for name in sys.modules if name.startswith(("tenfold.codegen", "tenfold.passes."))]
assert not is_warm or not heavy, heavy
"""


def test_a_new_process_imports_no_pass_and_generates_no_code(tmp_path):
    (script := tmp_path / "script.py").write_text(WARM_START)
    cold, warm = (subprocess.check_output([sys.executable, script, x], text=True) for x in ("cold", "warm"))
    assert cold == warm and "-1.0 is negative" in warm


def test_cubins_are_stored(monkeypatch):
    triton = pytest.importorskip("triton")
    first = tenfold.compile(np.square).lower(X).ir("ptx")
    monkeypatch.setattr(triton, "compile", None)
    assert tenfold.compile(np.square).lower(X).ir("ptx") == first


def test_a_program_with_symbolic_sizes_is_stored_once(compilations):
    counts = []
    for n in 20, 31, 25:
        x = np.linspace(-2, 2, 4 * n).reshape(n, 4)
        compiled = tenfold.compile(lambda x: np.sort(x, 0)[1:] / len(x), dynamic=True, device="cpu")
        np.testing.assert_array_equal(compiled(x), np.sort(x, 0)[1:] / n)
        counts.append(len(compilations))
    assert counts[0] == counts[-1] > 0
