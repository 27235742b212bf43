"""`np.vectorize`, as the loop that it is."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tenfold.dialects.dtypes import DType
from tenfold.frontend.choices.choice import Choice
from tenfold.frontend.flow.trace import flow_trace
from tenfold.frontend.registry import implements, resolve, unsupported
from tenfold.frontend.scalars import concrete
from tenfold.frontend.tracer import Tracer, asarray
from tenfold.frontend.wrappers import unwrapped


@implements(np.vectorize)
def vectorize(
    pyfunc: Any = None,
    otypes: Any = None,
    doc: Any = None,
    excluded: Any = None,
    cache: bool = False,
    signature: Any = None,
) -> Callable[..., Any]:
    if signature is not None:
        raise unsupported("numpy.vectorize with a signature")
    if pyfunc is None:
        return lambda function: vectorize(function, otypes, doc, excluded, cache)
    dtypes = otypes and [np.dtype(unwrapped(x)) for x in concrete(otypes)]

    def vectorized(*args: Any, **keywords: Any) -> Any:
        given = dict(enumerate(args)) | keywords
        names = [name for name in given if name not in (excluded or ())]

        def call(*elements: Any) -> Any:
            named: dict[Any, Any] = given | dict(zip(names, elements, strict=True))
            return flow_trace().call(pyfunc, *(named.pop(n) for n in range(len(args))), **named)

        return _each(call, [resolve(np.asarray)(given[x]) for x in names], dtypes) if names else call()

    return vectorized


def _each(call: Callable[..., Any], operands: list[Tracer], dtypes: list[DType] | None) -> Any:
    trace, operands = flow_trace(), resolve(np.broadcast_arrays)(*operands)
    vectors, shape = [x.ravel() for x in operands], operands[0].shape

    def loop(*dtypes: DType) -> Any:
        outputs = [resolve(np.zeros)(vectors[0].shape, dtype) for dtype in dtypes]

        def step(n: Any) -> None:
            results = call(*(x[n].item() for x in vectors))
            for output, result in zip(outputs, results if type(results) is tuple else [results], strict=True):
                output[n] = result

        trace.flow.for_each(trace.flow.iterable(range, trace.call(len, vectors[0])), step)
        return tuple(x.reshape(shape) for x in outputs) if len(outputs) > 1 else outputs[0].reshape(shape)

    def like(*firsts: Any) -> Any:
        """The first element's results, from a call of its own, decide the dtypes."""
        for n, x in enumerate(firsts):
            if isinstance(x, Choice):
                return x.map(lambda each, n=n: like(*firsts[:n], each, *firsts[n + 1 :]))
        return loop(*(asarray(x).dtype for x in firsts))

    if dtypes:
        return loop(*dtypes)
    complaint = "cannot call `vectorize` on size 0 inputs unless `otypes` is set"
    trace.require(asarray(trace.call(len, vectors[0]) > 0).read(), ValueError, complaint)
    first = call(*(x[0] for x in vectors))
    return like(*first) if type(first) is tuple else like(first)
