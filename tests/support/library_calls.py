"""Turns the lines of `support.library_table` into functions and their arguments."""

import ast
import linecache
from typing import NamedTuple

import numpy as np

from support import library_table

DTYPES = ("float64", "float32", "float16", "complex128", "complex64", "int64", "int8", "uint8", "bool")
LAYOUTS = {
    "c": lambda a: a,
    "fortran": lambda a: a.copy("F"),
    "reversed": lambda a: np.flip(np.flip(a).copy()),
    "strided": lambda a: np.repeat(a, 2, -1)[..., ::2],
    "rolled": lambda a: np.moveaxis(np.moveaxis(a, 0, -1).copy(), -1, 0),
}


def _numbers(*shape):
    def make(rng, dtype):
        # Quarters, so that most sums are exact in any order.
        real, imag = rng.integers(-12, 13, (2, *shape)) / 4
        drawn = {"b": real > 0, "u": abs(real) * 2, "i": real * 2, "f": real, "c": real + 1j * imag}
        return np.array(drawn[dtype.kind], dtype)

    return make


def _with_gaps(rng, dtype):
    """Floats of which some, and the whole last column, are NaN."""
    a = _numbers(4, 5)(rng, dtype if dtype.kind in "fc" else np.dtype(float))
    a[0, 1] = a[2, 1] = a[3, 2] = a[:, 4] = np.nan
    return a


OPERANDS = {
    **dict.fromkeys("vw", _numbers(7)),
    **dict.fromkeys("mn", _numbers(4, 5)),
    **dict.fromkeys("tu", _numbers(3, 4, 5)),
    "e": _numbers(0, 3),
    "z": _numbers(),
    "gaps": _with_gaps,
    "mask": lambda rng, dtype: np.arange(20).reshape(4, 5) % 3 > 0,
    "p": lambda rng, dtype: rng.uniform(0.1, 2, 7).astype(np.float32 if dtype.itemsize < 8 else np.float64),
    "i": lambda rng, dtype: np.array([2, -1, 0, 3, -4, 1]),
    "x": lambda rng, dtype: 0.375,
    "k": lambda rng, dtype: 2,
}


class Call(NamedTuple):
    source: str
    is_exact: bool

    def parts(self):
        """Each item of a tuple as a call of its own, so that one's exception does not hide the others."""
        first, *others = ast.parse(self.source).body
        if others or not isinstance(first.value, ast.Tuple):
            return [self]
        return [self._replace(source=ast.unparse(item)) for item in first.value.elts]

    @property
    def names(self):
        used = {node.id for node in ast.walk(ast.parse(self.source)) if isinstance(node, ast.Name)}
        return [name for name in OPERANDS if name in used]

    def function(self, numpy, special):
        *steps, result = self.source.split("; ")
        body = "".join(f"    {line}\n" for line in (*steps, f"return {result}"))
        text, file = f"def call({', '.join(self.names)}):\n{body}", f"<{numpy.__name__} {self.source}>"
        if numpy is np:
            text = text.replace("np.sliding_window_view", "np.lib.stride_tricks.sliding_window_view")
        linecache.cache[file] = (len(text), None, text.splitlines(keepends=True), file)
        namespace = {"np": numpy, "special": special}
        exec(compile(text, file, "exec"), namespace)
        return namespace["call"]

    def arguments(self, dtype, layout):
        rng = np.random.default_rng(0)
        made = [OPERANDS[name](rng, np.dtype(dtype)) for name in self.names]
        return [LAYOUTS[layout](a) if np.ndim(a) else a for a in made]

    def tolerance(self, dtype):
        if self.is_exact:
            return {}
        is_single = np.dtype(dtype).itemsize < 8 or dtype == "complex64"
        eps = float(np.finfo(dtype if dtype == "float16" else np.float32 if is_single else np.float64).eps)
        return {"ulps": 8, "rtol": 8 * eps, "atol": 8 * eps * ("special." not in self.source)}


CALLS = [
    Call(line, family in library_table.EXACT)
    for family in library_table.EXACT + library_table.ROUNDED
    for line in family.strip().splitlines()
]
