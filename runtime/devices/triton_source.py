"""Makes a Triton function out of generated source."""

import hashlib
import linecache
from threading import RLock
from typing import Any

import numpy as np

LANGUAGE_LOCK = RLock()
"""Interpreting a kernel patches `triton.language`, so nothing may compile meanwhile."""


def load(source: str, name: str, **bindings: Any) -> Any:
    """The function `name` of a module, whose globals begin as `bindings`."""
    try:
        import triton  # noqa: F401
    except ImportError as error:
        raise ImportError("This needs Triton, which runs on Linux: pip install triton.") from error
    # Triton reads the source back through `inspect`. An entry with no time is never thought stale.
    file = f"<tenfold {hashlib.sha256(source.encode()).hexdigest()[:16]}>"
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    namespace = {"__name__": "tenfold_kernel", **bindings}
    exec(compile(source, file, "exec"), namespace)
    return namespace[name]


def pointer_type(dtype: np.dtype[Any]) -> str:
    """As a signature spells it, for integers and real floats."""
    letters = {"i": "i", "u": "u"}.get(dtype.kind) or ("bf" if dtype.name == "bfloat16" else "fp")
    return f"*{letters}{8 * dtype.itemsize}"
