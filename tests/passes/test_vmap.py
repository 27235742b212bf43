"""`ten.vmap` gives what a loop over its block gives."""

import random

import numpy as np
import pytest
from xdsl.dialects.builtin import ModuleOp

from support.ir_programs import RandomFunction, function_of, run_compiled
from tenfold.dialects import ten
from tenfold.dialects.ten.regions import build_block, splice
from tenfold.dialects.text import to_text
from tenfold.passes import manager
from tenfold.passes.vmap import rule_for
from tenfold.pipeline import compile_function


def block(like, body):
    return build_block([x.type for x in like], lambda _, xs: body(*xs), like[0].builder.location)


def cond(index, branches, *operands):
    return ten.CondOp.emit(index.builder, [index, *operands], [block(operands, each) for each in branches])


def while_loop(test, step, *carries):
    def body(*xs):
        news = step(*xs)
        return [test(*news), *news]

    operands = [test(*carries), *carries]
    return ten.WhileOp.emit(carries[0].builder, operands, [block(carries, body)], carries=len(carries))


def element(arguments, axes, index):
    return [x if axis is None else np.take(x, index, axis) for x, axis in zip(arguments, axes, strict=True)]


def vmapped(function, arguments, axes, size):
    def body(*xs):
        copy = block_of(function)
        return tuple(ten.VmapOp.emit(xs[0].builder, xs, [copy], axes=tuple(axes), size=size))

    return function_of(body, *arguments)


def block_of(function):
    types = [x.type for x in function.body.args]
    return build_block(types, lambda builder, xs: splice(builder, function.body, xs), function.location)


def expanded(function):
    module = ModuleOp([function.clone()])
    manager.run(module, ["vmap"])
    module.verify()
    return module.body.block.first_op


def looped(function, arguments, axes, size):
    rows = [ten.interpret(function, element(arguments, axes, index)) for index in range(size)]
    return [np.stack(each) for each in zip(*rows, strict=True)]


def assert_equal(results, expected):
    for result, wanted in zip(results, expected, strict=True):
        np.testing.assert_array_equal(result, wanted, strict=True)


def prepare(body, arguments, axes):
    arguments = [np.asarray(x) for x in arguments]
    size = next(x.shape[axis] for x, axis in zip(arguments, axes, strict=True) if axis is not None)
    single = function_of(lambda *xs: tuple(body(*xs)), *element(arguments, axes, 0))
    return single, expanded(vmapped(single, arguments, axes, size)), arguments, size


def check(body, arguments, axes):
    """Compare with a loop, interpreted and compiled, and give the batched function."""
    single, batched, arguments, size = prepare(body, arguments, axes)
    expected = looped(single, arguments, axes, size)
    assert_equal(ten.interpret(batched, arguments), expected)
    assert_equal(run_compiled(batched, arguments), expected)
    return batched


def check_raises(error, message, body, arguments, axes):
    _, batched, arguments, _ = prepare(body, arguments, axes)
    for run in (ten.interpret, run_compiled):
        with pytest.raises(error, match=message):
            run(batched, arguments)


def ops(function, kind):
    return [op for op in function.walk() if isinstance(op, kind)]


def numbers(*shape):
    return np.random.default_rng(shape).integers(-3, 4, shape).astype(float)


def test_every_primitive_has_a_rule():
    # Sources have no operand to map, and transforms are written out before the vmap around them.
    # A host call cannot be batched, so the vmap around it becomes a loop.
    exempt = (ten.HostCallOp, ten.ConstantOp, ten.EmptyOp, ten.IotaOp, ten.SizeOp, ten.TransformOp)
    assert [op.name for op in ten.PRIMITIVES if not issubclass(op, exempt) and not rule_for(op)] == []


