"""Functions that travel to other processes."""

import importlib
import os
import pickle
import runpy
import subprocess
import sys
from pathlib import Path

import cloudpickle
import numpy as np
import pytest

import tenfold
from support.agreement import assert_same

SENDER = """
import sys
import cloudpickle, numpy as np, tenfold

UNRELATED = "a secret"
WEIGHTS = np.arange(3.0)

def helper(x):
    out = np.zeros(3)
    for i in range(3):
        if x[i] > 0:
            out[i] = np.tanh(x[i]) * WEIGHTS[i]
    return out

def scaled(factor):
    return lambda x: helper(x) * factor if x[0] > 0 else x

@tenfold.compile
def recursive(x, depth=2):
    return recursive(helper(x) + 1, depth - 1) if depth else x

@tenfold.custom_vjp
def steep(x):
    return 2 * x

steep.defvjp(lambda x: (steep(x), None), lambda _, g: (3 * helper(g),))

class Model:
    def inner(self, x):
        return x * self.w if x.sum() > 0 else x

    @tenfold.compile
    def apply(self, x):
        return self.inner(x) + 1

model = Model()
model.w = WEIGHTS + 1
functions = [
    tenfold.compile(scaled(2.0)),
    recursive,
    model.apply,
    tenfold.grad(lambda x: steep(x).sum()),
    tenfold.compile(tenfold.vmap(lambda x: x if x > 0 else -2 * x), fastmath=True),
]
x = np.array([1.0, -2.0, 3.0])
cloudpickle.dump([(function, x, function(x)) for function in functions], sys.stdout.buffer)
"""


def test_a_scripts_functions_take_along_as_much_of_its_source_as_they_need(tmp_path):
    (script := tmp_path / "sender.py").write_text(SENDER)
    sent = subprocess.check_output([sys.executable, script])
    script.unlink()
    assert b"secret" not in sent
    for function, x, expected in pickle.loads(sent):
        assert_same(function(x), expected)
        assert_same(pickle.loads(cloudpickle.dumps(function))(x), expected)


def test_each_copy_has_the_values_that_it_was_sent_with():
    weights = np.ones(3)
    compiled = tenfold.compile(lambda x: x * weights, max_cache=7)
    first = cloudpickle.dumps(compiled)
    weights += 1
    copies = [pickle.loads(sent) for sent in (first, cloudpickle.dumps(compiled))]
    assert [(copy(np.ones(3)).sum(), copy.cache_info().maxsize) for copy in copies] == [(3, 7), (6, 7)]


def test_a_decorated_transform_goes_by_its_name(tmp_path, monkeypatch):
    (tmp_path / "decorated.py").write_text("import tenfold\n@tenfold.grad\ndef slope(x): return x * x\n")
    monkeypatch.syspath_prepend(tmp_path)
    slope = __import__("decorated").slope
    assert pickle.loads(pickle.dumps(slope)) is slope and slope(3.0) == 6


@pytest.mark.parametrize("name", ["numpy", "numpy.linalg", "numpy.fft", "linalg", "nn", "prims", "special"])
def test_the_libraries_functions_go_by_their_names(name):
    module = importlib.import_module(f"tenfold.{name}")
    functions = [x for x in (getattr(module, name) for name in module.__all__) if callable(x)]
    for function in (*functions, tenfold.numpy.add.reduce):
        assert pickle.loads(pickle.dumps(function)) is function


@pytest.fixture(scope="module")
def example():
    return runpy.run_path(Path(__file__).parents[2] / "examples" / "dask_training.py", run_name="script")


@pytest.fixture(scope="module")
def client(example):
    with example["local_cluster"]() as cluster, cluster.get_client() as client:
        yield client


def test_dask_maps_a_compiled_function_over_blocks(client):
    import dask.array

    threshold, x = 0.5, np.random.default_rng(0).random((50, 6))

    def clipped(block):
        out = np.zeros(block.shape)
        for i in range(len(block)):
            if block[i, 0] > threshold:
                out[i] = np.exp(block[i])
        return out

    blocks = dask.array.from_array(x, chunks=(20, 6)).map_blocks(tenfold.compile(clipped), meta=x[:0])
    assert_same(blocks.compute(scheduler=client), clipped(x), rtol=1e-12)


def test_dask_trains_in_parallel(example, client, capsys):
    example["train"](client)
    assert "On 2 workers" in capsys.readouterr().out


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_dask_workers_start_no_threads_of_ours(client):
    def threads_started():
        before = set(os.listdir("/proc/self/task"))
        tenfold.compile(np.exp)(np.ones(1 << 20))
        return os.environ["OMP_NUM_THREADS"], len(set(os.listdir("/proc/self/task")) - before)

    assert list(client.run(threads_started).values()) == [("1", 0)] * 2
