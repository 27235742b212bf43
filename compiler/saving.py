"""`save` and `load`: a tree of arrays in a safetensors file. docs/saving.md has the format."""

import json
import os
import secrets
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tenfold.dialects.dtypes import DTYPES, NAMES, real_dtype
from tenfold.errors import CompileError
from tenfold.frontend.trace import active_trace
from tenfold.frontend.trees import split
from tenfold.tensor.array import Tensor, checked

__all__ = ["load", "save"]

FORMAT = 1
"""A release reads every earlier format. Raise this only for a file that an earlier release would misread."""

_FORMAT_KEY, _TREE_KEY = "tenfold.format", "tenfold.tree"


def save(path: str | os.PathLike[str], tree: Any) -> None:
    """Write a tree of arrays, Tensors, numbers and strings to a safetensors file.

    The file at `path` is replaced only once the new one is complete. Histories and gradients are not saved.
    """
    from safetensors import SafetensorError
    from safetensors.numpy import save_file

    target, writer = _checked_path("save", path).resolve(), _Writer()
    metadata = {_FORMAT_KEY: str(FORMAT), _TREE_KEY: json.dumps(writer.node(tree, ()))}
    draft = target.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        draft.touch()
        mode = (target if target.exists() else draft).stat().st_mode
        save_file(writer.arrays, draft, metadata)
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        draft.chmod(mode)
        draft.replace(target)
    except SafetensorError as error:
        raise OSError(f"Cannot write {path}: {error}") from None
    except OSError as error:
        # The caller has never heard of the draft.
        raise OSError(error.errno, error.strerror, str(path)) if error.filename else error from None
    finally:
        with suppress(OSError):
            draft.unlink()


def load(path: str | os.PathLike[str], *, like: Any = None) -> Any:
    """The tree that `save` wrote, with its Tensors on the CPU. No code from the file is run.

    Args:
        like: A tree that nests as the saved one did, and whose containers the result gets. Without it,
            named tuples, dataclasses and subclasses of `dict` come back as dictionaries.
    """
    from safetensors import SafetensorError, safe_open

    # This also gives the usual errors for a path that is missing or is a folder.
    _checked_path("load", path).open("rb").close()
    try:
        with safe_open(path, "np") as file:
            tree = _Reader(file).node(json.loads(_tree_text(path, file.metadata() or {})))
    except SafetensorError as error:
        raise ValueError(f"{path} is truncated, or is not a safetensors file ({error}).") from error
    except (_ForeignError, MemoryError, OSError):
        raise
    except Exception as error:
        # The description can hold anything, so JSON, NumPy and the constructors can raise anything.
        raise ValueError(f"{path} is damaged ({type(error).__name__}: {error}).") from error
    return tree if like is None else _nested_like(like, tree, "tree")


class _ForeignError(ValueError):
    """A sound safetensors file that is not for this release."""


def _checked_path(function: str, path: Any) -> Path:
    if active_trace() is not None:
        raise CompileError(f"tenfold.{function} would run only once, while compiling.", "Call it outside.")
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"{function} takes the file's path first, not a {type(path).__name__}.")
    return Path(path)


def _tree_text(path: object, metadata: dict[str, str]) -> str:
    if _FORMAT_KEY not in metadata:
        raise _ForeignError(
            f"{path} is a safetensors file that tenfold.save did not write. "
            "Read it with safetensors.numpy.load_file."
        )
    if (found := int(metadata[_FORMAT_KEY])) < 1:
        raise ValueError(f"there is no format {found}")
    if found > FORMAT:
        raise _ForeignError(f"{path} has format {found}, but this Tenfold reads up to {FORMAT}. Upgrade it.")
    return metadata[_TREE_KEY]


