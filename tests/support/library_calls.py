"""Turns the lines of `support.library_table` into functions and their arguments."""

import ast
import linecache
import re
from dataclasses import dataclass, field
from types import FunctionType, ModuleType
from typing import NamedTuple

import numpy as np
import scipy.linalg
import scipy.special
import scipy.stats

import tenfold
from tenfold.frontend.eager import eagerly
from tenfold.frontend.registry import resolve

DTYPES = ("float64", "float32", "float16", "complex128", "complex64", "int64", "int8", "uint8", "bool")
FLOATS = ("float64", "float32", "float16")
BEYOND_NUMPY = ("linalg", "nn", "prims", "ragged", "sparse")
LAYOUTS = {
    "c": lambda a: a,
    "fortran": lambda a: a.copy("F"),
    "reversed": lambda a: np.flip(np.flip(a).copy()),
    "strided": lambda a: np.repeat(a, 2, -1)[..., ::2],
    "rolled": lambda a: np.moveaxis(np.moveaxis(a, 0, -1).copy(), -1, 0),
}


def numbers(*shape):
    def make(rng, dtype):
        # Quarters, so that most sums are exact in any order.
        real, imag = rng.integers(-12, 13, (2, *shape)) / 4
        drawn = {"b": real > 0, "u": abs(real) * 2, "i": real * 2, "f": real, "c": real + 1j * imag}
        return np.array(drawn[dtype.kind], dtype)

    return make


def _with_gaps(rng, dtype):
    """Floats of which some, and the whole last column, are NaN."""
    a = numbers(4, 5)(rng, dtype if dtype.kind in "fc" else np.dtype(float))
    a[0, 1] = a[2, 1] = a[3, 2] = a[:, 4] = np.nan
    return a


OPERANDS = {
    **dict.fromkeys("vw", numbers(7)),
    **dict.fromkeys("mn", numbers(4, 5)),
    **dict.fromkeys("tu", numbers(3, 4, 5)),
    "e": numbers(0, 3),
    "z": numbers(),
    "gaps": _with_gaps,
    "mask": lambda rng, dtype: np.arange(20).reshape(4, 5) % 3 > 0,
    "p": lambda rng, dtype: rng.uniform(0.1, 2, 7).astype(np.float32 if dtype.itemsize < 8 else np.float64),
    "i": lambda rng, dtype: np.array([2, -1, 0, 3, -4, 1]),
    "x": lambda rng, dtype: 0.375,
    "k": lambda rng, dtype: 2,
}


@dataclass(frozen=True, eq=False)
class Rows:
    """Calls, one a line; `;` separates statements. The reference's answer, or its exception, is expected.

    A line may use `np`, `special`, `scipy`, the modules of `BEYOND_NUMPY`, and variables from `OPERANDS` and
    `operands`. The reference for `nn.f` and its like is the plain function `f` in the module of the rows,
    whose other names the line may use as well. Each line is also differentiated and batched.
    """

    text: str
    ulps: float = 8
    """The error allowed, of the result's size or of 1. Zero asks for the very same bits."""
    is_relative: bool = False
    """Whether tiny results must be accurate too."""
    dtypes: tuple[str, ...] = DTYPES
    operands: dict = field(default_factory=dict)
    derivatives: int = 2
    """The highest order that exists."""
    takes_functions: bool = False
    """Such calls need all of `tenfold.compile`, and cannot run on bare tracers."""


class _Registered:
    """A module of SciPy's, with Tenfold's stand-ins for its functions."""

    def __init__(self, module):
        self._module = module

    def __getattr__(self, name):
        found = getattr(self._module, name)
        return _Registered(found) if isinstance(found, ModuleType) else eagerly(resolve(found))


class _OnArrays:
    """`tenfold.numpy`, whose creation functions too run their own code and give NumPy arrays."""

    def __init__(self, module):
        self._module = module

    def __getattr__(self, name):
        found = getattr(self._module, name)
        if isinstance(found, ModuleType):
            return _OnArrays(found)
        return eagerly(found) if isinstance(found, FunctionType) else found


class Call(NamedTuple):
    source: str
    rows: Rows
    family: ModuleType

    def __repr__(self):
        return self.source

    @property
    def label(self):
        return f"{self.family.__name__.rpartition('.')[2]}:{self.source[:60]}"

    def parts(self):
        """Each item of a tuple as a call of its own, so that one's exception does not hide the others."""
        first, *others = ast.parse(self.source).body
        if others or not isinstance(first.value, ast.Tuple):
            return [self]
        return [self._replace(source=ast.unparse(item)) for item in first.value.elts]

    @property
    def names(self):
        used = {node.id for node in ast.walk(ast.parse(self.source)) if isinstance(node, ast.Name)}
        return [name for name in OPERANDS | self.rows.operands if name in used]

    @property
    def beyond_numpy(self):
        """The functions that it calls for which NumPy specifies nothing, not even the results' layouts."""
        return re.findall(rf"(?<![\w.])(?:{'|'.join(BEYOND_NUMPY)}|scipy)\.[\w.]+", self.source)

    def reference(self):
        return self._function("reference", dict.fromkeys(BEYOND_NUMPY, self.family))

    def program(self):
        """As a user would write it for `compile`."""
        return self._function("program", self._our_modules())

    def direct(self):
        """With Tenfold's own modules for NumPy's and SciPy's, so that it needs no hooks."""
        ours = {"np": _OnArrays(tenfold.numpy), "special": tenfold.special, "scipy": _Registered(scipy)}
        return self._function("direct", self._our_modules() | ours)

    def on_tensors(self):
        ours = {"np": tenfold.numpy, "special": tenfold.special, "scipy": _Registered(scipy)}
        return self._function("tensors", self._our_modules() | ours)

    def _our_modules(self):
        used = {name.partition(".")[0] for name in self.beyond_numpy} - {"scipy"}
        return {name: getattr(tenfold, name) for name in used}

    def _function(self, version, modules):
        *steps, result = self.source.split("; ")
        body = "".join(f"    {line}\n" for line in (*steps, f"return {result}"))
        text, file = f"def call({', '.join(self.names)}):\n{body}", f"<{version} {self.source}>"
        if "np" not in modules:
            text = text.replace("np.sliding_window_view", "np.lib.stride_tricks.sliding_window_view")
        linecache.cache[file] = (len(text), None, text.splitlines(keepends=True), file)
        helpers = {name: x for name, x in vars(self.family).items() if not name.startswith("__")}
        helpers = {name: x for name, x in helpers.items() if re.search(rf"(?<![\w.]){name}\b", self.source)}
        namespace = helpers | {"np": np, "special": scipy.special, "scipy": scipy} | modules
        exec(compile(text, file, "exec"), namespace)
        return namespace["call"]

    def arguments(self, dtype, layout, seed=0):
        rng = np.random.default_rng(seed)
        made = [(OPERANDS | self.rows.operands)[name](rng, np.dtype(dtype)) for name in self.names]
        return [LAYOUTS[layout](a) if isinstance(a, np.ndarray) and a.ndim else a for a in made]

    def tolerance(self, dtype):
        if not (ulps := self.rows.ulps):
            return {}
        is_single = np.dtype(dtype).itemsize < 8 or dtype == "complex64"
        eps = float(np.finfo(dtype if dtype == "float16" else np.float32 if is_single else np.float64).eps)
        return {"ulps": ulps, "rtol": ulps * eps, "atol": 0 if self.rows.is_relative else ulps * eps}
