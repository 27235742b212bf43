"""Extension points, by which a lower package reaches a higher one without naming it.

The `__init__.py` that stands above both says which modules serve each point.
"""

from importlib import import_module
from types import ModuleType

PLUGINS: dict[str, dict[str, str]] = {}
"""The modules of each extension point, each with the module without which it has nothing to do."""


def import_plugin(point: str) -> ModuleType:
    """For a point that has just one."""
    (name,) = PLUGINS[point]
    return import_module(name)
