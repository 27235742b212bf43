"""Adds and removes the values that a kernel's loops carry and that its branches give."""

from collections.abc import Iterator, Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Block, BlockArgument, Operation, SSAValue

from tenfold.dialects import kernel
from tenfold.dialects.kernel.loops import yielded


def unscheduled_control_flow(module: ModuleOp) -> list[kernel.KernelOp]:
    """The kernels that have any. A schedule numbers loads and stores, so it must come last."""
    kernels = (op for op in module.ops if type(op) is kernel.KernelOp and op.work is None)
    return list(filter(kernel.has_control_flow, kernels))


def set_yield(block: Block, values: Sequence[SSAValue]) -> None:
    if isinstance(block.last_op, kernel.ReturnOp):
        return
    if isinstance(block.last_op, kernel.YieldOp):
        block.erase_op(block.last_op)
    if values:
        block.add_op(terminator := kernel.YieldOp.make(values))
        terminator.location = block.parent_op().location  # type: ignore[union-attr]


def rebuilt(
    op: kernel.ControlOp, operands: Sequence[SSAValue], types: Sequence[Attribute]
) -> kernel.ControlOp:
    """A like op just before this one, which takes over its blocks. xDSL's ops cannot gain or lose results."""
    assert op.parent is not None
    made = op.make(operands, types, [op.detach_region(region) for region in op.regions], **op.parameters)
    made.location = op.location
    op.parent.insert_op_before(made, op)
    return made


def replace(op: Operation, values: Sequence[SSAValue]) -> None:
    for result, value in zip(op.results, values, strict=True):
        result.replace_all_uses_with(value)
    op.detach()
    op.erase()


def sweep(function: kernel.KernelOp) -> None:
    """Dead code elimination by marking, which also drops a carry that only its own next value needs."""
    live: set[SSAValue] = set()
    pending = [x for op in function.walk() for x in _always_needed(op)]
    while pending:
        if (value := pending.pop()) not in live:
            live.add(value)
            pending += _sources(value)
    _sweep(function.body, live)


def _always_needed(op: Operation) -> Sequence[SSAValue]:
    match op:
        case kernel.WhileOp():
            return op.operands[0], yielded(op.body)[0]
        case kernel.LoopOp():
            return *op.operands, *op.terms
        case kernel.StoreOp() | kernel.IfOp() | kernel.MatmulOp():
            return op.operands
    return ()


def _sources(value: SSAValue) -> Iterator[SSAValue]:
    op = value.block.parent_op() if isinstance(value, BlockArgument) else value.owner
    if isinstance(op, kernel.CarryingOp):
        carry = value.index - op.own_arguments * isinstance(value, BlockArgument)  # type: ignore[attr-defined]
        if carry >= 0:
            yield from (op.inits[carry], op.following[carry], op.results[carry])
    elif isinstance(op, kernel.IfOp):
        yield from (values[op.results.index(value)] for values in map(yielded, op.blocks) if values)
    elif isinstance(value.owner, Operation):
        yield from value.owner.operands


def _sweep(block: Block, live: set[SSAValue]) -> None:
    for op in reversed(list(block.ops)):
        if isinstance(op, kernel.ControlOp) and not live.issuperset(op.results):
            _keep_results(op, [n for n, result in enumerate(op.results) if result in live], live)
        elif op.regions:
            for region in op.regions:
                _sweep(region.block, live)
        elif op.results and live.isdisjoint(op.results):
            block.erase_op(op)


def _keep_results(op: kernel.ControlOp, kept: list[int], live: set[SSAValue]) -> None:
    own = op.own_operands if isinstance(op, kernel.CarryingOp) else 0
    for region in op.regions:
        if values := yielded(region.block):
            set_yield(region.block, [*values[:own], *(values[own + n] for n in kept)])
        _sweep(region.block, live)
    operands = list(op.operands)
    if isinstance(op, kernel.CarryingOp):
        operands[own:] = [op.inits[n] for n in kept]
        for argument in [x for n, x in enumerate(op.iter_args) if n not in kept]:
            assert isinstance(argument, BlockArgument)
            op.body.erase_arg(argument)
    made = rebuilt(op, operands, [op.result_types[n] for n in kept])
    for n, result in zip(kept, made.results, strict=True):
        op.results[n].replace_all_uses_with(result)
    op.detach()
    op.erase()
