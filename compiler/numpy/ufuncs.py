"""NumPy's numeric ufuncs, under all their names, as objects that also work outside a trace."""

from typing import Any

import numpy as np

from tenfold.frontend.eager import eagerly
from tenfold.frontend.registry import resolve


class Ufunc:
    """Behaves as `original` does while tracing."""

    def __init__(self, original: np.ufunc) -> None:
        self.original = original
        self.__name__ = original.__name__

    def __repr__(self) -> str:
        return f"<tenfold ufunc {self.__name__!r}>"

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        return eagerly(resolve(self.original))(*args, **keywords)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "original":
            raise AttributeError(name)
        found = getattr(self.original, name)
        return eagerly(resolve(found)) if name in ("reduce", "accumulate", "outer", "at") else found


UFUNCS = {
    name: Ufunc(found)
    for name, found in vars(np).items()
    if isinstance(found, np.ufunc) and found is not np.isnat
}
