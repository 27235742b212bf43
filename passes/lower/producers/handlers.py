"""Code that runs only on failure: the *handler* of a check stores its frame state.

Most of a state lies in its place already, and needs no code. A value that the program would not otherwise
store, such as `v` between `v *= 0.9` and `v += g[i]`, is *rematerialised*: the handler computes it from what
is in memory, so that the path on which nothing fails stays fused. The operands of a branch that ends
in a failure are treated alike.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from xdsl.dialects.builtin import LocationAttr
from xdsl.ir import Block, SSAValue

from tenfold.dialects import ten
from tenfold.dialects.ten.regions import build_block, splice, types_of

_MOST_OPS = 32


@dataclass(eq=False)
class Handler:
    time: int
    ops: list[ten.Primitive] = field(default_factory=list)
    """Those that it runs itself, from last to first."""
    inputs: list[SSAValue] = field(default_factory=list)
    """The values that it finds in memory."""

    @property
    def is_full(self) -> bool:
        return len(self.ops) >= _MOST_OPS

    def block(self, wanted: Sequence[SSAValue], location: LocationAttr, then: Block | None = None) -> Block:
        """A block that takes the inputs and gives the wanted values, or goes on with them as `then` does."""

        def body(builder: ten.IRBuilder, inputs: list[ten.Value]) -> list[ten.Value]:
            values: dict[SSAValue, SSAValue] = dict(zip(self.inputs, (x.handle for x in inputs), strict=True))
            for op in reversed(self.ops):
                builder.insert(copy := op.clone(values))
                copy.location = op.location
            results = [builder.wrap(values[x]) for x in wanted]
            return results if then is None else splice(builder, then, results)

        return build_block(types_of(self.inputs), body, location)
