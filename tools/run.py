"""`tenfold run`: executes an IR file or a Python function on arrays."""

import argparse
import copy
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xdsl.utils.exceptions import InterpretationError

import tenfold
from tenfold.api import Lowered
from tenfold.dialects import ten
from tenfold.dialects.binding import bind
from tenfold.dialects.data_sizes import with_values
from tenfold.dialects.dtypes import kind
from tenfold.dialects.ten.host import reaches_outside
from tenfold.dialects.ten.interpreter import Outcome
from tenfold.dialects.ten.regions import types_of
from tenfold.dialects.types import ArrayType
from tenfold.explain.terminal import styled
from tenfold.performance.samples import Sampler
from tenfold.tools import CommandError, functions, programs, signatures, writing
from tenfold.tools.comparison import difference, differences, type_text
from tenfold.tools.ir_files import ir_file_in, read_program
from tenfold.tools.user_code import users_errors


def _parser() -> argparse.ArgumentParser:
    description = "Run an IR file (- is standard input) or a function, and print or save its results."
    parser = functions.parser("run", description, "FILE.mlir[:NAME] | FILE.py:FUNCTION")
    parser.add_argument("-o", "--output", help="a .npy file for one result, or a .npz file for any number")
    parser.add_argument("--check", action="store_true", help="compare with the reference interpreter")
    parser.add_argument("--rtol", type=float, help="for --check; by default it suits each dtype")
    parser.add_argument(
        "--atol", type=float, help="for --check; by default rtol times a result's median size"
    )
    return parser


def main(arguments: Sequence[str]) -> None:
    options = _parser().parse_intermixed_args(arguments)
    if options.output is not None and not options.output.endswith((".npy", ".npz")):
        raise CommandError(f"the output must be a .npy or a .npz file, not {options.output}")
    values = signatures.with_data(signatures.read_arguments(options.arguments))
    file = ir_file_in(options.function)
    problems = _run_ir(*file, values, options) if file else _run_function(values, options)
    if problems:
        raise CommandError("\n  ".join(["the compiled code and the interpreter disagree", *problems]))
    if options.check:
        print(styled("The interpreter agrees.", "green", sys.stdout))


def _run_function(values: list[Any], options: argparse.Namespace) -> list[str]:
    function = functions.compiled(signatures.load_function(options.function), options)
    with users_errors():
        # These are taken first, since the call may change its arguments and whatever else it reaches.
        traced = _traced(function.lower(*values)) if options.check else None
        before = copy.deepcopy(_by_path(values, "arguments"))
        results = _by_path(function(*values), "result")
        written = {x: y for x, y in _by_path(values, "arguments").items() if not _is_same(y, before.get(x))}
        _deliver(results | written, options.output)
        if traced is None:
            return []
        found = programs.execute(
            *traced, fastmath=function._fastmath, device=function._device, passes=function._passes
        )
        return differences(found, _interpreted(*traced), traced[1], options.rtol, options.atol)


def _traced(lowered: Lowered) -> tuple[ten.FuncOp, programs.Arrays]:
    """The IR, without the callbacks that the call itself makes, and copies of its arguments."""
    examples = lowered._specialisation.sizes.examples
    types = with_values(types_of(lowered.function.body.args), examples.__getitem__)
    sampler, pairs = (
        Sampler(x.shape for x in types),
        zip(lowered._specialisation.parameters(), types, strict=True),
    )
    arrays = [sampler.array(t.shape, t.dtype) if x is None else x.astype(t.dtype) for (_, x), t in pairs]
    if reaches_outside(function := programs.without_callbacks(lowered.function)):
        raise CommandError("--check runs the function again, and cannot repeat its draws or its host calls")
    return function, arrays


def _by_path(tree: Any, root: str) -> dict[str, Any]:
    leaves, structure = tenfold.tree.flatten(tree)
    return dict(zip(structure.paths(root), leaves, strict=True))


def _is_same(this: Any, that: Any) -> bool:
    return np.asarray(this).tobytes() == np.asarray(that).tobytes() or difference(this, that, 0, 0) is None


def _run_ir(path: str, name: str, values: list[Any], options: argparse.Namespace) -> list[str]:
    entry = programs.entry_of(read_program(path, name))
    if options.grad:
        raise CommandError("--grad takes a Python function. In IR, write ten.vjp")

    types, given = programs.parameter_types(entry), tenfold.tree.leaves(values)
    if len(given) != len(types):
        listed = ", ".join(map(str, types))
        raise CommandError(
            f"@{entry.symbol} takes ({listed}), which is {len(types)} arguments, not {len(given)}"
        )
    try:
        sizes = bind(entry, [np.shape(x) for x in given])
    except TypeError as error:
        raise CommandError(str(error)) from None
    types = [with_values(x, lambda symbol: sizes[symbol.name]) for x in types]
    arrays = [_as_type(*each) for each in zip(given, types, range(len(types)), strict=True)]
    with users_errors():
        # Generated code does not check what the IR promises, so the interpreter goes first.
        expected = _interpreted(entry, arrays) if options.check else None
        found = programs.execute(entry, arrays, fastmath=options.fastmath, device=options.device)
        results = programs.listed(entry, found, arrays)
        _deliver(_by_path(results[0] if len(results) == 1 else results, "result"), options.output)
        return [] if expected is None else differences(found, expected, arrays, options.rtol, options.atol)


def _as_type(value: Any, wanted: ArrayType, position: int) -> NDArray[Any]:
    """A Python number takes the wanted dtype if it fits. An array is never converted."""
    array = np.asarray(value)
    if isinstance(value, int | float | complex) and kind(wanted.dtype) in {
        bool: "biufc",
        int: "iufc",
        float: "fc",
    }.get(type(value), "c"):
        try:
            array = np.asarray(value, wanted.dtype)
        except OverflowError:
            raise CommandError(f"argument {position} must be {wanted}, which cannot hold {value}") from None
    if (array.shape, array.dtype.newbyteorder("=")) != (wanted.shape, wanted.dtype):
        raise CommandError(f"argument {position} must be {wanted}, not {type_text(array)}")
    return array.astype(wanted.dtype)


def _interpreted(entry: programs.Entry, arguments: programs.Arrays) -> Outcome:
    try:
        return programs.outcome_of(entry, arguments)
    except InterpretationError as error:
        raise CommandError(f"the IR is at fault: {error}") from None


def _deliver(results: dict[str, Any], output: str | None) -> None:
    if output is None:
        for name, value in results.items():
            array = np.asarray(value)
            kind = type_text(array) if hasattr(value, "dtype") else type(value).__name__
            print(f"{styled(name, 'bold', sys.stdout)}: {kind} =", array, sep="\n" if array.ndim > 1 else " ")
        return
    if output.endswith(".npy") and len(results) != 1:
        raise CommandError(
            f"{output} holds one array, but there are {len(results)} results: name a .npz file"
        )
    with writing(output):
        if output.endswith(".npy"):
            np.save(output, next(iter(results.values())), allow_pickle=False)
        else:
            np.savez(output, allow_pickle=False, **results)
