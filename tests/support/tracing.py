"""Traces a function on bare tracers and interprets the IR, to test traced arrays alone."""

import warnings

import numpy as np
from xdsl.ir import Block

from support.agreement import assert_same, clone
from tenfold.dialects import ten
from tenfold.dialects.types import array_type
from tenfold.frontend.partial_evaluation import PartialEvaluator
from tenfold.frontend.registry import lookup
from tenfold.frontend.scalars import scalar_input
from tenfold.frontend.storage import Storage
from tenfold.frontend.trace import Trace, TracingBuilder, active_trace
from tenfold.frontend.tracer import PythonScalar, Scalar, Tracer


class Recording(Trace):
    """The trace of one call. Calling it gives the results and the array arguments afterwards."""

    def __init__(self, function, *args):
        block = Block(arg_types=[array_type(np.shape(x), np.asarray(x).dtype) for x in args])
        super().__init__(TracingBuilder(block))
        self.specialised, self.pins, self.args = set(), [], args
        values = map(self.builder.wrap, block.args)
        with self:
            inputs = [
                Tracer.of(Storage(value, x.strides, x.flags.writeable))
                if isinstance(x, np.ndarray)
                else scalar_input(value, x, position)
                for position, (x, value) in enumerate(zip(args, values, strict=True))
            ]
            self.outcome = function(*inputs), [x for x in inputs if not isinstance(x, Scalar)]
            self.tracers = []
            _map_tracers(self.tracers.append, self.outcome)
            block.add_op(ten.ReturnOp.make([x.read().handle for x in self.tracers]))
        self.function = ten.FuncOp.around("recorded", block)
        self.function.verify()

    def needed_size(self, value):
        evaluator = PartialEvaluator()
        for argument, x in zip(self.builder.block.args, self.args, strict=True):
            evaluator.add_input(argument, np.asarray(x), "argument")
        return int(evaluator.evaluate(value.handle).array)

    def specialise(self, sources):
        self.specialised |= sources

    def specialise_value(self, value, sources):
        self.pins.append((self.formula(value), self.peek(value).array.item()))

    def pins_hold(self, *args):
        return all(formula(dict(enumerate(args))) == outcome for formula, outcome in self.pins)

    def count(self, op):
        return sum(isinstance(found, op) for found in self.function.body.ops)

    def __call__(self, *args):
        arrays = iter(ten.interpret(self.function, args))

        def result(tracer):
            array = next(arrays)
            if isinstance(tracer, PythonScalar):
                return array.item()
            return array[()] if isinstance(tracer, Scalar) else array

        return _map_tracers(result, self.outcome)


def _map_tracers(function, tree):
    if isinstance(tree, tuple | list):
        return getattr(tree, "_make", type(tree))(_map_tracers(function, item) for item in tree)
    return function(tree) if isinstance(tree, Tracer) else tree


def hooked(function):
    """`function` as a compiled function calls it: through the registry while tracing."""
    return lambda *args, **kwargs: (lookup(function) if active_trace() else function)(*args, **kwargs)


def assert_traces(function, *args, recording=None, message=False, **tolerance):
    """The trace gives NumPy's results and writes, or its exception. Reuses `recording` if given."""
    twins = clone(args)
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            expected = function(*twins), [x for x in twins if isinstance(x, np.ndarray)]
    except Exception as error:
        public = next(cls for cls in type(error).__mro__ if not cls.__module__.startswith("numpy._"))
        try:
            actual = (recording or Recording(function, *args))(*args)
        except public as raised:
            assert not message or str(raised) == str(error)
            return None
        raise AssertionError(f"NumPy raises {error!r}, but the trace gave {actual[0]!r}") from None
    recording = recording or Recording(function, *args)
    assert_same(recording(*args), expected, **tolerance)
    return recording
