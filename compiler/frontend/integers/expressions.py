"""Ints as lazy expressions, and the ways to get at one: by its limbs, or narrowed to an i64 under a check.

The low limbs of a sum, a product, a left shift or a bitwise operation depend only on the low limbs of its
operands. So these operations just add a node, and cost only what a later use asks of them.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from tenfold.dialects.affine import I64, Interval, hull
from tenfold.dialects.dtypes import INDEX
from tenfold.dialects.ten import CheckOp, IRBuilder, Value
from tenfold.errors import CompileError
from tenfold.frontend.integers import limbs
from tenfold.frontend.integers.limbs import WORD, Limb, Limbs
from tenfold.frontend.integers.widths import MOST_LIMBS, limb_count, limb_range, saturated
from tenfold.frontend.trace import Trace, current_trace

TOO_LARGE = "this run-time int must fit 64 bits"
TOO_WIDE = "this run-time int has outgrown the bits that were set aside for it"
NO_INVERSE = "the exponent of pow(base, exponent, modulus) must not be negative if it depends on array data"
LIMITS = TOO_LARGE, TOO_WIDE, NO_INVERSE
"""The messages of the errors that Python itself would not raise."""

POWER_LIMBS = 2
"""A power with a run-time exponent takes a multiplication or two for each bit of that, so it gets few."""

IN_PYTHON: dict[str, Callable[..., int]] = {
    "add": operator.add, "subtract": operator.sub, "multiply": operator.mul, "power": operator.pow,
    "left_shift": operator.lshift, "bitwise_and": operator.and_, "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
}  # fmt: skip
"""The lazy operations, by the names of their primitives."""

FALLBACKS: WeakKeyDictionary[Trace, Callable[[], CompileError]] = WeakKeyDictionary()
"""For a trace that could be repeated with more of its ints as constants, the error that asks for that."""


@dataclass(eq=False, slots=True)
class Expression:
    """A constant, a leaf whose limbs are at hand, the whole part of a float, or a lazy operation."""

    interval: Interval
    word: Value | int
    """The constant. Otherwise an i64 with the int's low 64 bits, or see `word_wraps`."""
    upper: tuple[Limb, ...] = ()
    """A leaf's other limbs."""
    whole: Value | None = None
    """The f64 that it equals."""
    function: str = ""
    operands: tuple[Expression, ...] = ()

    word_wraps: bool = True
    """A float that is out of range does not wrap. `word` is then right only if every step fits an i64."""
    capacity: int = MOST_LIMBS
    """How many limbs a use of the whole int may take, if the interval is unbounded."""
    is_checked: bool = False
    """The op that makes a counter's `word` is followed by a check for overflow."""

    # Guesses at what the program means. They decide what is checked, and never what is computed.
    is_wide: bool = False
    """It is meant to pass an i64. Others may do so only because an operand's range is not known."""
    is_element: bool = False
    """It was an int64 of NumPy's. A program adds such as Python ints so that the sum may not wrap."""
    is_modest: bool = False
    """A counter, `int(x)` or `2**k`. In a loop or a branch, it is taken to fit an i64."""
    is_reduced: bool = False
    """It was cut down from more than an i64, so a loop that carries it gains from knowing its interval."""

    @classmethod
    def constant(cls, number: int) -> Expression:
        return cls(interval := Interval(number, number), number, is_wide=not interval.within(I64))

    @classmethod
    def of_limbs(cls, parts: Limbs, interval: Interval, **guesses: Any) -> Expression:
        return cls(interval, limbs.as_signed(parts[0]), tuple(parts[1 : limb_count(interval)]), **guesses)

    @property
    def fits(self) -> bool:
        """Whether it is sure to fit an i64."""
        return self.interval.within(I64)

    @property
    def number(self) -> int | None:
        """What it is, if that is certain."""
        return self.interval.low if self.interval.low == self.interval.high else None

    def low_word(self) -> Value:
        if isinstance(self.word, Value):
            return self.word
        return current_trace().builder.constant((self.word - I64.low) % 2**64 + I64.low, INDEX)


def postorder(root: Expression, is_done: Callable[[Expression], bool]) -> Iterator[Expression]:
    """The nodes that are not done, each after its operands. They may lie too deep to recurse."""
    seen: set[Expression] = set()
    pending = [(root, False)]
    while pending:
        node, operands_done = pending.pop()
        if operands_done:
            yield node
        elif node not in seen and not is_done(node):
            seen.add(node)
            pending += [(node, True), *((x, False) for x in reversed(node.operands))]


def _memo() -> dict[Any, Any]:
    """What has been emitted where the current block can see it."""
    return current_trace().memo


def _require(fits: Value, message: str) -> None:
    trace = current_trace()
    if trace in FALLBACKS and (known := trace.peek(fits)) is not None and not known.array:
        raise FALLBACKS[trace]()
    trace.require(fits, OverflowError, message)


# Limbs


