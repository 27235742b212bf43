"""What rewritten code calls, and what code without source gets instead.

Code without source has no hooks in it. It is handed proxies for the modules, classes and objects that
rewritten code would pass through `owner` and `callee`, and so it is followed nearly as far.
"""

from __future__ import annotations

import builtins
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from tenfold.dialects.ten import CheckOp
from tenfold.dialects.ten.external import ERRORS
from tenfold.errors import CompileError
from tenfold.frontend.capture import calls, kinds
from tenfold.frontend.capture.functions import Namespace
from tenfold.frontend.capture.inputs import array_problem
from tenfold.frontend.capture.objects import Instance, Super
from tenfold.frontend.capture.proxies import SPECIAL_METHODS, Handler, handler_of, is_proxy, unwrapped
from tenfold.frontend.capture.source import compares_identities, has_hooks
from tenfold.frontend.tracer import PythonScalar, Tracer

if TYPE_CHECKING:
    from tenfold.frontend.capture.tracing import CapturingTrace

# These look at the frame that calls them.
_INTROSPECTIVE = (locals, globals, vars, dir)


class Hooks:
    def __init__(self, trace: CapturingTrace) -> None:
        self._trace = trace
        self._function_attributes: dict[FunctionType, Any] = {}

    def callee(self, function: Any) -> Callable[..., Any]:
        """What to call in place of `function`."""
        return calls.resolve(self._trace, function)

    def owner(self, value: Any) -> Any:
        """What to read or write an attribute of in place of `value`."""
        kind, outside = type(value), self._trace.outside
        if isinstance(value, Tracer) or is_proxy(value):
            return value
        if kind is np.ndarray:
            return self.operand(value)
        if kind is super:
            return Super(outside, value).proxy
        if kind is FunctionType and (origin := outside.origin_of(value)):
            if value not in self._function_attributes:
                self._function_attributes[value] = Instance(outside, origin).proxy
            return self._function_attributes[value]
        if kind is ModuleType or kinds.is_user_class(value):
            return outside.proxy(value)
        return outside.proxy(value) if kinds.is_user_class(kind) and not isinstance(value, type) else value

    def operand(self, value: Any) -> Any:
        """What an operator, a subscript, a loop or a `with` acts on in place of `value`."""
        if type(value) is np.ndarray:
            return value if array_problem(value) else self._trace.adopt(value)
        return self._trace.outside.proxy(value) if _has_special_methods(type(value)) else value

    def identity(self, value: Any) -> Any:
        """What `is` compares in place of `value`."""
        if type(value) is PythonScalar and value.python_type is bool:
            return bool(value)
        # A library's function is a proxy wherever it comes from, but the other proxies come and go.
        return unwrapped(value)

    def caught(self) -> None:
        """Begins each `except` block. A handler must not turn Tenfold's refusal into another answer."""
        if isinstance(error := sys.exception(), CompileError):
            raise error

    @contextmanager
    def catching(self, *handled: Any) -> Iterator[None]:
        """Surrounds the body of a `try`. Its handlers cannot run when the program does."""
        trace, block = self._trace, self._trace.builder.block
        before = block.last_op
        try:
            yield
        finally:
            op = block.first_op if before is None else before.next_op
            while op is not None:
                if isinstance(op, CheckOp) and issubclass(ERRORS[op.error], handled):
                    holds = trace.builder.wrap(op.operands[0])
                    if trace.peek(holds) is None:
                        raise CompileError(
                            f"This `try` would catch an {op.error} that depends on array data, "
                            "and compiled code cannot run its handler.",
                            "Catch the error outside the compiled function, or test for it with np.where.",
                        )
                    trace.decide(holds)
                op = op.next_op

    def imported(self, *args: Any, **keywords: Any) -> Any:
        """`__import__`. Python's own C code calls this too, but ignores what it gives."""
        return self._trace.outside.proxy(builtins.__import__(*args, **keywords))

    # For handlers and namespaces

    def builtin(self, value: Any) -> Any:
        is_function = callable(value) and not isinstance(value, type) and value not in _INTROSPECTIVE
        return self._trace.outside.proxy(value) if is_function else value

    def handler(self, value: Any) -> Handler | None:
        return handler_of(owner) if is_proxy(owner := self.owner(value)) else None

    def for_frame(self, value: Any, frame: FrameType) -> Any:
        return self.for_code(value, frame.f_code) if type(frame.f_globals) is Namespace else value

    def for_code(self, value: Any, code: CodeType) -> Any:
        """`value` as the user's `code` should see it."""
        if has_hooks(code) or type(value) is FunctionType or is_proxy(value):
            return value
        if not isinstance(value, type):
            return value if isinstance(value, BaseException | tuple | list | dict) else self.owner(value)
        # `except` needs the class itself, and `x.dtype.type is np.float32` would go wrong in silence.
        needs_class = issubclass(value, BaseException) or compares_identities(code)
        if value in (object, super) or not needs_class:
            return self._trace.outside.proxy(value)
        return value if issubclass(value, BaseException) else self.owner(value)


@lru_cache(maxsize=1024)
def _has_special_methods(cls: type) -> bool:
    if not kinds.is_user_class(cls) or issubclass(cls, type):
        return False
    members = (kinds.class_member(cls, name) for name in SPECIAL_METHODS)
    return any(kinds.is_user_function(x) or isinstance(x, kinds.Inlined) for x in members)
