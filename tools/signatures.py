"""Functions and their arguments, as the command line names them."""

import ast
import re
import sys
import zlib
from collections.abc import Callable, Sequence
from importlib import import_module
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_loader
from pathlib import Path
from tokenize import TokenError
from types import ModuleType
from typing import Any
from zipfile import BadZipFile

import numpy as np

from tenfold import Spec, tree
from tenfold.dialects.dtypes import DTYPES
from tenfold.performance.samples import Sampler
from tenfold.tools import CommandError

_FORMS = (
    "an array as f32[128,64] or f32[n,64] (f32[] has no axes), a Python literal, "
    "or a tuple, list or dict of these"
)
HELP = f"{_FORMS}; or a .npy file, or a .npz file for a dict of arrays"


def load_function(reference: str) -> Callable[..., Any]:
    """Find `model.py:softmax` or `package.module:Class.method`."""
    location, _, name = reference.rpartition(":")
    if not location or not name:
        raise CommandError(f"{reference!r} does not name a function: write FILE.py:FUNCTION")
    is_file = location.endswith(".py") or Path(location).is_file()
    if is_file and not Path(location).is_file():
        raise CommandError(f"there is no file {location}")
    try:
        module = _run_file(Path(location)) if is_file else import_module(location)
    except Exception as error:
        raise CommandError(f"cannot import {location}: {type(error).__name__}: {error}") from None
    found: Any = module
    for part in name.split("."):
        found = getattr(found, part, None)
    if not callable(found):
        raise CommandError(f"{location} has no function {name!r}")
    return found


def _run_file(path: Path) -> ModuleType:
    sys.path.insert(0, str(path.resolve().parent))
    # Under its own name, a file called `random.py` would stand in for that module.
    loader = SourceFileLoader(path.stem + "_" * (path.stem in sys.modules), str(path))
    spec = spec_from_loader(loader.name, loader)
    assert spec is not None
    module = sys.modules[loader.name] = module_from_spec(spec)
    loader.exec_module(module)
    return module


def read_arguments(texts: Sequence[str]) -> list[Any]:
    is_file = re.compile(r"(?i).*\.np[yz]").fullmatch
    return [x for text in texts for x in ([_load(text)] if is_file(text) else parse_arguments(text))]


def _load(path: str) -> Any:
    try:
        loaded = np.load(path, allow_pickle=False)
        return loaded if isinstance(loaded, np.ndarray) else dict(loaded)
    except OSError as error:
        raise CommandError(f"cannot read {path}: {error.strerror or error}") from None
    except MemoryError:
        raise CommandError(f"{path} does not fit into memory") from None
    except (ValueError, EOFError, BadZipFile, SyntaxError, TokenError, zlib.error):
        raise CommandError(f"{path} is damaged, or is not arrays of numbers as np.save writes them") from None


def with_data(arguments: list[Any]) -> list[Any]:
    """With made-up data in the place of each array that has only a type."""
    if any(isinstance(size, str) for x in tree.leaves(arguments) if isinstance(x, Spec) for size in x.shape):
        raise CommandError("there is no data of a named size to run on: give each size as a number")
    sampler = Sampler(x.shape for x in tree.leaves(arguments) if hasattr(x, "shape"))

    def sample(x: Any) -> Any:
        return sampler.array(tuple(map(int, x.shape)), x.dtype) if isinstance(x, Spec) else x

    try:
        return tree.map(sample, arguments)
    except (MemoryError, ValueError):
        raise CommandError("the arguments do not fit into memory") from None


def parse_arguments(text: str) -> list[Any]:
    """One or more arguments, separated by commas."""
    try:
        # `f32[]` is no Python expression, but `f32[()]` is.
        syntax = ast.parse("[" + re.sub(r"(?<=\w)\[\s*\]", "[()]", text) + "]", mode="eval")
        arguments = _argument(syntax.body)
        if not isinstance(arguments, list):
            raise SyntaxError
        return arguments
    except (SyntaxError, RecursionError, MemoryError):
        raise CommandError(f"cannot read the argument {text!r}: write {HELP}") from None
    except (ValueError, TypeError, OverflowError) as error:
        raise CommandError(f"cannot read the argument {text!r}: {error}") from None


def _argument(node: ast.expr) -> Any:
    match node:
        case ast.Subscript(ast.Name(name), sizes):
            axes = sizes.elts if isinstance(sizes, ast.Tuple) else [sizes]
            shape = tuple(x.id if isinstance(x, ast.Name) else _literal(x) for x in axes)
            if name not in DTYPES:
                raise ValueError(f"{name} is not one of the dtypes {', '.join(DTYPES)}")
            numbers = (size for size, x in zip(shape, axes, strict=True) if not isinstance(x, ast.Name))
            if not all(type(size) is int and size >= 0 for size in numbers):
                raise ValueError("sizes are names, or whole numbers from 0 up")
            return Spec(shape, DTYPES[name])
        case ast.Name(name) if name in DTYPES:
            return Spec((), DTYPES[name])
        case ast.List(items):
            return list(map(_argument, items))
        case ast.Tuple(items):
            return tuple(map(_argument, items))
        case ast.Dict(keys, items):
            return {_literal(key): _argument(item) for key, item in zip(keys, items, strict=True)}
    return _literal(node)


def _literal(node: ast.expr | None) -> Any:
    try:
        return ast.literal_eval(node or "")
    except ValueError:
        raise SyntaxError from None
