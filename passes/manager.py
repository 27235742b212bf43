"""The pass manager: expands pipelines, makes their passes, and runs them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from importlib import import_module
from typing import TypeAlias

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.utils.arg_spec import parse_pipeline
from xdsl.utils.exceptions import PassFailedException

from tenfold.passes import ENTRIES, PIPELINES
from tenfold.runtime.target import Target, host

Step: TypeAlias = str | ModulePass
"""The name of a pipeline, that of a pass with its options, or a pass itself."""


@dataclass(frozen=True)
class TargetPass(ModulePass):
    """A pass whose decisions depend on the machine. The manager gives it the compilation's target."""

    target: Target = field(default_factory=host, init=False, repr=False)


def flatten(steps: Iterable[Step]) -> Iterator[Step]:
    """With each pipeline replaced by its passes."""
    for step in steps:
        yield from flatten(PIPELINES[step]) if isinstance(step, str) and step in PIPELINES else (step,)


def name_of(step: Step) -> str:
    return step.partition("{")[0] if isinstance(step, str) else step.name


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
        yield name_of(step)


def run(module: ModuleOp, steps: Iterable[Step], target: Target | None = None) -> None:
    for _ in after_each(module, steps, target):
        pass


def has_work(step: Step, module: ModuleOp) -> bool:
    """Imports are half of a small first call, so a pass without a subject is not even imported."""
    names = ENTRIES[name_of(step)].subjects if isinstance(step, str) else ()
    subjects = tuple(map(_op_class, names))
    return not subjects or any(isinstance(op, subjects) for op in module.walk())


def _op_class(name: str) -> type:
    dialect, _, kind = name.rpartition(".")
    return getattr(import_module(f"tenfold.dialects.{dialect or 'ten'}"), kind)


def require_lowered(module: ModuleOp, user: str, needs: Iterable[str]) -> None:
    """Refuse IR that one of the passes or pipelines in `needs` has yet to lower."""
    present = {op.name for op in module.walk()}
    for need in needs:
        for step in flatten([need]):
            if left := present.intersection(ENTRIES[name_of(step)].lowers):
                raise PassFailedException(f"{user} cannot take {min(left)}: run {need} first")
