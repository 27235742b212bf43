"""Tenfold: a tensor compiler for ordinary NumPy code."""

from typing import TYPE_CHECKING, Any

from tenfold.loading import PLUGINS as _PLUGINS
from tenfold.loading import load_module as _load_module
from tenfold.runtime.version import VERSION as __version__  # noqa: F401

if TYPE_CHECKING:
    from tenfold.api import Spec, compile
    from tenfold.diagnostics import RecompilationWarning
    from tenfold.errors import CompileError, UnrollingWarning
    from tenfold.hosting import host_call
    from tenfold.saving import load, save
    from tenfold.tensor import Tensor, no_grad
    from tenfold.tensor.placement import to_device
    from tenfold.transforms import (
        checkpoint,
        cond,
        custom_jvp,
        custom_vjp,
        fori_loop,
        grad,
        hessian,
        jacfwd,
        jacrev,
        jvp,
        scan,
        stop_gradient,
        switch,
        value_and_grad,
        vjp,
        vmap,
        while_loop,
    )

__all__ = [
    "CompileError",
    "RecompilationWarning",
    "Spec",
    "Tensor",
    "UnrollingWarning",
    "checkpoint",
    "compile",
    "cond",
    "custom_jvp",
    "custom_vjp",
    "fori_loop",
    "grad",
    "hessian",
    "host_call",
    "jacfwd",
    "jacrev",
    "jvp",
    "load",
    "no_grad",
    "save",
    "scan",
    "stop_gradient",
    "switch",
    "to_device",
    "value_and_grad",
    "vjp",
    "vmap",
    "while_loop",
]

# Names load on first use, so that `tenfold opt` and `import tenfold.dialects` start no front end.
_HOMES = {"CompileError": "errors", "Spec": "api", "compile": "api", "to_device": "tensor.placement"}
_HOMES |= {"Tensor": "tensor", "no_grad": "tensor", "load": "saving", "save": "saving"}
_HOMES |= {"RecompilationWarning": "diagnostics", "UnrollingWarning": "errors", "host_call": "hosting"}
_HOMES |= {name: "transforms" for name in __all__ if name not in _HOMES}
_SUBMODULES = (
    "debug",
    "extend",
    "linalg",
    "nn",
    "numpy",
    "overrides",
    "prims",
    "ragged",
    "random",
    "sparse",
    "special",
    "tree",
)

# How the libraries and the Tensor join tracing, which imports none of them.
_PLUGINS["functions"] = {
    "tenfold.frontend.operations.ufuncs": "numpy",
    "tenfold.frontend.operations.operators": "numpy",
    "tenfold.frontend.operations.indexing": "numpy",
    "tenfold.frontend.operations.methods": "numpy",
    "tenfold.frontend.operations.python_builtins": "builtins",
    "tenfold.frontend.operations.extremes": "builtins",
    "tenfold.frontend.operations.vectorize": "numpy",
    "tenfold.frontend.operations.python_math": "math",
    "tenfold.numpy": "numpy",
    "tenfold.tensor.adapter": "numpy",
    "tenfold.frontend.operations.bfloat16": "ml_dtypes",
    "tenfold.draws.selection": "numpy.random",
    "tenfold.draws.python": "random",
    "tenfold.scipy.special": "scipy.special",
    "tenfold.scipy.stats": "scipy.stats",
    "tenfold.scipy.fft": "scipy.fft",
    "tenfold.scipy.linalg": "scipy.linalg",
    "tenfold.scipy.sparse": "scipy.sparse",
}
_LOWERINGS = {
    **{
        f"tenfold.scipy.{x}": f"scipy.{x}"
        for x in ("integrate", "interpolate", "ndimage", "signal", "spatial")
    },
    "tenfold.scipy.distributions": "scipy.stats",
    "tenfold.scipy.factorisations": "scipy.linalg",
    "tenfold.scipy.sparse_solvers": "scipy.sparse.linalg",
}
_PLUGINS["functions"] |= _LOWERINGS
_PLUGINS["array namespace"] = {"tenfold.numpy": "numpy"}
_PLUGINS["callbacks"] = {"tenfold.hosting": "numpy"}
_PLUGINS["compilation on demand"] = {"tenfold.tensor.on_demand": "numpy"}
_PLUGINS["foreign arrays"] = {"tenfold.tensor.adapter": "numpy"}
_PLUGINS["traced classes"] = {"tenfold.containers": "numpy", "tenfold.random.generator": "numpy"}
_PLUGINS["traced classes"] |= _LOWERINGS | {
    "tenfold.scipy.windows": "scipy",
    "tenfold.scipy.sparse_products": "scipy",
}


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return _load_module(f"tenfold.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'tenfold' has no attribute {name!r}")
    globals()[name] = found = getattr(_load_module(f"tenfold.{_HOMES[name]}"), name)
    return found


def __dir__() -> list[str]:
    return sorted({*(name for name in globals() if name.startswith("__")), *__all__, *_SUBMODULES})