def limbs_of(x: Expression, count: int) -> list[Limb]:
    """`x` modulo `2 ** (64 * count)`."""
    memo = _memo()

    def needed(node: Expression) -> int:
        return min(count, limb_count(node.interval)) if node.interval.is_bounded else count

    def is_done(node: Expression) -> bool:
        return len(memo.get(node, ())) >= needed(node) or _is_at_hand(node, needed(node))

    def computed(node: Expression, wanted: int) -> list[Limb]:
        if isinstance(node.word, int):
            return limbs.constant(node.word, wanted)
        if len(memo.get(node, ())) < needed(node):
            memo[node] = [node.word.cast(WORD), *node.upper][: needed(node)]
        return limbs.resized(memo[node], wanted, node.interval.is_signed)

    for node in postorder(x, is_done):
        memo[node] = _limbs_of_step(node, needed(node), computed)
    return computed(x, count)


def _is_at_hand(x: Expression, count: int) -> bool:
    return x.word_wraps and (count == 1 or not x.operands)


def _limbs_of_step(x: Expression, count: int, get: Callable[[Expression, int], list[Limb]]) -> list[Limb]:
    if x.whole is not None:
        is_negative = (x.whole < 0).select(limbs.as_value(limbs.ONES), 0)
        return limbs.negated(limbs.from_float(abs(x.whole), count), is_negative)
    a, b = x.operands
    match x.function:
        case "add" | "subtract" | "multiply":
            return getattr(limbs, x.function)(get(a, count), get(b, count))
        case "left_shift":
            return limbs.shifted(get(a, count), get(b, 1)[0], count, 1)
        case "power" if count == 1:
            return [limbs.apply("power", get(a, 1)[0], get(b, 1)[0])]
        case "power":
            if not x.interval.is_bounded:
                _require(_is_within_capacity(x), TOO_WIDE)
            # Only 0, 1 and -1 can have a larger exponent than this, and then its parity is all that counts.
            exponent, most = b.low_word(), 64 * POWER_LIMBS - 2
            exponent = exponent.apply("minimum", (exponent & 1) + most)
            result = limbs.power(get(a, POWER_LIMBS), exponent, min(b.interval.high, most).bit_length())
            return limbs.resized(result, count, True)
    return limbs.bitwise(x.function, get(a, count), get(b, count))


def all_limbs(x: Expression) -> list[Limb]:
    return limbs_of(x, limb_count(x.interval))


def magnitude_of(x: Expression) -> list[Limb]:
    """`abs(x)`, unsigned."""
    if not x.interval.is_signed:
        return all_limbs(x)
    parts = all_limbs(x)
    return limbs.negated(parts, limbs.sign(parts[-1]))[: limb_count(Interval(0, x.interval.magnitude))]


# Unbounded ints


def _size(x: Expression) -> Value:
    """An f64 that is at least `abs(x)`, but for roundings."""
    memo = _memo()
    for node in postorder(x, lambda node: ("size", node) in memo):
        sizes = [memo["size", operand] for operand in node.operands]
        if isinstance(node.word, int):
            size = current_trace().builder.constant(float(saturated(Interval(0, abs(node.word))).high))
        elif node.whole is not None:
            size = abs(node.whole)
        elif not sizes:
            size = abs(node.word.cast(np.float64)) if node.fits else limbs.estimate(magnitude_of(node))
        elif node.function == "left_shift":
            size = sizes[0].apply("ldexp", node.operands[1].low_word())
        else:
            size = sizes[0].apply(
                node.function if node.function in ("multiply", "power") else "add", sizes[1]
            )
        memo["size", node] = size
    return memo["size", x]


def _is_within_capacity(x: Expression) -> Value:
    return _size(x) < 2.0 ** (64 * x.capacity - 1) * (1 - 2.0**-20)


def room_for(x: Expression) -> Interval:
    """The interval that `bounded` gives it."""
    return x.interval if x.interval.is_bounded else x.interval.clipped(limb_range(x.capacity, True))


def bounded(x: Expression) -> Expression:
    """The same int with a finite interval. Beyond its capacity that is a constant, or else an error."""
    if x.interval.is_bounded:
        return x
    trace, holds = current_trace(), _is_within_capacity(x)
    if trace.sources(holds) is None:
        _require(holds, TOO_WIDE)
    elif not trace.decide(holds):
        return Expression.constant(demand(x))
    return Expression.of_limbs(limbs_of(x, x.capacity), room_for(x), is_wide=x.is_wide)


# In Python


def from_words(is_signed: bool, *words: int) -> int:
    """The int with these limbs, each given as an i64."""
    top = words[-1] if is_signed else words[-1] & limbs.ONES
    return reduce(lambda upper, word: upper << 64 | word & limbs.ONES, words[-2::-1], top)