def random_batch(arguments, size, chance):
    """Map some of the arguments, each along any axis. Its rows hold other values of the same range."""
    generator, stacked, axes = np.random.default_rng(chance.getrandbits(32)), [], []
    for x in arguments:
        axes.append(chance.randint(0, x.ndim) if chance.random() < 0.6 else None)
        rows = [generator.permutation(x.ravel()).reshape(x.shape) for _ in range(size)]
        if x.size == 1:
            rows = [x + generator.integers(0, 3, x.shape).astype(x.dtype) for _ in range(size)]
        stacked.append(x if axes[-1] is None else np.stack(rows, axes[-1]))
    return stacked, axes


def check_random(case, chance, compiles):
    function, arguments = case.function, case.arguments
    for size in chance.choice(([1], [3], [3], [7], [3, 2])):
        arguments, axes = random_batch(arguments, size, chance)
        expected = looped(expanded(function), arguments, axes, size)
        function = vmapped(function, arguments, axes, size)
        assert_equal(ten.interpret(expanded(function), arguments), expected)
    if compiles:
        assert_equal(run_compiled(function, arguments), expected)


@pytest.mark.parametrize("part", range(4))
def test_random_functions(part, exhaustive):
    for seed in range(part, 1000 if exhaustive else 96, 4):
        case = RandomFunction(seed, control=seed % 3 > 0)
        try:
            if case.limit <= 6000:
                check_random(case, random.Random(seed), compiles=exhaustive or seed % 7 < 2)
        except Exception as error:
            error.add_note(f"seed {seed}:\n{to_text(case.function)}")
            raise


@pytest.mark.parametrize("axes", [(0, None), (None, 0), (0, 0)])
@pytest.mark.parametrize(("left", "right"), [((4, 5), (5,)), ((5,), (5, 6)), ((4, 5), (5, 6)), ((5,), (5,))])
def test_a_product_with_one_mapped_side_is_one_large_product(left, right, axes):
    arguments = [numbers(*[3] * (axis == 0), *shape) for shape, axis in zip((left, right), axes, strict=True)]
    batched = check(lambda a, b: [a.contract(b, [(a.ndim - 1, 0)])], arguments, axes)
    (product,) = ops(batched, ten.ContractOp)
    assert bool(product.batch) == (None not in axes)


def test_shared_work_is_done_once():
    batched = check(lambda x, w: [x + w.apply("floor"), -w], [numbers(3, 5), numbers(5)], (0, None))
    shapes = [ops(batched, ten.ELEMENTWISE[name])[0].result.type.shape for name in ("floor", "negative")]
    assert shapes == [(5,), (5,)]


@pytest.mark.parametrize("x_axis", [None, 1])
@pytest.mark.parametrize(("start", "step"), [(0, 1), (1, 2), (4, -2)])
def test_a_mapped_shift_clamps_the_whole_window(start, step, x_axis):
    def body(x, shift):
        window = x.slice([start, 0], [3, 2], [step, 1], {0: shift})
        return [window, x.update(window * 10, [start, 0], [step, 1], {0: shift})]

    shifts = [-(2**63), -1, 0, 2, 5, 8, 2**63 - 1]
    check(body, [numbers(9, 2) if x_axis is None else numbers(9, 7, 2), shifts], (x_axis, 0))


def test_empty_elements():
    def body(x, shift):
        window = x.slice([0, 0], [0, 2], shifts={1: shift})
        return [window, x.update(window, [0, 0], shifts={1: shift}), x.reduce("add", [0])]

    check(body, [numbers(3, 0, 4), [0, 1, 2]], (0, 0))


def require_small(n):
    n.builder.check(n < 10, IndexError, "{} is too large", n)
    return [n]


def test_an_empty_batch_runs_nothing():
    single = function_of(lambda x, n: (x * 2, *require_small(n)), numbers(4), np.array(99))
    arguments = [numbers(4, 0), np.array(99)]
    results = run_compiled(vmapped(single, arguments, (1, None), 0), arguments)
    assert_equal(results, [np.zeros((0, 4)), np.zeros(0, int)])