class _Writer:
    def __init__(self) -> None:
        self.arrays: dict[str, NDArray[Any]] = {}
        # An array that is reached twice, such as a tied weight, is stored once.
        self._seen: dict[int, tuple[object, Any]] = {}

    def node(self, x: Any, place: tuple[Any, ...]) -> Any:
        if isinstance(x, Tensor | np.ndarray | np.number | np.bool_) or getattr(x, "dtype", None) in NAMES:
            if id(x) not in self._seen:
                self._seen[id(x)] = x, self._array(x, ".".join(map(str, place)) or "value")
            return self._seen[id(x)][1]
        if x is None or type(x) in (bool, int, str):
            return x
        if type(x) in (float, complex):
            return {"kind": type(x).__name__, "text": repr(x)}
        if type(x) in (tuple, list):
            return {"kind": type(x).__name__, "items": [self.node(y, (*place, n)) for n, y in enumerate(x)]}
        if (entries := _entries(x)) is None:
            raise TypeError(
                f"save cannot write the {type(x).__name__} at {list(place)}. Use arrays, Tensors, numbers "
                "and strings, in tuples, lists, dictionaries, named tuples or dataclasses."
            )
        items = [[self.node(key, (*place, "key")), self.node(y, (*place, key))] for key, y in entries.items()]
        return {"kind": "dict", "items": items}

    def _array(self, x: Any, name: str) -> dict[str, Any]:
        if isinstance(x, Tensor):
            array, node = x._on_host(), {"kind": "tensor", "name": x.name, "requires_grad": x.requires_grad}
        else:
            array, node = x, {"kind": "scalar" if isinstance(x, np.generic) else "array"}
            try:
                checked(x)
            except TypeError as error:
                raise TypeError(f"save cannot write `{name}`. {error}") from None
        array = np.asarray(array, array.dtype.newbyteorder("="), order="C")
        while name in self.arrays or name == "__metadata__":
            name += "_"
        self.arrays[name] = (
            array[..., None].view(real_dtype(array.dtype)) if array.dtype.kind == "c" else array
        )
        return {**node, "key": name, "dtype": NAMES[array.dtype]}


def _entries(x: Any) -> dict[Any, Any] | None:
    """Of a dictionary, a named tuple or a dataclass."""
    if isinstance(x, dict):
        return x
    if (found := split(x)) is None:
        return None
    return dict(zip(getattr(x, "_fields", found[0].keys), found[1], strict=True))


class _Reader:
    def __init__(self, file: Any) -> None:
        self._file, self._names = file, set(file.keys())
        self._leaves: dict[str, Any] = {}

    def node(self, node: Any) -> Any:
        match node:
            case None | bool() | int() | str():
                return node
            case {"kind": "float" | "complex" as kind, "text": str(text)}:
                return (float if kind == "float" else complex)(text)
            case {"kind": "tuple" | "list" as kind, "items": list(items)}:
                return (tuple if kind == "tuple" else list)(map(self.node, items))
            case {"kind": "dict", "items": list(items)} if all(type(item) is list for item in items):
                return {self.node(key): self.node(x) for key, x in items}
            case {"kind": "array" | "scalar", "key": key} | {
                "kind": "tensor",
                "key": key,
                "requires_grad": bool(),
            }:
                if key not in self._leaves:
                    self._leaves[key] = self._leaf(node)
                return self._leaves[key]
        raise ValueError(f"unknown node {node!r:.80}")

    def _leaf(self, node: dict[str, Any]) -> Any:
        dtype = DTYPES[node["dtype"]]
        if node["key"] not in self._names:
            raise ValueError(f"{node['key']} is missing")
        array = self._file.get_tensor(node["key"])
        if array.dtype != real_dtype(dtype):
            raise ValueError(f"{node['key']} is {array.dtype}, not {dtype}")
        if dtype.kind == "c":
            array = array.view(dtype).reshape(array.shape[:-1])
        if node["kind"] == "tensor":
            return Tensor(array, node["name"], requires_grad=node["requires_grad"])
        if node["kind"] == "scalar" and array.ndim:
            raise ValueError(f"the scalar {node['key']} has the shape {array.shape}")
        return array[()] if node["kind"] == "scalar" else array


def _nested_like(model: Any, tree: Any, place: str) -> Any:
    if model is None or (found := split(model)) is None:
        return tree
    container, parts = found
    keys = getattr(model, "_fields", container.keys)
    saved = dict(enumerate(tree)) if type(tree) in (tuple, list) else tree
    if type(saved) is not dict or saved.keys() != set(keys):
        has = f"the entries {list(saved)}" if type(saved) is dict else f"a {type(saved).__name__}"
        raise ValueError(f"At {place}, `like` has the entries {list(keys)}, but the file has {has}.")
    steps = zip(parts, keys, map(container.step, container.keys), strict=True)
    return container.build(_nested_like(x, saved[key], place + step) for x, key, step in steps)
