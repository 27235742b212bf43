"""What a pass, or a back end for another library, needs from the compiler.

For a pass: subclass `RewritePass`, `ModulePass` or `TargetPass`. `ten` is the tensor dialect, an `IRBuilder`
emits its ops, and a `Value` is an SSA value with NumPy's operators. `functions`, `made_by`, `operands_of`,
`scalar_constant` and `structure` look at the IR. A size may be symbolic: ask `provably` whether a rewrite is
legal, and take its `hint` for costs.

For a back end: a framework's code is mostly too intricate to be rewritten, so `Unguarded` traces it as it is,
and `Observed` adds guards on what it read. Inside them, `fetch_attribute` and `rely_on` reach the framework's
state, and `active_capture` the trace itself. `keras_tenfold` and `tenfold_tensorcircuit` are built on these.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Protocol

from xdsl.passes import ModulePass

from tenfold.api import DEFAULT_MAX_CACHE, always_compiled
from tenfold.dialects import ten
from tenfold.dialects.affine.sizes import UndecidedError, hint, provably
from tenfold.dialects.ten import IRBuilder, Value
from tenfold.frontend.capture import CapturingTrace
from tenfold.frontend.capture.unguarded import Unguarded, fetch_attribute, rely_on
from tenfold.frontend.observation import Framework, Observed, for_each_example
from tenfold.frontend.sizes import shown
from tenfold.frontend.trace import active_trace, untraced
from tenfold.frontend.tracer import PythonScalar, Tracer, asarray
from tenfold.passes.manager import TargetPass
from tenfold.passes.rewriting import RewritePass, functions, made_by, operands_of, scalar_constant, structure

__all__ = [
    "DEFAULT_MAX_CACHE",
    "Capture",
    "Framework",
    "IRBuilder",
    "ModulePass",
    "Observed",
    "PythonScalar",
    "RewritePass",
    "TargetPass",
    "Tracer",
    "UndecidedError",
    "Unguarded",
    "Value",
    "active_capture",
    "always_compiled",
    "asarray",
    "fetch_attribute",
    "for_each_example",
    "functions",
    "hint",
    "is_tracing",
    "made_by",
    "operands_of",
    "provably",
    "rely_on",
    "scalar_constant",
    "structure",
    "ten",
    "traced_sizes",
    "untraced",
]


class Capture(Protocol):
    """The trace of a compiled or transformed function. It is one object from the trace's start to its end."""

    def call(self, function: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
        """Trace `function` as the user's own code, rewritten and guarded, even from inside `Unguarded`."""

    def outermost(self) -> AbstractContextManager[None]:
        """In this `with` block, ops go into the function's own block, ahead of any open loop or branch."""


def active_capture() -> Capture | None:
    """The trace in progress, if it is that of a compiled or transformed function."""
    trace = active_trace()
    return trace if isinstance(trace, CapturingTrace) else None


def is_tracing() -> bool:
    """Whether arrays are tracers now. That also holds inside a library function that is called eagerly."""
    return active_trace() is not None


def traced_sizes(x: Any) -> Any:
    """A symbolic size as a traced int, and likewise in a shape. Anything else stays as it is."""
    return shown(x)
