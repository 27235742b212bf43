"""Keeps compiled programs in the disk cache, under a digest of their traced form.

An entry is a pickle that can name only the few classes and functions of `_STORED`. What belongs to one
process, such as an exception's class, a source line or the function behind a host call, is stored as a
reference and looked up on loading.
"""

import hashlib
import io
import pickle
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from types import FunctionType, MethodType
from typing import Any, TypeVar

import numpy as np
from xdsl.dialects.builtin import FileLineColLoc
from xdsl.ir import Operation, SSAValue

from tenfold.dialects.affine.sizes import Size, Symbol, text
from tenfold.dialects.base import ParameterAttr
from tenfold.dialects.binding import symbols_in
from tenfold.dialects.dtypes import DTYPES, NAMES
from tenfold.dialects.size_syntax import format_declaration
from tenfold.dialects.ten import Literal
from tenfold.dialects.ten.debugging import Callback
from tenfold.dialects.ten.external import ERRORS, ROUTINES
from tenfold.runtime import cache
from tenfold.runtime.program import Failure

__all__ = ["Archive"]

T = TypeVar("T")

_STORED = {
    "builtins": {"tuple"},
    "functools": {"partial"},
    "tenfold.codegen.triton.binaries": {"build"},
    "tenfold.runtime.program": {"ArrayLayout", "Failure", "LibraryCall", "Program", "ScratchHeader"},
    "tenfold.runtime.sizes": {"Arithmetic", "NamedSize", "SizeSource"},
    "tenfold.runtime.devices.launch_plan": {
        *("Check", "Configuration", "Kernel", "Launch", "LaunchPlan", "Library"),
        *("BufferAddress", "Pointer", "Space", "Switch", "While", "Acquire", "BindSize", "Reserve"),
    },
}
"""Exact names, since a module also holds all that it has imported, and pickle follows dots into that."""


class _UnstorableError(Exception):
    """Something means nothing to another process."""


class Archive:
    """The entries of one function. Its source lines are not in their keys, so it may move without a miss."""

    def __init__(self, function: Operation) -> None:
        self.function = function
        self.hits = 0
        self.lines: dict[tuple[str | None, int | None], int] = {(None, None): 0}
        """Numbers the function's source lines in order of appearance."""
        self.callbacks: dict[Callback, int] = {}
        """And the targets of its host calls."""

    def remember(self, options: object, build: Callable[[], T]) -> T:
        if not cache.capacity() or self._digest is None:
            return build()
        key = cache.key_of(self._digest, options)
        if (contents := cache.read(key)) is not None:
            # An entry that cannot be read, for whatever reason, is a miss.
            with suppress(Exception):
                found = _Reader(contents, self).load()
                self.hits += 1
                return found
        built, stream = build(), io.BytesIO()
        with suppress(_UnstorableError, pickle.PicklingError, TypeError, AttributeError, RecursionError):
            _Writer(stream, self).dump(built)
            cache.write(key, stream.getvalue())
        return built

    @cached_property
    def _digest(self) -> str | None:
        digest = hashlib.sha256()
        try:
            for part in (_plain(tuple(symbols_in(self.function))), *self._describe(self.function, {})):
                digest.update(repr(part).encode())
        except _UnstorableError:
            return None
        return digest.hexdigest()

    def _describe(self, op: Operation, numbers: dict[SSAValue, int]) -> Iterator[object]:
        place = op.location
        line = (place.filename.data, place.line.data) if isinstance(place, FileLineColLoc) else (None, None)
        yield (
            op.name,
            self.lines.setdefault(line, len(self.lines)),
            [numbers[operand] for operand in op.operands],
            [(name, self._parameter(value)) for name, value in (op.properties | op.attributes).items()],
            [str(result.type) for result in op.results],
            len(op.regions),
        )
        for region in op.regions:
            block = region.block
            numbers.update((argument, len(numbers)) for argument in block.args)
            yield [str(argument.type) for argument in block.args]
            for inner in block.ops:
                yield from self._describe(inner, numbers)
            yield None
        numbers.update((result, len(numbers)) for result in op.results)

    def _parameter(self, value: object) -> object:
        if isinstance(value, ParameterAttr) and isinstance(value.data, Callback):
            return [self.callbacks.setdefault(value.data, len(self.callbacks))]
        return _plain(value)


