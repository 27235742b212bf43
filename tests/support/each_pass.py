"""Checks that no pass changes what a program does, by interpreting the IR after each."""

from collections import defaultdict

import numpy as np
from xdsl.utils.exceptions import InterpretationError

from tenfold.dialects import ten
from tenfold.pipeline import Compilation
from tenfold.runtime.devices.executor import Executor
from tenfold.runtime.devices.memory import Extent, host_bytes
from tenfold.tools.comparison import differences
from tenfold.tools.programs import entry_of, outcome_of

_ENOUGH_ELEMENTS = 5000
"""After calls on this many, no more are noted."""


def check_each_pass(compilation, pipeline, calls, tolerance=0):
    """Verify and interpret the IR after each pass that changes it, on each list of arguments in `calls`.

    Gives the last module.
    """
    function = entry_of(compilation.module("traced"))
    expected, before = [outcome_of(function, arguments) for arguments in calls], None
    for name, module in compilation.after_each_pass([pipeline]):
        if before == (before := _fingerprint(module)):
            continue
        module.verify()
        entry = entry_of(module)
        for arguments, wanted in zip(calls, expected, strict=True):
            try:
                found = outcome_of(entry, arguments)
            except InterpretationError as error:
                raise AssertionError(f"after {name}: {error}") from error
            if _leaves_no_state(function, wanted.error):
                found = found._replace(written=wanted.written)
            problems = differences(found, wanted, arguments, tolerance, tolerance)
            assert not problems, f"after {name}: {'; '.join(problems)}"
    return module


def _fingerprint(module):
    """Tells whether a pass did anything. It holds the ops themselves, which is quicker than printing."""
    return [(op, op.parent, *op.operands, *op.results, *op.properties.values()) for op in module.walk()]


def _leaves_no_state(function, error):
    """Whether the error is that of a `stateless` check, after which the arguments are unspecified."""
    checks = (op for op in function.walk() if isinstance(op, ten.CheckOp) and op.stateless)
    return error is not None and any(str(error).startswith(op.message.partition("{}")[0]) for op in checks)


class CallRecorder:
    """Notes what is compiled from now on, and the arguments that its code is first called with.

    It sees the calls in Triton's interpreter by itself. For the CPU, give `observe` to `guard_every_buffer`.
    """

    def __init__(self, patch, most_calls):
        self._most_calls = most_calls
        self._compilations, self._calls = [], defaultdict(list)
        begin, prepare = Compilation.__init__, Executor.__init__

        def note_compilation(compilation, *args, **kwargs):
            begin(compilation, *args, **kwargs)
            self._compilations.append(compilation)

        def watch_executor(executor, plan, *args, **kwargs):
            prepare(executor, plan, *args, **kwargs)
            execute = executor.execute

            def observed(addresses, sizes):
                extents = zip(
                    (Extent.of_layout(x.at(sizes)) for x in plan.arguments), addresses, strict=False
                )
                self.observe(plan, [_array_at(address, extent) for extent, address in extents])
                return execute(addresses, sizes)

            executor.execute = observed

        patch.setattr(Compilation, "__init__", note_compilation)
        patch.setattr(Executor, "__init__", watch_executor)

    def observe(self, code, arguments):
        calls = self._calls[id(code)]
        if len(calls) < self._most_calls and sum(x.size for call in calls for x in call) < _ENOUGH_ELEMENTS:
            calls.append([x.copy() for x in arguments])

    def check_each_pass(self, tolerance):
        for compilation in self._compilations:
            for pipeline, product in (("cpu", "program"), ("gpu", "launch_plan")):
                if product in vars(compilation) and (calls := self._calls[id(getattr(compilation, product))]):
                    check_each_pass(compilation, pipeline, calls, tolerance)


def _array_at(address, extent):
    if not extent.size:
        return np.empty(extent.shape, extent.dtype)
    return extent.over(host_bytes(address, extent.size))