def test_a_check_reports_the_first_element_that_fails():
    check(require_small, [[1, 9, 3]], [0])
    check_raises(IndexError, "^12 is too large", require_small, [[1, 12, 3, 11]], [0])


@pytest.mark.parametrize("axis", [0, None])
def test_a_branch_not_taken_does_not_raise(axis):
    def body(index, n):
        return cond(index, [lambda n: [-n], require_small], n)

    check(body, [[0, 1, -5], [50, 2, 60]] if axis == 0 else [[0, 0, -5], 50], (0, axis))
    check_raises(IndexError, "^60 ", body, [[0, 1, 7], [50, 2, 60] if axis == 0 else 60], (0, axis))


@pytest.mark.parametrize("axis", [0, None])
def test_a_loop_in_a_branch_not_taken_need_not_end(axis):
    def halve_until_odd(n):
        return while_loop(lambda n: (n % 2).equal(0), lambda n: [n // 2], n)

    def body(index, n):
        return cond(index, [lambda n: [n], halve_until_odd], n)

    check(body, [[1, 0, 1], [12, 0, 40]] if axis == 0 else [[0, 0, 0], 0], (0, axis))


def test_a_mask_reaches_through_every_kind_of_block():
    def in_scan(n):
        return ten.ScanOp.emit(n.builder, [n], [block([n], in_checkpoint)], length=2, carries=1)

    def in_checkpoint(n):
        return ten.CheckpointOp.emit(n.builder, [n], [block([n], in_cond)])

    def in_cond(n):
        return cond(n.like(0), [require_small], n)

    def body(index, n):
        return cond(index, [lambda n: [n], in_scan], n)

    check(body, [[0, 1], [50, 2]], (0, 0))
    check_raises(IndexError, "^60 ", body, [[0, 1], [50, 60]], (0, 0))


def test_a_finished_element_keeps_its_carry_and_does_not_raise():
    def body(n):
        return while_loop(lambda n, _: n < 10, lambda n, i: [require_small(n)[0] * 2, i + 1], n, n.like(0))

    check(body, [[1, 50, 3, 9]], [0])


def test_mapping_spreads_from_carry_to_carry():
    def body(x, zero):
        return while_loop(
            lambda i, a, *_: (i < 4) & (a < 5), lambda i, a, b, c: [i + 1, b, c, c + 1], zero, zero, zero, x
        )

    check(body, [[0, 7, 4], 0], (0, None))


def test_a_shared_counter_keeps_its_slices_in_place():
    def step(i, x, n):
        return [i + 1, x.update(x.slice([0], [1], shifts={0: i}) * 2, [1], shifts={0: i}), n]

    def body(x, n):
        return while_loop(lambda i, _, n: i < n, step, n.like(0), x, n)[1:2]

    batched = check(body, [numbers(3, 500), [4, 0, 499]], (0, 0))
    assert not ops(batched, ten.GatherOp | ten.ScatterOp)
    assert all(op.result.type.size <= 3 for op in ops(batched, ten.SelectOp))


def test_a_write_from_outside_is_not_taken_for_one_by_rows():
    def choose(index, a, b):
        return cond(index, [lambda a, b: [a], lambda a, b: [b]], a, b)

    single = function_of(lambda *xs: tuple(choose(*xs)), np.array(0), numbers(2), numbers(2))

    def body(index, x):
        written = x.update(x.builder.full((1, 2), 9, float), [2, 0])
        return tuple(
            ten.VmapOp.emit(x.builder, [index, x, written], [block_of(single)], axes=(0, 0, 0), size=3)
        )

    arguments = [np.array([1, 0, 1]), np.zeros((3, 2))]
    assert_equal(
        run_compiled(function_of(body, *arguments), arguments), [np.array([[0, 0], [0, 0], [9, 9.0]])]
    )


def test_branches_fuse():
    _, batched, _, _ = prepare(
        lambda i, x: cond(i, [lambda x: [-x], lambda x: [x * x]], x), [[0, 1] * 50, numbers(100, 300)], (0, 0)
    )
    assert len(compile_function(batched).kernels) == 1


# Derivatives of what vmap wrote out


def gradients(body, arguments, axes, wrt):
    """Of the sum of the batch's results."""
    single, _, arguments, size = prepare(body, arguments, axes)
    batched = vmapped(single, arguments, axes, size)

    def pull_back(*xs):
        (result,) = batched.terminator.operands
        ones = xs[0].builder.full(result.type.shape, 1, float)
        return tuple(ten.VjpOp.emit(ones.builder, [*xs, ones], [block_of(batched)], wrt=wrt, of=(0,))[1:])

    return run_compiled(function_of(pull_back, *arguments), arguments)


def clipped_product(x, w):
    """`x * w`, whose rule clips each cotangent to [-2, 2]."""

    def backward(x, w, residual, cotangent):
        return [(cotangent * y).apply("maximum", -2).apply("minimum", 2) for y in (w, residual)]

    blocks = [
        block([x, w], lambda x, w: [x * w]),
        block([x, w], lambda x, w: [x * w, x]),
        block([x] * 4, backward),
    ]
    return ten.CustomVjpOp.emit(x.builder, [x, w], blocks, wrt=(0, 1))


def doubled_slope(x, w):
    rule = block([x] * 4, lambda x, w, dx, dw: [x * w, 2 * (dx * w + x * dw)])
    return ten.CustomJvpOp.emit(x.builder, [x, w], [block([x, w], lambda x, w: [x * w]), rule], wrt=(0, 1))


def test_custom_rules_survive_and_see_each_element():
    arguments = [[1.0, 5.0, 7.0], 3.0]
    assert_equal(gradients(clipped_product, arguments, (0, None), (0, 1)), [np.full(3, 2.0), np.array(5.0)])
    assert_equal(gradients(doubled_slope, arguments, (0, None), (0, 1)), [np.full(3, 6.0), np.array(26.0)])


def test_a_branch_not_taken_adds_no_nan_to_a_gradient():
    def body(x, w):
        taken = (x.reduce("minimum") > 0).cast(int)
        branches = [lambda x, w: [x.like(0)], lambda x, w: [x.apply("sqrt").contract(w, [(0, 0)])]]
        return cond(taken, branches, x, w)

    by_x, by_w = gradients(body, [[[4.0, 1.0], [-1.0, 9.0]], [1.0, 2.0]], (0, None), (0, 1))
    assert_equal([by_x, by_w], [np.array([[0.25, 1], [0, 0]]), np.array([2.0, 1.0])])


def test_a_custom_rule_in_a_branch_not_taken_adds_nothing():
    def body(x, w):
        branches = [lambda x, w: [x], lambda x, w: clipped_product(x.apply("sqrt"), w)]
        return cond((x > 0).cast(int), branches, x, w)

    assert_equal(gradients(body, [[1.0, -4.0], 3.0], (0, None), (0, 1)), [np.ones(2), np.array(1.0)])


def test_stop_gradient_and_checkpoint_survive():
    def body(x):
        inner = block([x], lambda x: [x * x.builder.emit(ten.StopGradientOp, [x])[0]])
        return ten.CheckpointOp.emit(x.builder, [x], [inner])

    assert_equal(gradients(body, [[2.0, 3.0]], (0,), (0,)), [np.array([2.0, 3.0])])


def test_a_finished_element_adds_no_nan_to_a_gradient():
    def body(x, w):
        return while_loop(lambda x, _: x < 9, lambda x, w: [x + w * (9 - x).apply("sqrt"), w], x, w)[:1]

    by_x, by_w = gradients(body, [[5.0, 8.0, 20.0], 3.0], (0, None), (0, 1))
    assert_equal([by_x, by_w], [np.array([0.25, -0.5, 1]), np.array(3.0)])
