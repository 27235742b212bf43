"""Derivatives by the user's own rules. A rule for one mode serves the other by transposition."""

from collections.abc import Collection, Sequence

from xdsl.ir import Block

from tenfold.dialects import ten
from tenfold.dialects.ten import Primitive, Value
from tenfold.dialects.ten.regions import primitives, splice, types_of
from tenfold.dialects.ten.transforms import inexact_positions, is_inexact
from tenfold.passes.autodiff.activity import Activity
from tenfold.passes.autodiff.forward import push_forward
from tenfold.passes.autodiff.reverse import linearize, pull_back
from tenfold.passes.autodiff.rules import FORWARD, REVERSE, Pullback, Site, Sparse
from tenfold.passes.autodiff.tape import Accumulator
from tenfold.passes.autodiff.transposition import is_linear
from tenfold.passes.autodiff.undo import Rewind
from tenfold.passes.autodiff.writer import copy_of, split, without_effects
from tenfold.passes.expansion_errors import TransformError

CustomSite = Site[ten.CustomOp]


@FORWARD.define(ten.CustomJvpOp, ten.CustomVjpOp)
def _forward(site: CustomSite, tangents: Sparse) -> tuple[list[Value], Sparse]:
    writer, op = site.writer, site.op
    found: Sparse = {}
    if not _uses_rule(site, tangents):
        results = writer.copy(op, site.operands)
    elif isinstance(op, ten.CustomJvpOp):
        results, found = _apply_jvp(site, tangents)
    else:
        results, found = _transpose_vjp(site, tangents)
    if others := {n: t for n, t in tangents.items() if n not in op.wrt}:
        _, more = push_forward(writer, without_effects(op.blocks[0]), site.operands, others, site.of)
        found = {n: found[n] + t if n in found else t for n, t in more.items()}
    return results, found


@REVERSE.define(ten.CustomJvpOp, ten.CustomVjpOp)
def _reverse(site: CustomSite, rewind: Rewind) -> tuple[list[Value], Pullback]:
    writer, op = site.writer, site.op
    by_rule = None
    if not _uses_rule(site, site.wrt):
        results = writer.copy(op, site.operands)
    else:
        results, by_rule = (_transpose_jvp if isinstance(op, ten.CustomJvpOp) else _apply_vjp)(site)

    def pullback(cotangents: Sparse, totals: dict[int, Accumulator]) -> None:
        if by_rule is not None:
            by_rule(cotangents, {k: totals[n] for k, n in enumerate(op.wrt) if n in totals})
        if others := {n: total for n, total in totals.items() if n not in op.wrt}:
            _, plain = linearize(writer, without_effects(op.blocks[0]), site.operands, others, cotangents)
            plain(cotangents, others)

    return results, pullback


@FORWARD.define(ten.LinearOp)
def _linear_forward(site: Site[ten.LinearOp], tangents: Sparse) -> tuple[list[Value], Sparse]:
    results = site.writer.copy(site.op, site.operands)
    return results, {0: site.writer.copy(site.op, [tangents[0], *site.operands[1:]])[0]}


@REVERSE.define(ten.LinearOp)
def _linear_reverse(site: Site[ten.LinearOp], rewind: Rewind) -> tuple[list[Value], Pullback]:
    def pullback(cotangents: Sparse, totals: dict[int, Accumulator]) -> None:
        swapped = [copy_of(block) for block in reversed(site.op.blocks)]
        totals[0].add(ten.LinearOp.emit(site.writer, [cotangents[0], *site.operands[1:]], swapped)[0])

    return site.writer.copy(site.op, site.operands), pullback


def _uses_rule(site: CustomSite, active: Collection[int]) -> bool:
    uses = any(position in active for position in site.op.wrt)
    if uses and not site.op.blocks[1:]:
        raise TransformError("this custom rule is differentiated more often than it was traced for", site.op)
    return uses


