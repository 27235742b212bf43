"""Where releases of NumPy or SciPy differ, Tenfold does as the installed one does."""

from types import ModuleType


def is_at_least(library: ModuleType, *release: int) -> bool:
    """Whether `library` has reached a major and minor release. Its pre-releases count."""
    return tuple(map(int, library.__version__.split(".")[:2])) >= release