def formula(
    x: Expression, is_input: Callable[[Expression], bool]
) -> tuple[Callable[..., int], list[Expression]]:
    """A function that computes `x` with Python's ints, and the nodes whose values it takes."""
    steps = list(postorder(x, is_input))
    inputs = list(dict.fromkeys(y for y in (x, *(y for step in steps for y in step.operands)) if is_input(y)))
    places = {node: k for k, node in enumerate((*inputs, *steps))}
    calls = [(IN_PYTHON[step.function], [places[y] for y in step.operands]) for step in steps]

    def compute(*given: float) -> int:
        numbers: Any = list(map(int, given))
        for function, (a, b) in calls:
            numbers.append(function(numbers[a], numbers[b]))
        return numbers[-1]

    return compute, inputs


def inputs_of(x: Expression) -> list[Value]:
    """The values on which it depends."""
    parts = (part for y in postorder(x, lambda _: False) if not y.operands for part in (y.word, *y.upper))
    return [part for part in parts if isinstance(part, Value)]


def demand(x: Expression) -> int:
    """What `x` is on the call being traced, on which the trace then relies."""
    trace = current_trace()

    def leaf(y: Expression) -> Any:
        if y.whole is not None:
            return trace.demand(y.whole).item()
        if isinstance(y.word, int):
            return y.word
        words = (part if isinstance(part, int) else trace.demand(part).item() for part in (y.word, *y.upper))
        return from_words(y.interval.is_signed, *(word - (word >> 63 > 0) * 2**64 for word in words))

    compute, leaves = formula(x, lambda y: not y.operands)
    return compute(*map(leaf, leaves))


# Narrowing


def lies_in(x: Expression, room: Interval) -> Value:
    """Whether a bounded `x` lies in `room`, which is all that some limbs can hold."""
    if x.interval.within(room):
        return current_trace().builder.constant(True)
    kept, count = limb_count(room), limb_count(hull([x.interval, room]))
    parts = limbs_of(x, count)
    extended = limbs.resized(parts[:kept], count, room.is_signed)
    return limbs.equal(parts[kept:], extended[kept:])


def narrowed(x: Expression, room: Interval = I64, message: str = TOO_LARGE) -> Expression:
    """The same int, with OverflowError unless it lies in `room`, which is all that some limbs can hold."""
    if x.interval.within(room):
        return x
    is_one_step = x.whole is not None or (bool(x.operands) and all(y.fits for y in x.operands))
    if room == I64 and (is_one_step or x.is_modest or not (x.interval.is_bounded or x.is_wide)):
        return narrowed_by_steps(x)
    memo = _memo()
    if (x, room) not in memo:
        whole = bounded(x)
        _require(lies_in(whole, room), message)
        interval = x.interval.clipped(room)
        if whole.word_wraps and interval.within(I64):
            memo[x, room] = Expression(interval, whole.low_word())
        else:
            parts = limbs_of(whole, limb_count(room))
            memo[x, room] = Expression.of_limbs(parts, interval, is_wide=x.is_wide)
    return memo[x, room]


def narrowed_by_steps(x: Expression) -> Expression:
    """Like `narrowed`, with every step on the way held to an i64 too. The words are then plain arithmetic."""
    memo = _memo()
    for node in postorder(x, lambda node: node.fits or ("fits", node) in memo):
        if node.whole is not None:
            _require((node.whole >= -(2.0**63)) & (node.whole < 2.0**63), TOO_LARGE)
        elif not node.operands:
            _require(lies_in(node, I64), TOO_LARGE)
        elif node.is_modest and node.interval.is_bounded:
            _check_where_made(node)
        elif node.function in _STEP_FITS:
            words: Sequence[Value] = [y.low_word() for y in (node, *node.operands)]
            _require(_STEP_FITS[node.function](*words), TOO_LARGE)
        memo["fits", node] = True
    return Expression(x.interval.clipped(I64), x.low_word())


def _check_where_made(counter: Expression) -> None:
    """A check at each use of `n - 1` would hinder the passes that work on loops and branches."""
    if not counter.is_checked:
        op = counter.low_word().handle.owner
        builder = IRBuilder(op.parent, before=op.next_op)
        builder.location, counter.is_checked = op.location, True
        words = map(builder.wrap, (*op.results, *op.operands))
        fits = _STEP_FITS[counter.function](*words)
        # The frame state in force back there may be older than the writes, and would keep old arrays alive.
        builder.emit(CheckOp, [fits], error="OverflowError", message=TOO_LARGE, stateless=True)


def _near(result: Value, function: str, a: Value, b: Value) -> Value:
    """A result that wrapped is at least 2**64 away from the same computation in floats."""
    estimate = a.cast(np.float64).apply(function, b.cast(np.float64))
    return abs(result.cast(np.float64) - estimate) < 2.0**63


_STEP_FITS: dict[str, Callable[..., Value]] = {
    "add": lambda total, a, b: ((a ^ total) & (b ^ total)) >= 0,
    "subtract": lambda gap, a, b: ((a ^ b) & (a ^ gap)) >= 0,
    "multiply": lambda product, a, b: _near(product, "multiply", a, b),
    "power": lambda result, a, b: _near(result, "power", a, b),
    "left_shift": lambda shifted, a, count: (shifted >> count).equal(a),
}
