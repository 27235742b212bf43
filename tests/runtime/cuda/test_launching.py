"""Choosing a cubin, launching it, replaying graphs and tuning."""

import gc

import numpy as np
import pytest

import tenfold
from support.launch_plans import SIZE, argument, configuration, launch, model, plan, result, scratch, unary
from tenfold.runtime.devices import registry
from tenfold.runtime.devices.array import download, upload
from tenfold.runtime.devices.calls import DeviceProgram
from tenfold.runtime.devices.launch_plan import Check
from tenfold.runtime.devices.memory import DeviceView
from tenfold.runtime.program import Failure

X = np.arange(float(SIZE))


def on_gpu(values, skip=0):
    """A device view of `values` that begins `skip` elements into its block."""
    whole = upload(np.concatenate([np.zeros(skip), values]), "cuda:0")
    return DeviceView.at(whole.owner, whole.address + 8 * skip, values.shape, values.dtype, None)


def negation(*configurations):
    return plan(launch(unary(np.negative, configurations=configurations), argument(), result()))


def chain(*between):
    """Three launches that add one each. Only the first sees the argument, and only the last the result."""
    first, second, third = (unary(lambda x: x + 1) for _ in range(3))
    return plan(
        launch(first, argument(), scratch(0)),
        *between,
        launch(second, scratch(0), scratch(64)),
        launch(third, scratch(64), result()),
    )


def test_a_misaligned_pointer_gets_a_cubin_without_that_promise(stub, gpu):
    program = DeviceProgram(negation(), gpu)
    for skip in (0, 1, 2, 3):
        np.testing.assert_array_equal(program(on_gpu(X, skip))[0], -X)
    assert [loaded.aligned for loaded, _ in stub.launched] == [(True, True), (False, True)] * 2
    assert stub.take_calls()["cuModuleLoadData"] == 2


@pytest.mark.parametrize(("shared", "asks"), [(48 * 1024, 0), (48 * 1024 + 1, 1)])
def test_much_shared_memory_is_asked_for(stub, gpu, shared, asks):
    DeviceProgram(negation(configuration(shared_bytes=shared)), gpu)(X)
    assert [arguments[7] for name, arguments in stub.calls if name == "cuLaunchKernel"] == [shared]
    assert stub.take_calls()["cuFuncSetAttribute"] == asks


@pytest.mark.parametrize(
    ("unfit", "message"),
    [
        (configuration(shared_bytes=300_000), "300000 bytes of shared memory, of 232448"),
        (configuration(warps=32), "registers for 1024 threads"),
        (configuration(scratch_bytes=128), "scratch"),
        (configuration(ctas=2), "clusters"),
        (configuration(cooperative=True), "cooperative"),
    ],
)
def test_a_configuration_that_cannot_run_gives_way_to_the_next(stub, gpu, unfit, message):
    stub.most_threads, fit = 512, configuration(grid=(5, 1, 1))
    np.testing.assert_array_equal(DeviceProgram(negation(unfit, fit), gpu)(X)[0], -X)
    assert [loaded.configuration for loaded, _ in stub.launched] == [fit]
    with pytest.raises(RuntimeError, match=f"cannot run on the Stub GPU: .*{message}"):
        DeviceProgram(negation(unfit), gpu)


def test_later_calls_are_one_graph_launch_and_wait_for_nothing(stub, gpu):
    program, x = DeviceProgram(chain(), gpu, resident=[True]), on_gpu(X)
    program(x)
    assert stub.take_calls()["cuLaunchKernel"] == 3
    program(x)
    assert stub.take_calls()["cuGraphAddKernelNode"] == 3
    (y,) = program(x)
    assert stub.take_calls() == {"cuCtxPushCurrent": 1, "cuGraphLaunch": 1, "cuCtxPopCurrent": 1}
    np.testing.assert_array_equal(download(y), X + 3)


def test_a_graph_follows_addresses_and_alignments_while_earlier_launches_wait(stub, gpu):
    program = DeviceProgram(chain(), gpu, resident=[True])
    inputs = [on_gpu(X * n, skip=n % 3) for n in range(8)]
    outputs = [program(x)[0] for x in inputs]
    calls = stub.take_calls()
    assert not stub.launched
    assert (calls["cuGraphCreate"], calls["cuGraphExecKernelNodeSetParams"]) == (1, 2 * 6)
    np.testing.assert_array_equal(list(map(download, outputs)), np.outer(range(8), X) + 3)


def checked_chain():
    small = model(lambda x, out: out.fill(x[0] < 50), ("f8", SIZE), ("?", 1))
    failure = Failure(ValueError, "large", None, None)
    return chain(launch(small, scratch(0), scratch(512)), Check(scratch(512), (), failure))