def _outputs(op: Primitive) -> Sequence[int]:
    return inexact_positions(types_of(op.results))


def _apply_jvp(site: CustomSite, tangents: Sparse) -> tuple[list[Value], Sparse]:
    writer, op, operands = site.writer, site.op, site.operands
    given = [writer.or_zeros(tangents.get(n), operands[n]) for n in op.wrt]
    results, found = split(splice(writer, op.blocks[1], operands + given), len(op.results))
    return results, dict(zip(_outputs(op), found, strict=True))


def _apply_vjp(site: CustomSite) -> tuple[list[Value], Pullback]:
    writer, op, operands = site.writer, site.op, site.operands
    results, residuals = split(splice(writer, op.blocks[1], operands), len(op.results))

    def pullback(cotangents: Sparse, totals: dict[int, Accumulator]) -> None:
        given = [writer.or_zeros(cotangents.get(n), results[n]) for n in _outputs(op)]
        found = splice(writer, op.blocks[2], operands + residuals + given)
        for position, total in totals.items():
            total.add(found[position])

    return results, pullback


# The transpose of a linear block is its pullback at any point, such as zero.


def _transpose_jvp(site: CustomSite) -> tuple[list[Value], Pullback]:
    writer, op, operands = site.writer, site.op, site.operands
    inputs = [len(operands) + k for k, n in enumerate(op.wrt) if n in site.wrt]
    outputs = {n: len(op.results) + k for k, n in enumerate(_outputs(op))}
    _prepare_linear(rule := copy_of(op.blocks[1]), inputs, "reverse mode needs a custom_jvp rule")
    zeros = [writer.zeros(operands[n].type) for n in op.wrt]
    results, transpose = linearize(writer, rule, operands + zeros, inputs, outputs.values())

    def pullback(cotangents: Sparse, totals: dict[int, Accumulator]) -> None:
        given = {outputs[n]: cotangent for n, cotangent in cotangents.items()}
        transpose(given, {len(operands) + k: total for k, total in totals.items()})

    return results[: len(op.results)], pullback


def _transpose_vjp(site: CustomSite, tangents: Sparse) -> tuple[list[Value], Sparse]:
    writer, op, operands = site.writer, site.op, site.operands
    results, residuals = split(splice(writer, op.blocks[1], operands), len(op.results))
    arguments = [*operands, *residuals, *(writer.zeros(results[n].type) for n in _outputs(op))]
    inputs = range(len(operands) + len(residuals), len(arguments))
    _prepare_linear(rule := copy_of(op.blocks[2]), inputs, "forward mode needs a custom_vjp backward rule")
    given = {k: tangents[n] for k, n in enumerate(op.wrt) if n in tangents}
    _, found = pull_back(writer, rule, arguments, given, dict.fromkeys(inputs), {})
    return results, dict(zip(_outputs(op), found, strict=True))


def _prepare_linear(block: Block, inputs: Collection[int], need: str) -> None:
    """Require a block to be linear in these arguments, and have its custom_jvp calls on them transposed."""
    activity = Activity(block, inputs, ())
    for op in primitives(block):
        if not (varied := activity.varied_operands(op)) or isinstance(op, ten.CustomVjpOp | ten.LinearOp):
            continue
        if not isinstance(op, ten.RegionOp):
            if not is_linear(op, varied) or not is_inexact(types_of(op.results)[0]):
                name = op.name.removeprefix("ten.")
                raise TransformError(f"{need} that is linear in the derivatives, but it applies {name}", op)
            continue
        if isinstance(op, ten.CustomJvpOp):
            op.wrt, op.regions = (), op.regions[:1]
        first = int(isinstance(op, ten.CondOp | ten.WhileOp))
        carried = (n for n in activity.reached(op, varied) if n < getattr(op, "carries", 0))
        arguments = {*(n - first for n in varied), *carried}
        for inner in op.blocks:
            _prepare_linear(inner, arguments, need)
