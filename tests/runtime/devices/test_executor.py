"""The executor and the copies around it, on host memory and on the stub of the CUDA driver."""

import numpy as np
import pytest

from support.launch_plans import (
    SIZE,
    ModelDevice,
    argument,
    configuration,
    launch,
    layout,
    model,
    plan,
    result,
    scratch,
    unary,
)
from tenfold.runtime.devices.calls import DeviceProgram
from tenfold.runtime.devices.launch_plan import BufferAddress, Check, Library, Space, Switch, While
from tenfold.runtime.program import Failure, LibraryCall

X = np.arange(float(SIZE))
FLAG, DETAIL, WORK = scratch(0), scratch(64), scratch(128)


@pytest.fixture(params=["host", "cuda"])
def device(request):
    return ModelDevice() if request.param == "host" else request.getfixturevalue("gpu")


def scalar_of(function, dtype, source, target):
    return launch(model(lambda x, out: out.fill(function(x)), ("f8", SIZE), (dtype, 1)), source, target)


def check_below(limit, source, error=IndexError):
    """Every check uses the same scratch memory, as the buffer plan may arrange."""
    return [
        scalar_of(lambda x: x.max() < limit, "?", source, FLAG),
        scalar_of(lambda x: -x.max(), "i8", source, DETAIL),
        Check(FLAG, (DETAIL,), Failure(error, f"{{}} breaks {limit}", __file__, 1)),
    ]


def test_kernels_see_arguments_constants_and_scratch(device):
    add = model(lambda a, b, out: np.add(a, b, out), *[("f8", SIZE)] * 3)
    steps = (
        launch(add, argument(), BufferAddress(Space.CONSTANT, 0, 16), WORK),
        launch(add, WORK, WORK, result()),
    )
    program = DeviceProgram(plan(*steps, constants=(np.arange(10.0),)), device)
    for shift in range(3):
        np.testing.assert_array_equal(program(X + shift)[0], 2 * (X + shift + X + 2))


def test_an_empty_grid_is_not_launched(device):
    never = unary(lambda x: 1 / 0, configurations=[configuration(grid=(0, 1, 1))])
    empty = [layout((0, 3))]
    program = DeviceProgram(plan(launch(never, WORK, WORK), arguments=empty, results=empty), device)
    assert program(np.empty((0, 3)))[0].shape == (0, 3)


def test_the_first_failure_in_order_is_raised_with_its_details_and_line(device):
    steps = [*check_below(20, argument(), ValueError), *check_below(10, argument())]
    program = DeviceProgram(plan(*steps, launch(unary(np.negative), argument(), result())), device)
    for _ in range(2):
        with pytest.raises(ValueError, match="-37 breaks 20") as caught:
            program(X + 30)
        assert f'"{__file__}", line 1' in caught.value.__notes__[0]
        with pytest.raises(IndexError, match="-12 breaks 10"):
            program(X + 5)
        np.testing.assert_array_equal(program(X)[0], -X)


def test_checks_cost_one_download_together(stub, gpu):
    steps = [step for limit in range(10, 15) for step in check_below(limit, argument())]
    DeviceProgram(plan(*steps, results=[]), gpu)(X)
    calls = stub.take_calls()
    assert (calls["cuMemcpyDtoH"], calls["cuStreamSynchronize"], calls["cuCtxSynchronize"]) == (1, 0, 0)


def doubling(*inside):
    test = scalar_of(lambda x: x.max() < 100, "?", result(), scratch(32))
    body = launch(unary(lambda x: 2 * x), result(), result()), *inside, test
    return plan(launch(unary(np.copy), argument(), result()), test, While(scratch(32), body))


@pytest.mark.parametrize("inside", [[], check_below(1000, result())])
def test_a_loop_runs_until_its_flag_clears(device, inside):
    program = DeviceProgram(doubling(*inside), device)
    for start, factor in [(1, 16), (100, 1), (10, 2)]:
        np.testing.assert_array_equal(program(X * start)[0], X * start * factor)


def test_a_failure_ends_a_loop_that_would_not_end(device):
    program = DeviceProgram(doubling(*check_below(0, result())), device)
    with pytest.raises(IndexError, match="0 breaks 0"):
        program(X * 0)


@pytest.mark.parametrize(("index", "factor"), [(-(2**40), 2), (0, 2), (1, 3), (256, 4)])
def test_a_switch_clamps_its_index(device, index, factor):
    branches = tuple((launch(unary(lambda x, k=k: k * x), argument(), result()),) for k in (2, 3, 4))
    program = DeviceProgram(
        plan(Switch(argument(1), branches), arguments=[layout(), layout((), "i8")]), device
    )
    np.testing.assert_array_equal(program(X, index)[0], factor * X)


def test_a_library_call_takes_any_strides_and_comes_after_earlier_checks(device):
    seen = []
    operand, output = layout((4,), strides=(-2,)), layout((4,), strides=(2,))
    call = LibraryCall(lambda x: (seen.append(x.copy()) or -x,), (operand,), (output,))
    steps = [launch(unary(np.copy), argument(), result()), *check_below(10, argument())]
    program = DeviceProgram(plan(*steps, Library(call, (argument(), result()))), device)
    np.testing.assert_array_equal(program(X)[0], [-6, 1, -4, 3, -2, 5, 0, 7])
    with pytest.raises(IndexError):
        program(X + 10)
    np.testing.assert_array_equal(seen, [[6, 4, 2, 0]])


VIEWS = {
    "whole": lambda x: x,
    "transposed": lambda x: x.T,
    "reversed": lambda x: x[::-1, ::-1],
    "sparse": lambda x: x[1::2, ::-3],
    "column": lambda x: x[:, 2],
    "element": lambda x: x[1, 1, ...],
}


@pytest.mark.parametrize("rows", [4, 600])
@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_only_an_arguments_own_elements_are_written_back(device, view, rows):
    matrix = np.arange(rows * 6.0).reshape(rows, 6)
    expected, x = matrix.copy(), view(matrix)
    view(expected)[...] += 1
    low, high = np.lib.array_utils.byte_bounds(x)
    bump = model(lambda span: np.add(span, 1, span), ("f8", (high - low) // 8))
    shape = layout(x.shape, strides=tuple(step // 8 for step in x.strides))
    DeviceProgram(plan(launch(bump, argument()), arguments=[shape], results=[]), device)(x)
    np.testing.assert_array_equal(matrix, expected)


def test_written_arguments_that_interleave_keep_each_others_writes(device):
    bump = model(lambda span: np.add(span[::2], 10, span[::2]), ("f8", 7))
    steps = launch(bump, argument(0)), launch(bump, argument(1))
    x = X.copy()
    DeviceProgram(plan(*steps, arguments=[layout((7,))] * 2, results=[]), device)(x[:7], x[1:])
    np.testing.assert_array_equal(x, X + 10)


def test_small_arguments_travel_in_one_copy_and_unwritten_ones_do_not_return(stub, gpu):
    total = model(lambda a, b, x, out: np.copyto(out, a * b + x), ("i8", 1), ("f4", 1), *[("f8", SIZE)] * 2)
    layouts = layout((), "i8"), layout((), "f4"), layout()
    program = DeviceProgram(plan(launch(total, *map(argument, range(3)), result()), arguments=layouts), gpu)
    np.testing.assert_array_equal(program(3, np.float32(0.5), X)[0], X + 1.5)
    calls = stub.take_calls()
    assert (calls["cuMemcpyHtoD"], calls["cuMemcpyDtoH"]) == (1, 1)
