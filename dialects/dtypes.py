"""The element types, and their short names in the text form.

Importing ml_dtypes takes longer than all the rest of a first call, so that waits until bfloat16 is asked for.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np

DType: TypeAlias = np.dtype[Any]

BOOL: DType = np.dtype(np.bool_)
INDEX: DType = np.dtype(np.int64)

NUMPY_DTYPES: dict[str, DType] = {
    "bool": BOOL,
    **{f"i{8 * size}": np.dtype(f"i{size}") for size in (1, 2, 4, 8)},
    **{f"u{8 * size}": np.dtype(f"u{size}") for size in (1, 2, 4, 8)},
    **{f"f{8 * size}": np.dtype(f"f{size}") for size in (2, 4, 8)},
    **{f"c{8 * size}": np.dtype(f"c{size}") for size in (8, 16)},
}


def bfloat16() -> DType:
    import ml_dtypes

    return np.dtype(ml_dtypes.bfloat16)


def is_bfloat16(dtype: DType) -> bool:
    return dtype.type.__name__ == "bfloat16" and dtype == bfloat16()


class _Dtypes(Mapping[str, DType]):
    def __getitem__(self, name: str) -> DType:
        return bfloat16() if name == "bf16" else NUMPY_DTYPES[name]

    def __iter__(self) -> Iterator[str]:
        *real, c64, c128 = NUMPY_DTYPES
        return iter((*real, "bf16", c64, c128))

    def __len__(self) -> int:
        return len(NUMPY_DTYPES) + 1


class _Names(dict[DType, str]):
    def __contains__(self, dtype: object) -> bool:
        return super().__contains__(dtype) or (isinstance(dtype, np.dtype) and is_bfloat16(dtype))

    def __missing__(self, dtype: DType) -> str:
        if dtype not in self:
            raise KeyError(dtype)
        return "bf16"


DTYPES = _Dtypes()
NAMES = _Names({dtype: name for name, dtype in NUMPY_DTYPES.items()})
"""For `in` and look-ups. To go through every dtype, use `DTYPES`."""


def kind(dtype: DType) -> str:
    """NumPy's kind letter (b, i, u, f or c), with bfloat16 counted as a float."""
    return "f" if is_bfloat16(dtype) else dtype.kind


def finfo(dtype: DType) -> np.finfo[Any]:
    if not is_bfloat16(dtype):
        return np.finfo(dtype)
    import ml_dtypes

    return ml_dtypes.finfo(dtype)


def real_dtype(dtype: DType) -> DType:
    """The dtype of a complex number's parts; any other dtype is its own."""
    return np.dtype(f"f{dtype.itemsize // 2}") if dtype.kind == "c" else dtype


def complex_dtype(part: DType) -> DType:
    return np.dtype(f"c{2 * part.itemsize}")


def __getattr__(name: str) -> Any:
    if name == "BFLOAT16":
        return bfloat16()
    raise AttributeError(name)


IS_NUMPY_2_6 = np.lib.NumpyVersion(np.__version__) >= "2.6.0"
"""Or later. A few functions then give other results, and the installed version's count."""
