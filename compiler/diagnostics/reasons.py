"""Why a function was compiled again, from the differences between the guards of two compilations."""

import reprlib
from collections.abc import Sequence
from types import CodeType
from typing import Any, NamedTuple, cast

from tenfold.dialects.dtypes import NAMES
from tenfold.dialects.types import dense_strides
from tenfold.frontend.capture.specialisation import Signature
from tenfold.runtime import plan
from tenfold.runtime.plan import Accessor, Constant, Operand, Register

_MOST_SHOWN, _MOST_ARGUMENTS = 3, 8
_PARTS_OF_FUNCTIONS = (Accessor.CODE, Accessor.GLOBALS, Accessor.CLOSURE)
_READ_BY_NAME = (Accessor.CELL_CONTENTS, *_PARTS_OF_FUNCTIONS)

_repr = reprlib.Repr()
_repr.maxother = _repr.maxstring = 60


class _Fact(NamedTuple):
    """What the guards say about one object."""

    text: str
    identity: object = None
    """Tells apart what reads the same."""


def reason(new: Signature, earlier: Sequence[Signature]) -> str:
    """As a clause, against the earlier signature that is most like the new one."""
    if not earlier:
        return "first call"
    now = _facts(new)
    changes = min((_changes(old, _facts(old), new, now) for old in reversed(earlier)), key=len)
    more = len(changes) - _MOST_SHOWN
    return "; ".join(changes[:_MOST_SHOWN] + [f"and {more} more"] * (more > 0))


def arguments(signature: Signature) -> str:
    """As `x: f32[8], params: dict`."""
    facts, names = _facts(signature), [signature.names[x] for x in _argument_registers(signature)]
    shown = [f"{name}: {facts.get(f'argument {name}', _Fact('?')).text}" for name in names]
    return ", ".join(shown[:_MOST_ARGUMENTS] + ["..."] * (len(shown) > _MOST_ARGUMENTS))


def _argument_registers(signature: Signature) -> list[Register]:
    return [Register(plan.KEYWORDS.number + 1 + position) for position in range(sum(signature.counts))]


def _changes(old: Signature, before: dict[str, _Fact], new: Signature, now: dict[str, _Fact]) -> list[str]:
    changes = []
    if old.counts != new.counts:
        forms = (
            f"{positional} by position and {keywords} by keyword"
            for positional, keywords in (old.counts, new.counts)
        )
        changes.append("the arguments: {} became {}".format(*forms))
    for name, fact in now.items():
        if (was := before.get(name, fact)) != fact:
            is_lookalike = was.text == fact.text
            changes.append(
                f"{name} is another object" if is_lookalike else f"{name}: {was.text} became {fact.text}"
            )
    if changes:
        return changes
    if _sharing(old) != _sharing(new):
        return ["its arrays or objects share memory in another way"]
    if new.conditions:
        return [f"a condition on {', '.join(new.conditions)} came out differently"]
    return ["it reads other things than before, or its code had left the cache"]


def _sharing(signature: Signature) -> list[Any]:
    steps = signature.guards
    aliases = [x for x in steps if isinstance(x, plan.Is) and isinstance(x.other, Register)]
    overlaps = [x.counts for x in steps if isinstance(x, plan.Overlaps)]
    return [*aliases, *overlaps, *(x for x in steps if isinstance(x, plan.Distance | plan.Occurs))]


def _facts(signature: Signature) -> dict[str, _Fact]:
    """An object's later guards are the more exact, and replace the earlier."""
    names: dict[Operand, str] = {plan.KEYWORDS: "the keywords", **signature.names}
    for register in _argument_registers(signature):
        names[register] = f"argument {names[register]}"
    facts: dict[str, _Fact] = {}
    for step in signature.guards:
        match step:
            case plan.Fetch(into, accessor, owner) if accessor in _PARTS_OF_FUNCTIONS:
                names[into] = f"the {names[into]} of {names.get(owner, 'the function')}"
            case plan.Fetch(into, accessor, owner) | plan.FetchAt(into, accessor, owner):
                if accessor not in _READ_BY_NAME and names.get(owner, "").startswith("argument "):
                    names[into] = f"argument {names[into]}"
            case _ if (fact := _fact(step)) and (name := names.get(cast(Operand, step[0]))):
                is_length = isinstance(step, plan.HasLength) and name in facts
                facts[name] = _Fact(f"{facts[name].text} of {fact.text}") if is_length else fact
    return facts


def _fact(step: plan.Step) -> _Fact | None:
    match step:
        case plan.IsArray():
            return _Fact(_array(step))
        case plan.HasType(_, Constant(kind)):
            return _Fact(kind.__name__, id(kind))
        case plan.HasLength(_, length):
            return _Fact(f"{length} item{'s' * (length != 1)}")
        case plan.Equals(_, Constant(value)) | plan.HasBits(_, Constant(value)):
            return _Fact(_repr.repr(value), repr(value))
        case plan.Is(_, Constant(value)):
            return _Fact(_object(value), id(value))
    return None


def _object(value: object) -> str:
    if isinstance(value, CodeType):
        return f"{value.co_name} (line {value.co_firstlineno})"
    if value is plan.MISSING:
        return "undefined"
    return (
        _repr.repr(value)
        if isinstance(value, bool | None)
        else getattr(value, "__name__", None) or str(getattr(value, "name", type(value).__name__))
    )


def _array(guard: plan.IsArray) -> str:
    dtype, kind = guard.dtype.value, guard.type.value.__name__
    text = f"{NAMES.get(dtype, dtype)}[{', '.join(map(str, guard.shape))}]"
    axes = zip(guard.shape, guard.strides, dense_strides(guard.shape), strict=True)
    is_dense = all(size == 1 or stride == dense * dtype.itemsize for size, stride, dense in axes)
    qualities = {
        "read-only": not guard.flags & plan.WRITEABLE,
        "unaligned": not guard.flags & plan.ALIGNED,
        kind: kind != "ndarray",
    }
    text = " ".join([*(word for word, holds in qualities.items() if holds), text])
    return text if is_dense or 0 in guard.shape else f"{text} with strides {guard.strides}"
