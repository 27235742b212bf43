"""A nested block that is being traced: a branch, a loop's body, a transformed function, or a trial."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from xdsl.ir import Block

from tenfold.dialects.ten import IRBuilder, ReturnOp, Value
from tenfold.dialects.types import ArrayType
from tenfold.frontend.scope import Scope
from tenfold.frontend.storage import Storage
from tenfold.frontend.trace import Trace


class TracedBlock:
    """Its writes are in force only while it is entered."""

    def __init__(self, trace: Trace, *, certain: bool = False, order: int | None = None) -> None:
        """`certain` and `order` are its scope's. The order is by default as around it."""
        self._trace = trace
        self.written: dict[Storage, Value] = {}
        """What each storage from outside holds at its end, if it has written it."""
        order = trace.scope.order if order is None else order
        self.block, self.scope = Block(), Scope(trace.scope, certain=certain, order=order)

    def parameter(self, type: ArrayType) -> Value:
        """A new last argument."""
        return Value(self._trace.builder, self.block.insert_arg(type, len(self.block.args)), type)

    @contextmanager
    def entered(self) -> Iterator[None]:
        scope, around = self.scope, self._trace.scope
        scope.ended = False
        try:
            with self._trace.inside(scope, self.block):
                for storage, value in self.written.items():
                    storage.assign(value)
                yield
        finally:
            scope.ended = True
            around.touched |= {x for x in scope.touched if x.scope is not around}
            for storage, before in scope.overwritten.items():
                self.written[storage] = storage.value
                storage.reset(before, storage.scope)
            scope.overwritten.clear()

    def finish(self, results: Iterable[Value]) -> Block:
        sizes, results = self._trace.data_sizes, list(results)
        if sizes and not sizes.is_visible(*(x.shape for x in results)):
            cause = (
                "This function gives an array whose size depends on its data, so it cannot be transformed."
            )
            raise sizes.obstacle(cause, *(x.shape for x in results))
        with self.entered():
            assert isinstance(self._trace.builder, IRBuilder)
            self._trace.builder.insert(ReturnOp.make([x.handle for x in results]))
        return self.block
