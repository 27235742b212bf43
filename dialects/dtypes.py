"""The element types, and their short names in the text form."""

from typing import Any, TypeAlias

import ml_dtypes
import numpy as np

DType: TypeAlias = np.dtype[Any]

BOOL: DType = np.dtype(np.bool_)
INDEX: DType = np.dtype(np.int64)
BFLOAT16: DType = np.dtype(ml_dtypes.bfloat16)

DTYPES: dict[str, DType] = {
    "bool": BOOL,
    **{f"i{8 * size}": np.dtype(f"i{size}") for size in (1, 2, 4, 8)},
    **{f"u{8 * size}": np.dtype(f"u{size}") for size in (1, 2, 4, 8)},
    **{f"f{8 * size}": np.dtype(f"f{size}") for size in (2, 4, 8)},
    "bf16": BFLOAT16,
    **{f"c{8 * size}": np.dtype(f"c{size}") for size in (8, 16)},
}
NAMES: dict[DType, str] = {dtype: name for name, dtype in DTYPES.items()}


def kind(dtype: DType) -> str:
    """NumPy's kind letter (b, i, u, f or c), with bfloat16 counted as a float."""
    return "f" if dtype == BFLOAT16 else dtype.kind


def real_dtype(dtype: DType) -> DType:
    """The dtype of a complex number's parts; any other dtype is its own."""
    return np.dtype(f"f{dtype.itemsize // 2}") if dtype.kind == "c" else dtype


def complex_dtype(part: DType) -> DType:
    return np.dtype(f"c{2 * part.itemsize}")
