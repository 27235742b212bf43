"""One specialisation of a compiled function, as plain data.

A plan is a straight line of steps over registers, each of which holds a Python object and is assigned once.
It fetches what the trace read and guards what the trace relied on; then it runs the program, replays the
function's stores and builds its result. A guard that fails ends the plan as a miss, so no step with an
effect may come before a guard. A step trusts the types that earlier guards have established.

In a tuple of numbers, each may be a `SizeExpression` over the sizes that earlier steps have measured.
"""

from dataclasses import dataclass
from enum import Enum, IntEnum
from typing import Any, NamedTuple, TypeAlias

from tenfold.runtime.loader import LoadedProgram
from tenfold.runtime.sizes import NamedSize, SizeExpression

MISSING = object()
"""What a fetch gives when there is no such attribute, entry or cell contents."""


@dataclass(frozen=True, slots=True)
class Register:
    number: int


KEYWORDS = Register(0)
"""Holds the names of the keyword arguments. The next registers hold the arguments, those by keyword last."""


@dataclass(frozen=True, eq=False, slots=True)
class Constant:
    value: Any

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Constant) and other.value is self.value

    def __hash__(self) -> int:
        return id(self.value)


Operand: TypeAlias = Register | Constant


class Accessor(Enum):
    """A function of Python's C API that reads from an object, and whether it only lends its result."""

    ATTRIBUTE = "PyObject_GenericGetAttr", False
    CLASS_ATTRIBUTE = "PyObject_GetAttr", False
    ENTRY = "PyDict_GetItem", True
    KEYS = "PySequence_Tuple", False
    TUPLE_ITEM = "PyTuple_GetItem", True
    LIST_ITEM = "PyList_GetItem", True
    CELL_CONTENTS = "PyCell_Get", False
    CODE = "PyFunction_GetCode", True
    GLOBALS = "PyFunction_GetGlobals", True
    CLOSURE = "PyFunction_GetClosure", True
    DEFAULTS = "PyFunction_GetDefaults", True
    KEYWORD_DEFAULTS = "PyFunction_GetKwDefaults", True
    METHOD_FUNCTION = "PyMethod_Function", True
    METHOD_SELF = "PyMethod_Self", True


# Fetches


class Fetch(NamedTuple):
    into: Register
    accessor: Accessor
    owner: Operand
    key: Operand


class FetchAt(NamedTuple):
    into: Register
    accessor: Accessor
    sequence: Operand
    position: int


# Guards


class Is(NamedTuple):
    subject: Operand
    other: Operand


class HasType(NamedTuple):
    subject: Operand
    type: Constant


class Equals(NamedTuple):
    subject: Operand
    other: Constant


class HasBits(NamedTuple):
    """A float, a complex or a NumPy scalar has the same `size` bytes as `other`."""

    subject: Operand
    other: Constant
    size: int


class HasLength(NamedTuple):
    subject: Operand
    length: int


class FitsInt64(NamedTuple):
    subject: Operand


class MeasureAxis(NamedTuple):
    """An array has this rank. The size `into` becomes about `(array.shape[axis] - constant) / factor`."""

    into: NamedSize
    subject: Operand
    rank: int
    of_strides: bool
    """Then it reads `array.strides`."""
    axis: int
    constant: int
    factor: int


class MeasureInteger(NamedTuple):
    """The same, for an int that fits an i64."""

    into: NamedSize
    subject: Operand
    constant: int
    factor: int


class IsNonnegative(NamedTuple):
    size: SizeExpression


class IsArray(NamedTuple):
    """Strides count bytes, and are ignored along axes of one element, and if the array is empty.

    `flags` is within `ARRAY_FLAGS`.
    """

    subject: Operand
    type: Constant
    dtype: Constant
    flags: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


ALIGNED, WRITEABLE = 0x100, 0x400
ARRAY_FLAGS = ALIGNED | WRITEABLE


class Occurs(NamedTuple):
    """Exactly `times` registers hold this object."""

    subject: Operand
    times: int


class Overlaps(NamedTuple):
    """Each span is `(array, low, high)`, in bytes from the array's data pointer.

    For each `(position, count)`, the span at that position meets exactly `count` spans, itself included.
    `remembered` starts as a zero for each span. There the entry keeps the data pointers that passed last,
    since comparing all pairs again would be most of a training step's overhead.
    """

    spans: tuple[tuple[Operand, SizeExpression, SizeExpression], ...]
    counts: tuple[tuple[int, int], ...]
    remembered: Constant


class Distance(NamedTuple):
    """The data of the array `second` begins `bytes` after that of `first`."""

    first: Operand
    second: Operand
    bytes: int


class HasSetting(NamedTuple):
    """A context variable holds `usual`, or a value for which `meanings[value] is expected`."""

    variable: Constant
    usual: Constant
    meanings: Constant
    expected: Constant


# Running the program and building results


class Passing(IntEnum):
    """Where the memory for one of a program's slots is."""

    DATA = 0
    """`offset` bytes from an array's data pointer."""
    PAYLOAD = 1
    """Inside the object: a float, a complex or a NumPy scalar."""
    INTEGER = 2
    """On the stack, converted from a Python int."""
    SIZE = 3
    """It is the number `offset` itself. `subject` is any object."""
    REFERENCE = 4
    """It is the register itself, in which the program puts another array."""


class Slot(NamedTuple):
    passing: Passing
    subject: Operand
    offset: SizeExpression = 0


class Allocate(NamedTuple):
    into: Register
    dtype: Constant
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class OnFailure(NamedTuple):
    """If a later `Run` fails, `handler` is called before the error is raised: see `loader.FailureHandler`."""

    handler: Constant
    context: tuple[Operand, ...]
    """They are packed only then."""


class Run(NamedTuple):
    program: LoadedProgram
    slots: tuple[Slot, ...]


class View(NamedTuple):
    """An array over the memory of `base`. `offset` is an int64 array of one element, and counts bytes."""

    into: Register
    base: Operand
    offset: Operand
    dtype: Constant
    flags: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class Pack(NamedTuple):
    """Makes a tuple."""

    into: Register
    items: tuple[Operand, ...]


class Call(NamedTuple):
    """`function(*arguments)`. An exception ends the plan and reaches the caller."""

    into: Register
    function: Operand
    arguments: Operand


class Return(NamedTuple):
    result: Operand


Guard: TypeAlias = (
    Is
    | HasType
    | Equals
    | HasBits
    | HasLength
    | FitsInt64
    | MeasureAxis
    | MeasureInteger
    | IsNonnegative
    | IsArray
    | Occurs
    | Overlaps
    | Distance
    | HasSetting
)
Step: TypeAlias = Fetch | FetchAt | Guard | Allocate | OnFailure | Run | View | Pack | Call | Return


@dataclass(frozen=True)
class Plan:
    positional: int
    keywords: int
    """How many arguments of each kind a call must have."""
    registers: int
    steps: tuple[Step, ...]
