"""Symbolic sizes in a kernel. Each name is an i64 parameter, after the pointers."""

from collections.abc import Sequence

from tenfold.codegen.triton.source import SourceFunction
from tenfold.dialects.affine.sizes import Size
from tenfold.dialects.dtypes import INDEX, DType
from tenfold.runtime.sizes import Arithmetic, NamedSize, Operator, SizeExpression
from tenfold.size_expressions import expression

_FORMS = {
    Operator.ADD: "({} + {})",
    Operator.MULTIPLY: "({} * {})",
    Operator.DIVIDE: "({} // {})",
    Operator.MAXIMUM: "tl.maximum({}, {})",
}


class SizeParameters:
    def __init__(self, code: SourceFunction, names: Sequence[str], offsets: DType) -> None:
        self._code, self._offsets = code, offsets
        self._parameters = {name: code.parameter(f"size_{name}") for name in names}

    def __call__(self, size: int) -> str:
        """A number, or a variable of the type of the kernel's offsets."""
        if type(size) is not Size:
            return str(size)
        return (
            self.wide(size)
            if self._offsets == INDEX
            else self._code.let("size", f"{self.wide(size)}.to(tl.int32)")
        )

    def wide(self, size: int) -> str:
        text = self._text(expression(size))
        return text if text in self._parameters.values() else self._code.let("size", text)

    def _text(self, size: SizeExpression) -> str:
        match size:
            case NamedSize(name):
                return self._parameters[name]
            case Arithmetic(operator, left, right):
                may_be_zero = operator == Operator.DIVIDE and not isinstance(right, int)
                second = f"tl.maximum({self._text(right)}, 1)" if may_be_zero else self._text(right)
                return _FORMS[Operator(operator)].format(self._text(left), second)
        return str(size)
