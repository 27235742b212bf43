"""The Triton back end of the element recipes."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tenfold.codegen.elements import RECIPES, ElementBuilder, Values, is_narrow_float
from tenfold.codegen.elements.toolkit import bits_of, format_of, shared
from tenfold.codegen.triton import instructions
from tenfold.codegen.triton.instructions import Term, libdevice_function, type_name
from tenfold.codegen.triton.source import Module, SourceFunction
from tenfold.dialects.dtypes import BOOL, NAMES, DType, kind, real_dtype
from tenfold.dialects.ten import ElementwiseOp, Primitive, Value
from tenfold.dialects.ten.primitive import as_tuple
from tenfold.dialects.types import array_type

_LONGEST_INLINED_RECIPE = 8
_NOUNS = {
    "add": "total", "subtract": "difference", "multiply": "product", "divide": "quotient", "select": "chosen",
    "cast": "converted", "bitcast": "bits", "fma": "total",
}  # fmt: skip


class Helper(NamedTuple):
    function: SourceFunction
    takes: list[bool]
    """Which parts of the operands are its arguments."""
    results: Values
    """The axes of their terms are the positions of the parameters that they take their shape from."""


@dataclass
class ModuleContext:
    """What the functions of one module share."""

    fastmath: bool
    module: Module = field(default_factory=Module)
    helpers: dict[Hashable, Helper] = field(default_factory=dict)
    needs_strict_arithmetic: bool = False


def terms_of(values: Iterable[Value]) -> list[Term]:
    return [term for value in values for term in value.handle]


def texts_of(values: Iterable[Value]) -> list[str]:
    return [term.text for term in terms_of(values)]


def _spanned(terms: Iterable[Term]) -> frozenset[int]:
    return frozenset().union(*(term.axes for term in terms))


class TritonBuilder(ElementBuilder):
    """Writes elementwise primitives into `code`. A handle is one `Term`, or two for a complex number.

    Long recipes become functions, which take tiles of any shape.
    """

    has_fma = True

    def __init__(self, context: ModuleContext, code: SourceFunction, *, may_branch: bool = True) -> None:
        self.context, self.code, self.may_branch = context, code, may_branch
        self._widest: Term | None = None

    def wrap(self, terms: Iterable[Term], dtype: DType) -> Value:
        return Value(self, tuple(terms), array_type((), dtype))

    def regrouped(self, terms: Iterable[Term], like: Iterable[Value]) -> Values:
        rest = iter(terms)
        return tuple(self.wrap([next(rest) for _ in value.handle], value.dtype) for value in like)

    def _let(self, name: str, expression: str, operands: Iterable[Term]) -> Term:
        return Term(self.code.let(_NOUNS.get(name, name), expression), _spanned(operands))

    # Instructions

    def literal(self, number: np.generic) -> Value:
        parts = (number.real, number.imag) if isinstance(number, np.complexfloating) else (number,)
        return self.wrap(map(instructions.literal, parts), number.dtype)

    def known(self, value: Value) -> Any:
        return value.handle[0].number if len(value.handle) == 1 else None

    def emit(self, op: type[Primitive], operands: Sequence[Value], **parameters: Any) -> Values:
        if self.recipe_depth or not issubclass(op, ElementwiseOp):
            return super().emit(op, operands, **parameters)
        # Recipes were tuned on each other's errors, so only the user's own ops go to the library.
        if (result := self._from_library(op.function, operands)) is not None:
            return (result,)
        recipe = RECIPES.get((op.function, kind(operands[0].dtype)))
        if recipe and not is_narrow_float(operands[0].dtype):
            helper = self.helper(op.function, recipe, operands, parameters, specialise=True)
            if len(helper.function) > _LONGEST_INLINED_RECIPE or not helper.function.is_straight:
                self.context.needs_strict_arithmetic = True
                return self._call(helper, operands)
        return super().emit(op, operands, **parameters)

    def _from_library(self, name: str, operands: Sequence[Value]) -> Value | None:
        if (function := libdevice_function(name, operands[0].dtype)) is None:
            return None
        called = self._let(name, f"{function}({', '.join(texts_of(operands))})", terms_of(operands))
        return self.wrap([called], operands[0].dtype)

    def instruction(self, name: str, *operands: Value, dtype: DType | None = None) -> Value:
        first, *others = operands
        dtype = first.dtype if dtype is None else dtype
        match name:
            case "real":
                terms = first.handle[:1]
            case "imag":
                terms = first.handle[1:]
            case "complex":
                terms = terms_of(operands)
            case "select":
                choices = [(*first.handle, *pair) for pair in zip(*(x.handle for x in others), strict=True)]
                terms = [self._let(name, instructions.select(*choice), choice) for choice in choices]
            case "bitcast" if (number := self.known(first)) is not None and dtype.kind in "iu":
                return self.literal(number.view(dtype))
            case "bitcast":
                text = f"{first.handle[0].text}.to({type_name(dtype)}, bitcast=True)"
                terms = [self._let(name, text, first.handle)]
            case "cast":
                return self._cast(first, dtype)
            case "negative" if dtype.kind == "c":
                return (-first.apply("real")).apply("complex", -first.apply("imag"))
            case "negative" if dtype.kind == "f":
                return _negative(first) if (number := self.known(first)) is None else self.literal(-number)
            case _:
                # The complex primitives that have no recipe treat both parts alike.
                part, approximate = real_dtype(first.dtype), self.context.fastmath and not self.recipe_depth
                groups = zip(*(operand.handle for operand in operands), strict=True)
                terms = [self._let(name, instructions.operate(name, part, g, approximate), g) for g in groups]
        return self.wrap(terms, dtype)

    def _cast(self, x: Value, dtype: DType) -> Value:
        if is_narrow_float(x.dtype) and dtype != np.float32:
            return self._cast(self.converted(x, np.float32), dtype)
        if kind(x.dtype) == "f" and dtype.kind in "iu":
            whole = _unsigned_whole_part if dtype == np.uint64 else _whole_part
            wide = np.dtype(np.int64 if dtype.itemsize == 8 or dtype == np.uint32 else np.int32)
            (x,) = self._call(self.helper(whole.__name__.strip("_"), whole, [x], {"dtype": wide}), [x])
        return self.converted(x, dtype)

    def converted(self, x: Value, dtype: Any) -> Value:
        """Triton's own conversion, which is undefined for a float that does not fit an integer."""
        if x.dtype == (dtype := np.dtype(dtype)):
            return x
        return self.wrap([self._let("cast", f"{x.handle[0].text}.to({type_name(dtype)})", x.handle)], dtype)

    def lookup(self, table: NDArray[Any], index: Value) -> Value:
        entries, bit = list(map(self.literal, table)), 1
        while len(entries) > 1:
            is_even = (index & bit).equal(0)
            entries, bit = list(map(is_even.select, entries[::2], entries[1::2])), 2 * bit
        return entries[0]

    # Control flow. It is uniform over a tile, and occurs only inside helpers.

    def _any(self, condition: Value) -> str:
        # Adding a tensor makes a scalar one too.
        return f"tl.max({condition.handle[0].text}.to(tl.int32) + tl.zeros((1,), tl.int32)) > 0"

    def _variables(self, values: Values, hint: str) -> Values:
        """Copies that may be assigned to. Triton lets no variable change its shape, so they are widest."""
        widest, copies = self._widest or Term("tl.full((), 0, tl.int1)"), []
        for term in terms_of(values):
            text = term.text if term.axes >= widest.axes else f"tl.broadcast({term.text}, {widest.text})[0]"
            copies.append(Term(self.code.variable(hint), widest.axes))
            self.code.assign([copies[-1].text], [text])
        return self.regrouped(copies, values)

    def when_any(self, condition: Value, rare: Callable[[], Values], usual: Values) -> Values:
        if not self.may_branch:
            return tuple(map(condition.select, rare(), usual))
        results = self._variables(usual, "result")
        with self.code.nested(f"if {self._any(condition)}"):
            self.code.assign(texts_of(results), texts_of(map(condition.select, rare(), results)))
        return results

    def while_any(
        self, unfinished: Callable[..., Value], step: Callable[..., Values], state: Values
    ) -> Values:
        assert self.may_branch, "a reduction cannot loop while it combines two lanes"
        state = self._variables(state, "state")
        (active,) = self._variables((unfinished(*state),), "active")
        with self.code.nested(f"while {self._any(active)}"):
            self.code.assign(texts_of(state), texts_of(map(active.select, step(*state), state)))
            self.code.assign(texts_of([active]), texts_of([unfinished(*state)]))
        return state

    # Functions

    def call(self, function: Callable[..., Any], operands: Values, *, inline: bool) -> Any:
        name = function.__name__.strip("_")
        if name == "general_power" and (result := self._from_library(name, operands)) is not None:
            return result
        self.context.needs_strict_arithmetic |= function.__module__ != __name__
        results = self._call(self.helper(name, function, operands), operands)
        return results[0] if len(results) == 1 else results

    def _call(self, helper: Helper, operands: Sequence[Value]) -> Values:
        arguments = list(compress(terms_of(operands), helper.takes))
        call = f"{helper.function.name}({', '.join(term.text for term in arguments)})"
        returned = terms_of(helper.results)
        if len(returned) == 1:
            names = [self.code.let("result", call)]
        else:
            self.code.assign(names := [self.code.variable("part") for _ in returned], [call])
        axes = (_spanned(arguments[position] for position in term.axes) for term in returned)
        return self.regrouped(map(Term, names, axes), helper.results)

    def helper(
        self,
        name: str,
        function: Callable[..., Any],
        operands: Sequence[Value],
        parameters: Mapping[str, DType] = {},
        *,
        specialise: bool = False,
    ) -> Helper:
        """`function` as a Triton function. With `specialise`, literal operands are part of it."""
        fixed = [term if specialise and term.number is not None else None for term in terms_of(operands)]
        dtypes = [*(operand.dtype for operand in operands), *parameters.values()]
        key = (name, function.__code__, *dtypes, *(term and term.text for term in fixed), self.may_branch)
        if key not in self.context.helpers:
            code = self.context.module.helper(
                "_".join([name, *dict.fromkeys(map(NAMES.__getitem__, dtypes))])
            )
            inner = TritonBuilder(self.context, code, may_branch=self.may_branch)
            inner.recipe_depth = 1
            given = inner.regrouped([term or inner._parameter() for term in fixed], operands)
            results = as_tuple(function(*given, **parameters))
            code.do(f"return {', '.join(texts_of(results))}")
            self.context.helpers[key] = Helper(code, [term is None for term in fixed], results)
        return self.context.helpers[key]

    def _parameter(self) -> Term:
        position = len(self.code.parameters)
        term = Term(self.code.parameter("xyzw"[position % 4]), frozenset([position]))
        if self._widest is None:
            self._widest = term
        else:
            both = self._widest, term
            self._widest = self._let("widest", f"tl.broadcast({both[0].text}, {term.text})[0]", both)
        return term


@shared
def _negative(x: Value) -> Value:
    """Triton 3.6 subtracts from zero, which gets the sign of zero wrong."""
    return (bits_of(x) ^ format_of(x).bits(-0.0)).bitcast(x.dtype)


def _whole_part(x: Value, *, dtype: DType) -> Value:
    """What does not fit becomes the lowest integer, as it does in NumPy on x86."""
    assert isinstance(x.builder, TritonBuilder)
    lowest = np.iinfo(dtype).min
    return (abs(x) < -float(lowest)).select(x.builder.converted(x, dtype), lowest)


def _unsigned_whole_part(x: Value, *, dtype: DType) -> Value:
    upper_half = _whole_part(x - 2.0**63, dtype=dtype) ^ np.iinfo(dtype).min
    return (x >= 2.0**63).select(upper_half, _whole_part(x, dtype=dtype))


def memory_dtype(dtype: DType) -> DType:
    """What a pointer to elements of `dtype` points at."""
    return np.dtype(np.uint8) if dtype == BOOL else real_dtype(dtype)
