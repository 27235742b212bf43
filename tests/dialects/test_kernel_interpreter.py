"""The kernel interpreter against NumPy, and on IR that promises too much."""

import numpy as np
import pytest
from xdsl.utils.exceptions import InterpretationError

from tenfold.dialects import kernel
from tenfold.dialects.base import Op
from tenfold.dialects.kernel import frames
from tenfold.dialects.kernel.interpreter import evaluate, execute, interpret
from tenfold.dialects.text import parse

X = np.array([3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8], np.float32)
LAUNCH = 'kernel.launch %x, %y kernel="k"'


def program(body, steps=LAUNCH):
    """A kernel and a program, both from twelve floats `%x` to twelve floats `%y`."""
    text = f"""
    kernel.func @k(%x: f32[12], %y: f32[12]) {{ {body} }}
    kernel.program @main {{
      %x = kernel.argument shape=[12] strides=[1] : f32[12]
      %y = kernel.result shape=[12] strides=[1] : f32[12]
      {steps}
    }}"""
    return parse(text).body.block.last_op


def each(term):
    """A loop that stores `%t`, which `term` computes from the element `%v`."""
    return f"kernel.parallel %i < 12 {{ %v = kernel.load %x[%i] : f32  {term}  kernel.store %t, %y[%i] }}"


DOUBLE = each("%t = ten.add %v, %v : f32")


@pytest.fixture(params=[1, 2, 7, frames.MOST_LANES])
def any_width(request, monkeypatch):
    monkeypatch.setattr(frames, "MOST_LANES", request.param)


def test_reductions_and_locals(any_width):
    body = """kernel.parallel %i < 3 {
      %row = kernel.local : f32[4]
      %sum, %best = kernel.parallel %j < 4 reduce=["add", "argmax"] : f32, i64 {
        %v = kernel.load %x[4 * %i + %j] : f32
        kernel.store %v, %row[3 - %j]
        kernel.yield %v, %v
      }
      %where = ten.cast %best : f32
      kernel.parallel %k < 4 {
        %w = kernel.load %row[%k] : f32
        %scaled = ten.multiply %w, %sum : f32
        %t = ten.add %scaled, %where : f32
        kernel.store %t, %y[4 * %i + %k]
      }
    }"""
    x = np.minimum(X, 5).reshape(3, 4)
    expected = x[:, ::-1] * x.sum(1, keepdims=True) + x.argmax(1, keepdims=True)
    np.testing.assert_array_equal(*interpret(program(body), [x.ravel()]), expected.ravel())


@pytest.mark.parametrize(("loop", "is_right"), [("sequential", True), ("parallel", False)])
def test_only_a_sequential_loop_sees_its_earlier_steps(loop, is_right):
    body = f"""%first = kernel.load %x[0] : f32
    kernel.store %first, %y[0]
    kernel.{loop} %i < 11 {{
      %a = kernel.load %y[%i] : f32
      %b = kernel.load %x[%i + 1] : f32
      %t = ten.add %a, %b : f32
      kernel.store %t, %y[%i + 1]
    }}"""
    assert np.array_equal(*interpret(program(body), [X]), X.cumsum()) == is_right


def test_a_stored_range_outside_which_a_loop_has_no_effect_is_dropped():
    body = """kernel.parallel %i < 3 {
      %from = kernel.position [%i]
      %to = kernel.position [%i + 2]
      kernel.parallel %j < 4 within %from, %to {
        %v = kernel.load %x[4 * %i + %j] : f32
        kernel.store %v, %y[4 * %i + %j]
      }
    }"""
    np.testing.assert_array_equal(*interpret(program(body), [X]), X)


def test_a_batch_of_products(any_width):
    left, right = "%x[6 * %b + 3 * %r + %d]", "%x[6 * %b + 2 * %d + %c]"
    body = f"""kernel.matmul %b < 2, %r < 2, %c < 2, %d < 3, %sum = {left} * {right} {{
      kernel.store %sum, %y[4 * %b + 2 * %r + %c]
    }}"""
    (y,) = interpret(program(body), [X])
    np.testing.assert_array_equal(y[:8], (X.reshape(2, 2, 3) @ X.reshape(2, 3, 2)).ravel())


def test_a_clamp_that_is_proved_must_be_in_range():
    term = "%n = ten.cast %v : i64  %j = kernel.clamp %n < 8 {}  %t = kernel.load %x[%j] : f32"
    np.testing.assert_array_equal(
        *interpret(program(each(term.format(""))), [X]), X[X.astype(int).clip(0, 7)]
    )
    with pytest.raises(InterpretationError, match="the index 9 is not in 0 to 7"):
        interpret(program(each(term.format("proved=true"))), [X])


def test_an_offset_that_the_verifier_cannot_bound_is_checked():
    with pytest.raises(InterpretationError, match="the offset -1 is not in 0 to 11"):
        interpret(program(each("%t = kernel.load %x[(%i floordiv 2) - 1] : f32")), [X])


@pytest.mark.parametrize(("offsets", "factor"), [(("", ""), 4), (("offset=0", "offset=0"), 8)])
def test_planned_temporaries_share_memory(offsets, factor):
    steps = f"""%a = kernel.alloc {offsets[0]} : f32[12]
    %b = kernel.alloc {offsets[1]} : f32[12]
    kernel.launch %x, %a kernel="k"
    kernel.launch %a, %b kernel="k"
    kernel.launch %a, %y kernel="k" """
    np.testing.assert_array_equal(*interpret(program(DOUBLE, steps), [X]), factor * X)


def test_a_failure_runs_its_handler():
    steps = """%no = kernel.data false : bool
    %detail = kernel.data 7 : i64
    kernel.check %no, %detail error="IndexError" message="at {}" state=3 {
      %kept = kernel.alloc : f32[12]
      kernel.launch %x, %kept kernel="k"
      kernel.launch %kept, %x kernel="k"
      kernel.save %kept shapes=[[3]] strides=[[-2]]
    }"""
    outcome = execute(program(DOUBLE, steps), [X])
    assert (repr(outcome.error), outcome.state, outcome.results) == ("IndexError('at 7')", 3, [])
    np.testing.assert_array_equal(outcome.written[0], 4 * X)
    np.testing.assert_array_equal(*outcome.saved, 2 * X[4::-2])


def test_a_library_call_in_a_switch():
    steps = """%index = kernel.data 5 : i64
    kernel.switch %index { kernel.launch %x, %y kernel="k" } {
      kernel.library %x, %y routine="sort" outputs=1 shapes=[[12], [12]] strides=[[1], [-1]]
    }"""
    np.testing.assert_array_equal(*interpret(program(DOUBLE, steps), [X]), np.sort(X)[::-1])


def test_another_dialect_adds_its_ops():
    class ReverseOp(Op):
        name = "other.reverse"

    main = program(DOUBLE)
    main.body.add_op(
        ReverseOp.make([next(op for op in main.walk() if isinstance(op, kernel.ResultOp)).result])
    )
    with pytest.raises(InterpretationError, match=r"cannot run other\.reverse"):
        interpret(main, [X])

    @evaluate.register
    def _reverse(op: ReverseOp, frame):
        data = frame[op.operands[0]].data
        data[:] = data[::-1]

    np.testing.assert_array_equal(*interpret(main, [X]), 2 * X[::-1])
