"""A check that fails leaves its frame state, wherever the passes have put those values."""

import random
import re

import numpy as np
import pytest

import tenfold
from support.guard_pages import fenced
from support.ir_programs import RandomFunction
from tenfold.dialects import ten
from tenfold.dialects.ten.debugging import Callback
from tenfold.dialects.ten.interpreter import execute
from tenfold.dialects.ten.regions import primitives
from tenfold.dialects.text import parse
from tenfold.dialects.types import array_type, dense_strides
from tenfold.pipeline import compile_function
from tenfold.runtime.devices.calls import DeviceProgram
from tenfold.runtime.devices.registry import INTERPRETER, open_device
from tenfold.runtime.loader import load
from tenfold.runtime.program import Stopped

CHECKS = 4


def with_checks(seed):
    """A random function that writes its arguments. The check whose number is its last argument fails."""
    made, choice = RandomFunction(seed, control=True), random.Random(seed).choice
    function, body = made.function, made.function.body
    written = [n for n in function.into if n is not None]
    failing = {body: body.insert_arg(array_type((), np.dtype(np.int64)), len(body.args))}
    function.argument_strides = (*function.argument_strides, None)
    for op in body.walk():
        if isinstance(op, ten.CondOp | ten.WhileOp | ten.ScanOp):
            op.operands = [*op.operands, failing[op.parent]]
            failing |= {x: x.insert_arg(op.operands[-1].type, len(x.args)) for x in op.blocks}
    places = [op for op in body.walk() if op.parent in failing]
    for number in range(CHECKS):
        builder = ten.IRBuilder((place := choice(places)).parent, before=place)
        earlier = [op for op in primitives(builder.block) if op.is_before_in_block(place)]
        visible = [*builder.block.args, *(result for op in earlier for result in op.results)]
        fitting = {n: [x for x in visible if x.type == body.args[n].type] for n in written}
        state = {n: choice([*values, *values[-1:] * 2]) for n, values in fitting.items() if values}
        frame = map(builder.wrap, [*state.values(), choice(visible)])
        builder.emit(ten.FrameStateOp, list(frame), into=(*state, None), state=number)
        builder.check(builder.wrap(failing[builder.block]).not_equal(number), ValueError, str(number))
    function.verify()
    return function, made.arguments


def writing_functions(seeds):
    return (x for x in map(with_checks, seeds) if any(n is not None for n in x[0].into))


def placed(function, arguments):
    layouts = zip(arguments, function.argument_strides, strict=True)
    return [fenced(x, strides or dense_strides(x.shape), True) for x, strides in layouts]


def test_random_states(exhaustive):
    failures = 0
    for function, arguments in writing_functions(range(1000 if exhaustive else 40)):
        program = load(compile_function(function).program)
        for number in range(CHECKS + 1):
            given = [*arguments, np.array(number)]
            expected, memory = execute(function, given), placed(function, given)
            if expected.error is None:
                program.run(memory)
            else:
                failures += 1
                with pytest.raises(ValueError, match=str(number)):
                    program.run(memory)
            for position, x in enumerate(given):
                np.testing.assert_array_equal(memory[position], expected.written.get(position, x))
    assert failures > 20


STEP = """
ten.func @step(%w: f32[300], %g: f32[300], %first: bool, %second: bool) -> (f32[300] into=0) {
  ten.check %first error="ValueError" message="first"
  %scaled = ten.multiply %w, %g : f32[300]
  %total = ten.reduce %g combine="add" axes=[0] : f32
  ten.frame_state %scaled, %total, %g into=[0, none, none] state=7
  ten.check %second error="ValueError" message="second"
  %moved = ten.add %scaled, %g : f32[300]
  ten.return %moved
}
"""


def test_a_device_stops_at_the_failure():
    (function,) = parse(STEP).ops
    program = DeviceProgram(compile_function(function).launch_plan, open_device(INTERPRETER))
    w, g = np.ones(300, np.float32), np.full(300, 2, np.float32)
    with pytest.raises(ValueError, match="first"):
        program(w, g, False, True)
    assert (w == 1).all()
    with pytest.raises(Stopped) as stopped:
        program(w, g, True, False)
    assert (w == 2).all()
    assert (stopped.value.state, str(stopped.value.error)) == (7, "second")
    assert [x.tolist() for x in stopped.value.saved] == [600, g.tolist()]
    program(w, g, True, True)
    assert (w == 6).all()


@pytest.mark.parametrize("on_device", [False, True])
def test_a_callback_that_raises_leaves_its_state(on_device):
    def stop():
        raise KeyError("stop")

    text = STEP.replace(
        'ten.check %second error="ValueError" message="second"', 'ten.callback %second target=""'
    )
    (function,) = parse(
        text.replace("%scaled, %total, %g into=[0, none, none] state=7", "%scaled into=[0]")
    ).ops
    next(op for op in function.walk() if isinstance(op, ten.CallbackOp)).target = Callback("stop", stop)
    compilation = compile_function(function)
    arguments = np.ones(300, np.float32), np.full(300, 2, np.float32), np.array(True), np.array(True)
    with pytest.raises(KeyError, match="stop"):
        if on_device:
            DeviceProgram(compilation.launch_plan, open_device(INTERPRETER))(*arguments)
        else:
            load(compilation.program).run(arguments)
    assert (arguments[0] == 2).all()


def insertion_sort(a):
    for i in range(1, len(a)):
        key, j = a[i], i - 1
        while j >= 0 and a[j] > key:
            a[j + 1] = a[j]
            j -= 1
        a[j + 1] = key


def shuffle(a):
    for i in range(len(a)):
        j = int(a[i])
        a[i], a[j] = a[j], a[i]


def two_counts(a):
    a[int(a[0])] += 1
    a[int(a[1])] += 1


@pytest.mark.parametrize("function", [insertion_sort, shuffle, two_counts])
def test_states_cost_no_copy(function):
    text = tenfold.compile(function).lower(np.zeros(1000)).ir("kernels")
    assert "kernel.check" in text
    assert not re.search(r"kernel\.alloc.*\[1000\]", text)