def _plain(value: object) -> object:
    """Something whose `repr` tells any two values apart, and is the same in every process."""
    match value:
        case ParameterAttr():
            return _plain(value.data)
        case None | int() | float() | str() | np.integer() | np.bool_():
            return value
        case Size():
            return [text(value)]
        case Symbol():
            return [format_declaration(value)]
        case tuple():
            return tuple(map(_plain, value))
        case np.dtype():
            return [NAMES[value]]
        case Literal():
            return [str(value.type), hashlib.sha256(value.bits).digest()]
    raise _UnstorableError


def _require_known(module: str, name: str) -> None:
    if name not in _STORED.get(module, ()):
        raise _UnstorableError


class _Writer(pickle.Pickler):
    def __init__(self, stream: io.BytesIO, archive: Archive) -> None:
        super().__init__(stream, pickle.HIGHEST_PROTOCOL)
        self._lines = archive.lines
        self._targets = {id(x.function): number for x, number in archive.callbacks.items()}
        self._names: dict[int, list[tuple[str, str]]] = {}
        for name, error in list(ERRORS.items()):
            self._names.setdefault(id(error), []).append(("error", name))
        for name, routine in list(ROUTINES.items()):
            self._names.setdefault(id(routine), []).append(("routine", name))

    def persistent_id(self, value: Any) -> tuple[Any, ...] | None:
        if isinstance(value, np.ndarray):
            return "array", value.tobytes(), value.dtype, value.shape
        if isinstance(value, np.generic):
            return "scalar", value.tobytes(), value.dtype
        if isinstance(value, np.dtype):
            return "dtype", NAMES[value]
        if id(value) in self._targets:
            return "target", self._targets[id(value)]
        if isinstance(value, Failure) and value.file is not None:
            if (number := self._lines.get((value.file, value.line))) is None:
                raise _UnstorableError
            return "failure", replace(value, file=None, line=None), number
        # A routine's method is a new object each time that it is looked up.
        names = self._names.get(id(value.__self__ if isinstance(value, MethodType) else value), [])
        if len(names) > 1:
            raise _UnstorableError  # In another process these names may stand for different things.
        if names and isinstance(value, MethodType):
            return *names[0], value.__name__
        return names[0] if names else None

    def reducer_override(self, value: Any) -> Any:
        named: Any = value if isinstance(value, type | FunctionType) else type(value)
        _require_known(named.__module__, named.__qualname__)
        return NotImplemented


class _Reader(pickle.Unpickler):
    def __init__(self, contents: bytes, archive: Archive) -> None:
        super().__init__(io.BytesIO(contents))
        self._lines, self._callbacks = list(archive.lines), list(archive.callbacks)

    def persistent_load(self, reference: tuple[Any, ...]) -> Any:
        match reference:
            case "array", bits, dtype, shape:
                return np.frombuffer(bits, dtype).reshape(shape)
            case "scalar", bits, dtype:
                return np.frombuffer(bits, dtype)[0]
            case "dtype", name:
                return DTYPES[name]
            case "failure", failure, number:
                file, line = self._lines[number]
                return replace(failure, file=file, line=line)
            case "target", number:
                return self._callbacks[number].function
            case "error", name:
                return ERRORS[name]
            case "routine", name, "run" | "effort" as method:
                return getattr(ROUTINES[name], method)
        raise _UnstorableError

    def find_class(self, module: str, name: str) -> Any:
        _require_known(module, name)
        return super().find_class(module, name)
