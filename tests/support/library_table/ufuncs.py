"""Every elementwise ufunc, under each of its names. Their accuracy and keywords have tests of their own."""

import numpy as np

from support.library_calls import Rows

_CALLS = [
    f"np.{name}({'m' if ufunc.nin == 1 else 'm, i[:5]' if ufunc is np.ldexp else 'm, n[0]'})"
    for name, ufunc in vars(np).items()
    if isinstance(ufunc, np.ufunc) and not ufunc.signature and ufunc is not np.isnat
]

UFUNCS = Rows("\n".join(_CALLS))