@pytest.mark.parametrize("refusals", [0, 1])
def test_a_graph_holds_checks_and_follows_the_scratch_block(stub, gpu, refusals):
    program = DeviceProgram(checked_chain(), gpu)
    program(X), program(X)
    with gpu.current():
        gpu.allocate(1024 + 8)  # Takes the block that the graph knows.
    stub.failures["cuGraphExecMemcpyNodeSetParams"] = [1] * refusals
    with pytest.raises(ValueError, match="large"):
        program(X + 100)
    np.testing.assert_array_equal(program(X)[0], X + 3)
    calls = stub.take_calls()
    assert (calls["cuGraphExecMemcpyNodeSetParams"], calls["cuGraphCreate"]) == (1, 1 + refusals)


def test_a_graph_is_built_anew_after_memory_has_gone_back_to_the_driver(stub, gpu):
    program = DeviceProgram(checked_chain(), gpu)
    program(X), program(X)
    with gpu.current():
        gpu.allocator.release()
    np.testing.assert_array_equal(program(X * 2)[0], X * 2 + 3)
    calls = stub.take_calls()
    assert (calls["cuGraphCreate"], calls["cuGraphDestroy"], calls["cuGraphExecDestroy"]) == (2, 1, 1)


def test_a_graph_whose_update_failed_never_runs(stub, gpu):
    program, inputs = DeviceProgram(chain(), gpu), [on_gpu(X), on_gpu(-X)]
    program(inputs[0]), program(inputs[0])
    stub.failures["cuGraphExecKernelNodeSetParams"] = [999]
    with pytest.raises(RuntimeError, match="cuGraphExecKernelNodeSetParams"):
        program(inputs[1])
    np.testing.assert_array_equal(program(inputs[1])[0], 3 - X)


def test_without_memory_for_a_graph_kernels_launch_one_by_one(stub, gpu):
    program = DeviceProgram(chain(), gpu)
    stub.failures["cuGraphInstantiateWithFlags"] = [2]
    for _ in range(2):
        np.testing.assert_array_equal(program(X)[0], X + 3)
    assert stub.take_calls()["cuLaunchKernel"] == 6


def test_a_dropped_program_gives_back_its_modules_and_graphs_after_its_work(stub, gpu):
    program = DeviceProgram(chain(), gpu, resident=[True])
    program(X)
    (y,) = program(X)
    del program
    gc.collect()
    np.testing.assert_array_equal(download(y), X + 3)
    assert not stub.objects


def accumulation():
    choices = [configuration(MILLISECONDS=n) for n in (5, 2, 9)]
    choices.append(configuration(MILLISECONDS=1, shared_bytes=1 << 20))
    bump = model(lambda x: np.add(x, 1, x), ("f8", SIZE), configurations=choices)
    return plan(launch(bump, argument()), launch(bump, argument()), results=[])


def launched_times(stub, device, **options):
    x = X.copy()
    stub.launched.clear()
    DeviceProgram(accumulation(), device, **options)(x)
    np.testing.assert_array_equal(x, X + 2)
    return [loaded.configuration.constants["MILLISECONDS"] for loaded, _ in stub.launched]


def test_tuning_is_asked_for_keeps_the_data_and_is_remembered_for_each_kind_of_gpu(stub, gpu, disk_cache):
    assert launched_times(stub, gpu) == [5, 5]
    first = launched_times(stub, gpu, autotune=True)
    assert (set(first), first[-2:]) == ({2, 5, 9}, [2, 2])
    assert launched_times(stub, gpu, autotune=True) == [2, 2]
    assert launched_times(stub, registry.open_device("cuda:1"), autotune=True) == first


def test_tuning_survives_a_damaged_or_unwritable_cache(stub, gpu, disk_cache, monkeypatch):
    first = launched_times(stub, gpu, autotune=True)
    (record,) = disk_cache.glob("*/*")
    for damage in ("", "99", "\0"):
        record.write_text(damage)
        assert launched_times(stub, gpu, autotune=True) == first
    monkeypatch.setenv("TENFOLD_CACHE_DIR", str(record))
    assert launched_times(stub, gpu, autotune=True) == first


def test_one_set_of_cubins_and_one_graph_serve_all_sizes(gpu, stub):
    def function(x, w):
        return np.tanh(np.tanh(x @ w) @ w) @ w

    w, specs = np.eye(4)[::-1].copy(), (tenfold.Spec(("n", 4), float), tenfold.Spec((4, 4), float))
    compiled = tenfold.compile(function, device=gpu.name).lower(*specs).compile()
    for n in 5, 300, 0, 1, 70:
        x = np.linspace(-1, 1, 4 * n).reshape(n, 4)
        np.testing.assert_allclose(compiled(x, w), function(x, w), atol=1e-15)
    calls = stub.take_calls()
    assert (calls["cuModuleLoadData"], calls["cuGraphCreate"], calls["cuGraphLaunch"]) == (2, 1, 3)
