"""Opening a GPU, its memory, and what goes wrong with either."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tenfold
from support.launch_plans import SIZE, argument, launch, plan, result, scratch, unary
from tenfold.runtime.cuda import driver
from tenfold.runtime.cuda.allocator import size_class
from tenfold.runtime.devices import registry
from tenfold.runtime.devices.array import download
from tenfold.runtime.devices.calls import DeviceProgram
from tenfold.runtime.devices.memory import Block

X = np.arange(float(SIZE))
MIB = 1 << 20


def negation():
    return plan(launch(unary(np.negative), argument(), result()))


def call_on(device):
    return tenfold.compile(lambda x: x + 1, device=device)(X)


def test_a_missing_driver_and_missing_triton_are_both_named(monkeypatch, tmp_path):
    monkeypatch.setattr(registry, "_opened", {})
    monkeypatch.setattr(driver, "LIBRARY", str(tmp_path / "libcuda.so.1"))
    with pytest.raises(RuntimeError, match=r"'cuda:0' cannot be used.*no NVIDIA driver"):
        call_on("cuda")
    monkeypatch.setitem(sys.modules, "triton", None)
    with pytest.raises(RuntimeError, match=r"Triton is missing.*gpu extra.*no NVIDIA driver"):
        call_on("cuda")
    with pytest.raises(RuntimeError, match="Triton is missing"):
        call_on("triton-interpreter")


@pytest.mark.parametrize(
    ("settings", "device", "message"),
    [
        ({"gpus": 0}, "cuda", r"finds no GPU \(CUDA_VISIBLE_DEVICES is '7'\)"),
        ({"gpus": 1}, "cuda:1", "finds only one GPU"),
        ({}, "cuda:2", "finds only 2 GPUs"),
        ({"version": 11_080}, "cuda", r"is for CUDA 11\.8"),
        ({"failures": {"cuInit": [34]}}, "cuda", "toolkit's stub"),
        ({"failures": {"cuInit": [3]}}, "cuda", "forked"),
        ({"failures": {"cuInit": [999]}}, "cuda", "cuInit failed with CUDA_ERROR_UNKNOWN"),
    ],
)
def test_a_missing_gpu_is_named(stub, monkeypatch, settings, device, message):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "7")
    vars(stub).update(settings)
    with pytest.raises(RuntimeError, match=message):
        call_on(device)


def test_each_gpu_has_its_own_context_and_architecture_and_the_callers_context_returns(stub):
    first, second = (registry.open_device(registry.canonical(x)) for x in ("cuda", "cuda:01"))
    assert first is registry.open_device("cuda:0")
    assert (first.context.architecture, second.context.architecture) == (90, 80)
    stub.contexts.append(77)
    for device in (first, second):
        np.testing.assert_array_equal(DeviceProgram(negation(), device)(X)[0], -X)
    assert stub.contexts.pop() == 77
    assert [loaded.context for loaded, _ in stub.launched] == [1, 2]


def test_size_classes_waste_at_most_an_eighth():
    for size in [1, 511, 512, 513, *np.random.default_rng(0).integers(1, 1 << 40, 200).tolist()]:
        rounded = size_class(size)
        assert size <= rounded <= size + max(512, size // 8)
        assert size_class(rounded) == rounded


def test_steady_calls_ask_the_driver_for_no_memory(stub, gpu):
    program = DeviceProgram(negation(), gpu)
    program(X)
    stub.take_calls()
    program(X)
    assert set(stub.take_calls()) == {
        *("cuCtxPushCurrent", "cuMemcpyHtoD", "cuLaunchKernel", "cuMemcpyDtoH", "cuCtxPopCurrent")
    }


def test_idle_blocks_and_garbage_are_released_before_memory_runs_out(stub, gpu):
    stub.capacity = 10 * MIB
    with gpu.current():
        Block(gpu, 4 * MIB)
        cycle = [Block(gpu, 5 * MIB)]
        cycle.append(cycle)
        del cycle
        Block(gpu, 9 * MIB)
    assert [block.size for block, _ in stub.blocks.values()] == [9 * MIB]


def test_the_last_bytes_are_not_lost_to_rounding(stub, gpu):
    stub.capacity = 8 * MIB + 1000
    with gpu.current():
        Block(gpu, stub.capacity)


def test_queued_work_ends_before_its_memory_is_released(stub, gpu):
    stays = DeviceProgram(negation(), gpu, resident=[True])(X)[0]
    assert stub.queue
    with gpu.current():
        gpu.allocator.release()
    np.testing.assert_array_equal(download(stays), -X)


@pytest.mark.parametrize("size", [2 * MIB, (1 << 64) + 512])
def test_running_out_raises_memory_error_and_the_device_goes_on(stub, gpu, size):
    stub.capacity = MIB
    with pytest.raises(MemoryError, match=r"MiB on the GPU\. Of its 1\.0 MiB"), gpu.current():
        Block(gpu, size)
    np.testing.assert_array_equal(DeviceProgram(negation(), gpu)(X)[0], -X)


@pytest.mark.parametrize("allocations", range(3))
def test_a_call_that_runs_out_leaks_nothing(stub, gpu, allocations):
    program, stub.capacity = DeviceProgram(negation(), gpu), 512 * allocations
    with pytest.raises(MemoryError):
        program(X)
    with gpu.current():
        gpu.allocator.release()
    assert not stub.blocks
    stub.capacity = MIB
    np.testing.assert_array_equal(program(X)[0], -X)


@pytest.mark.parametrize("function", ["cuModuleLoadData", "cuLaunchKernel"])
def test_code_that_finds_no_memory_gets_the_idle_blocks(stub, gpu, function):
    with gpu.current():
        Block(gpu, MIB)
    stub.failures[function] = [2]
    np.testing.assert_array_equal(DeviceProgram(negation(), gpu)(X)[0], -X)
    assert stub.take_calls()["cuMemFree"] == 1


@pytest.mark.parametrize(
    "function",
    ["cuCtxPushCurrent", "cuMemAlloc", "cuMemcpyHtoD", "cuModuleLoadData", "cuLaunchKernel", "cuMemcpyDtoH"],
)
def test_a_drivers_error_is_named_and_frees_the_device_for_other_threads(stub, gpu, function):
    stub.failures[function] = [700]
    with pytest.raises(RuntimeError, match=f"{function}(_v2)? failed with CUDA_ERROR_ILLEGAL_ADDRESS"):
        DeviceProgram(negation(), gpu)(X)
    with ThreadPoolExecutor(1) as pool:
        np.testing.assert_array_equal(pool.submit(lambda: DeviceProgram(negation(), gpu)(X)).result(60), [-X])


def test_threads_share_a_program(gpu):
    step = unary(lambda x: x + 1)
    places = [argument(), scratch(0), scratch(64), result()]
    program = DeviceProgram(plan(*(launch(step, *places[n : n + 2]) for n in range(3))), gpu)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda n: program(X * n)[0], range(100)))
    np.testing.assert_array_equal(results, np.outer(range(100), X) + 3)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_is_told_why_it_cannot_use_the_gpu(stub, gpu):
    program = DeviceProgram(negation(), gpu, resident=[True])
    arrays = list(program(X))
    if not (child := os.fork()):
        try:
            stub.take_calls()
            arrays.clear()
            program(X)
        except RuntimeError as error:
            os._exit("forked" not in str(error) or bool(stub.calls))
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    np.testing.assert_array_equal(download(arrays[0]), -X)
