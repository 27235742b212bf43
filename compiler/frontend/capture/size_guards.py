"""The steps of a plan that measure a call's symbolic sizes, and hold them to what its trace assumed."""

from collections.abc import Sequence

from tenfold.dialects.affine.sizes import Size, Symbol, as_linear
from tenfold.frontend.capture.dynamic_sizes import CallSizes, Retrace
from tenfold.runtime import plan
from tenfold.runtime.plan import Operand
from tenfold.runtime.sizes import NamedSize, Operator, SizeExpression, combine, evaluate, is_variable
from tenfold.size_expressions import expression, expressions

MOST_SCRATCH_BYTES = 1 << 29


class SizeGuards:
    def __init__(self, sizes: CallSizes) -> None:
        self._sizes = sizes
        self.arrays: list[plan.IsArray] = []
        """With symbolic sizes in place of expressions. They wait until all the sizes are measured."""
        self.integers: list[tuple[Operand, int]] = []

    def _measured_in_arrays(self, *, of_strides: bool = False) -> dict[Symbol, plan.Step]:
        steps: dict[Symbol, plan.Step] = {}
        for array in self.arrays:
            for axis, size in enumerate(array.strides if of_strides else array.shape):
                if linear := as_linear(size):
                    symbol, factor, constant = linear
                    place = array.subject, len(array.shape), of_strides, axis, constant, factor
                    steps.setdefault(symbol, plan.MeasureAxis(NamedSize(symbol.name), *place))
        return steps

    def in_no_shape(self) -> Sequence[Symbol]:
        """Those that only a Python int or a stride gives."""
        measured = self._measured_in_arrays()
        return [symbol for symbol in self._sizes.in_use if symbol not in measured]

    def on_memory(self, scratch_bytes: SizeExpression) -> list[plan.Step]:
        """Constant sizes let more temporaries shrink, and a call that needs so much can afford to compile."""
        if not (self._sizes.is_automatic and is_variable(scratch_bytes)):
            return []
        room = combine(Operator.ADD, MOST_SCRATCH_BYTES, combine(Operator.MULTIPLY, scratch_bytes, -1))
        if evaluate(room, self._sizes.examples_by_name) < 0:
            self._sizes.give_up("symbolic ones would need much memory for temporaries", is_lasting=False)
            raise Retrace
        return [plan.IsNonnegative(room)]

    def steps(self) -> list[plan.Step]:
        measures, conditions = self._measured_in_arrays(), list(self._sizes.conditions())
        others: list[plan.Step] = []
        for number, (subject, size) in enumerate(self.integers):
            if linear := as_linear(size):
                symbol, factor, constant = linear
                measures.setdefault(
                    symbol, plan.MeasureInteger(NamedSize(symbol.name), subject, constant, factor)
                )
            others.append(plan.MeasureInteger(NamedSize(f"#{number}"), subject, 0, 1))
            excess = Size.of(Symbol(f"#{number}")) - size
            conditions += [excess, -excess]
        measures |= {x: y for x, y in self._measured_in_arrays(of_strides=True).items() if x not in measures}
        assert measures.keys() == self._sizes.in_use.keys(), "each symbol is alone in some size"
        return [
            *measures.values(),
            *others,
            *(plan.IsNonnegative(expression(x)) for x in dict.fromkeys(conditions) if type(x) is Size),
            *(x._replace(shape=expressions(x.shape), strides=expressions(x.strides)) for x in self.arrays),
        ]
