"""The pass manager: expands pipelines, makes their passes, and runs them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from itertools import islice
from typing import TypeAlias

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.utils.arg_spec import parse_pipeline
from xdsl.utils.exceptions import PassFailedException, VerifyException

from tenfold.dialects.base import walk
from tenfold.dialects.binding import symbols_in
from tenfold.dialects.data_sizes import binders_in
from tenfold.passes import ENTRIES, PIPELINES
from tenfold.runtime.target import Target, host

Step: TypeAlias = str | ModulePass
"""The name of a pipeline, that of a pass with its options, or a pass itself."""

_FUNCTIONS = frozenset(("ten.func", "loop.func"))


@dataclass(frozen=True)
class TargetPass(ModulePass):
    """A pass whose decisions depend on the machine. The manager gives it the compilation's target."""

    target: Target = field(default_factory=host, init=False, repr=False)


def flatten(steps: Iterable[Step], extensions: Mapping[str, Sequence[Step]] = {}) -> Iterator[Step]:
    """With each pipeline replaced by its passes, and then by those that `extensions` has under its name."""
    for step in steps:
        if isinstance(step, str) and step in PIPELINES:
            yield from flatten((*PIPELINES[step], *extensions.get(step, ())), extensions)
        else:
            yield step


def remaining(passes: Sequence[Step], module: ModuleOp) -> Sequence[Step]:
    """Without those for the dialects that the module has left behind."""
    present, done = {op.name for op in module.ops}, 0
    if "ten.func" in present:
        return passes
    for count, step in enumerate(passes, 1):
        functions = _FUNCTIONS.intersection(ENTRIES[name_of(step)].lowers if isinstance(step, str) else ())
        if functions & present:
            break
        done = count if functions else done
    return passes[done:] if done else ()


def name_of(step: Step) -> str:
    return step.partition("{")[0] if isinstance(step, str) else getattr(step, "name", type(step).__name__)


@cache
def class_of(name: str) -> type[ModulePass]:
    module, _, kind = ENTRIES[name].home.rpartition(".")
    return getattr(import_module(f"tenfold.passes.{module}"), kind)


def create(step: Step, target: Target | None = None) -> ModulePass:
    if isinstance(step, str):
        kind = class_of(name_of(step))
        step = kind.from_spec(*parse_pipeline(step)) if "{" in step else kind()
    if isinstance(step, TargetPass) and target is not None:
        object.__setattr__(step, "target", target)
    return step


def after_each(module: ModuleOp, steps: Iterable[Step], target: Target | None = None) -> Iterator[str]:
    """Run the passes, and yield the name of each when it is done."""
    context = Context()
    for step in flatten(steps):
        if has_work(step, module):
            create(step, target).apply(context, module)
        if not isinstance(step, str):
            _verify(module, step)
        yield name_of(step)


def _verify(module: ModuleOp, culprit: ModulePass) -> None:
    """Generated code trusts its IR, so that of a pass from outside is checked."""
    try:
        for op in module.walk(region_first=True):
            op.verify_()
    except VerifyException as error:
        raise PassFailedException(f"{name_of(culprit)} left invalid IR: {error}") from None


def run(module: ModuleOp, steps: Iterable[Step], target: Target | None = None) -> None:
    for _ in after_each(module, steps, target):
        pass


def has_work(step: Step, module: ModuleOp) -> bool:
    """Imports are half of a small first call, so a pass without a subject is not even imported."""
    if not isinstance(step, str):
        return True
    entry = ENTRIES[name_of(step)]
    if entry.fewest_ops and next(islice(walk(module), entry.fewest_ops - 1, None), None) is None:
        return False
    if entry.needs_sizes and not (any(map(symbols_in, module.ops)) or any(binders_in(module))):
        return False
    subjects = tuple(map(_op_class, entry.subjects))
    return not subjects or any(isinstance(op, subjects) for op in walk(module))


@cache
def _op_class(name: str) -> type:
    dialect, _, kind = name.rpartition(".")
    return getattr(import_module(f"tenfold.dialects.{dialect or 'ten'}"), kind)


def require_lowered(module: ModuleOp, user: str, needs: Iterable[str]) -> None:
    """Refuse IR that one of the passes or pipelines in `needs` has yet to lower."""
    present = {op.name for op in walk(module)}
    for need in needs:
        for step in flatten([need]):
            if left := present.intersection(ENTRIES[name_of(step)].lowers):
                raise PassFailedException(f"{user} cannot take {min(left)}: run {need} first")
