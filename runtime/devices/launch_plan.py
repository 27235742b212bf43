"""What the Triton back end hands to the runtime: kernels, and the steps that run them, as plain data.

In a plan with `sizes`, any offset, extent or grid may be a `SizeExpression`.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tenfold.runtime.program import ArrayLayout, Failure, LibraryCall, ScratchHeader
from tenfold.runtime.sizes import SizeSource, evaluate

ALIGNMENT = 16
"""In bytes: what `Pointer.aligned` promises."""
SCALAR_WORDS = 2


class Space(IntEnum):
    ARGUMENT = 0
    RESULT = 1
    CONSTANT = 2
    SCRATCH = 3
    ARENA = 4


class BufferAddress(NamedTuple):
    """`offset` bytes above the lowest address of a buffer. The one scratch block has the number 0."""

    space: Space
    number: int = 0
    offset: int = 0


class Pointer(NamedTuple):
    """A kernel's parameter. The kernel touches at most `size` elements from it on."""

    dtype: np.dtype[Any]
    size: int
    written: bool
    aligned: bool
    """Worth promising to the compiler. Where a real address breaks the promise, it is not made."""


@dataclass(frozen=True, eq=False)
class Configuration:
    """One way to run a kernel. `source` is a module that defines it, with pointers and sizes first."""

    source: str
    grid: tuple[int, int, int]
    warps: int
    stages: int
    constants: Mapping[str, int] = field(default_factory=dict)
    """The values of the remaining, `tl.constexpr` parameters."""

    def grid_at(self, sizes: Mapping[str, int]) -> tuple[int, ...]:
        return tuple([evaluate(count, sizes) for count in self.grid]) if sizes else self.grid


@dataclass(frozen=True)
class Binary:
    """A cubin, and the part of Triton's metadata that a launcher must obey or refuse."""

    cubin: bytes
    symbol: str
    warps: int
    shared_bytes: int
    scratch_bytes: int = 0
    """Triton's global and profile scratch together."""
    ctas: int = 1
    cooperative: bool = False
    ptx: str = ""


@dataclass(frozen=True, eq=False)
class Kernel:
    name: str
    pointers: tuple[Pointer, ...]
    configurations: tuple[Configuration, ...]
    """The best guess first. The others are for autotuning, and for a device with too little shared memory."""
    build: Callable[[Configuration, int, tuple[bool, ...]], Binary]
    """Takes a configuration, an architecture such as 90, and which pointers are aligned."""
    sizes: tuple[str, ...] = field(default=(), kw_only=True)
    """The names of the symbolic sizes. In a launch's *parameters*, their values follow the addresses."""

    def sizes_in(self, parameters: Sequence[int]) -> dict[str, int]:
        return dict(zip(self.sizes, parameters[len(self.pointers) :], strict=True))

    def is_idle(self, parameters: Sequence[int]) -> bool:
        """Whether symbolic sizes leave it no program. Such a launch must be left out."""
        return bool(self.sizes) and 0 in self.configurations[0].grid_at(self.sizes_in(parameters))

    def spans(self, parameters: Sequence[int]) -> list[tuple[Pointer, int, int]]:
        """Each pointer, with its address and the bytes that the kernel may touch from there on."""
        sizes, pairs = self.sizes_in(parameters), zip(self.pointers, parameters, strict=False)
        return [(x, address, max(evaluate(x.size, sizes), 0) * x.dtype.itemsize) for x, address in pairs]


class Launch(NamedTuple):
    kernel: Kernel
    places: tuple[BufferAddress, ...]

    @property
    def written(self) -> list[BufferAddress]:
        return [place for place, x in zip(self.places, self.kernel.pointers, strict=True) if x.written]


class Check(NamedTuple):
    """Fails unless the bool at `holds` is set. Each detail is an int64.

    The failure may be noticed only at the next step on the host, so later kernels must stay within bounds.
    """

    holds: BufferAddress
    details: tuple[BufferAddress, ...]
    failure: Failure
    handler: "tuple[Step, ...]" = ()
    """Runs on failure, and stores the frame state."""


class Library(NamedTuple):
    """Runs on the host. `places` are the lowest addresses of the operands, then of the results."""

    call: LibraryCall
    places: tuple[BufferAddress, ...]
    failure: Failure | None = None
    handler: "tuple[Step, ...]" = ()
    """These two are as in a check, for a callback that raises."""


class While(NamedTuple):
    """Repeats `body` while the bool at `flag` is set."""

    flag: BufferAddress
    body: "tuple[Step, ...]"


class Repeat(NamedTuple):
    """Runs `body` so many times, which needs no answer from the device."""

    times: int
    body: "tuple[Step, ...]"


class Until(NamedTuple):
    """Repeats `body` until the int64 at `stop` is set, which then selects among the `endings`.

    From then on the body does nothing, so the host may run ahead.
    """

    stop: BufferAddress
    body: "tuple[Step, ...]"
    endings: "tuple[tuple[Step, ...], ...]"


class Switch(NamedTuple):
    """Runs the branch that the int64 at `index`, clamped into range, selects."""

    index: BufferAddress  # type: ignore[assignment]
    branches: "tuple[tuple[Step, ...], ...]"


class BindSize(NamedTuple):
    """Binds a size to the int64 at `places`, or to the most rows that any of these endless buffers has."""

    name: str
    places: tuple[BufferAddress, ...]
    is_measure: bool


class Acquire(NamedTuple):
    """Gives a result, or a slot of the arena, a block of `size` bytes."""

    place: BufferAddress
    size: int


class Reserve(NamedTuple):
    """Gives an endless buffer at least `rows`. The new ones are zeros, and all are unless it `keeps`."""

    place: BufferAddress
    rows: int
    row_bytes: int
    keeps: bool


Step: TypeAlias = Launch | Check | Library | While | Repeat | Until | Switch | BindSize | Acquire | Reserve


@dataclass(frozen=True, eq=False)
class LaunchPlan:
    arguments: tuple[ArrayLayout, ...]
    results: tuple[ArrayLayout, ...]
    """The arrays that the caller allocates. Results stored into arguments are not among them."""
    constants: tuple[NDArray[Any], ...]
    """Each is laid out in C order."""
    scratch_bytes: int
    steps: tuple[Step, ...]
    sizes: tuple[SizeSource, ...] = ()
    header: ScratchHeader = field(default_factory=ScratchHeader)
    """Only its counts matter here. The host keeps those sizes and slots."""
    set_scalars: Kernel | None = None
    """Stores its int64 parameters one after another. It has `SCALAR_WORDS` for each argument without axes."""


def walk(steps: Sequence[Step]) -> Iterator[Step]:
    """Each step, and the steps inside it."""
    for step in steps:
        yield step
        if isinstance(step, While | Repeat | Until):
            yield from walk(step.body)
        elif isinstance(step, Check | Library):
            yield from walk(step.handler)
        if isinstance(step, Switch | Until):
            for branch in step.branches if isinstance(step, Switch) else step.endings:
                yield from walk(branch)
