"""Imports the parts of Tenfold that load on first use, one thread at a time.

Python locks each module separately. Two threads that enter the same packages by different modules would wait
for each other, and Python would fail one of the imports.

A lower floor never names a higher one. It asks for the plugins of an extension point, and the package's
`__init__.py`, which stands above all floors, says which modules those are.
"""

import sys
from functools import cache
from importlib import import_module
from types import FrameType, ModuleType

from tenfold.runtime.collector import seldom_collecting
from tenfold.runtime.plugins import PLUGINS
from tenfold.runtime.stacks import on_deep_stack

__all__ = ["PLUGINS", "load_module", "load_plugins", "sole_plugin"]

_loaded: set[str] = set()


def load_plugins(point: str) -> None:
    """Import the modules that register themselves at `point`."""
    for plugin, subject in PLUGINS[point].items():
        if plugin not in _loaded and subject in sys.modules:
            load_module(plugin)
            _loaded.add(plugin)


@cache
def sole_plugin(point: str) -> ModuleType:
    (name,) = PLUGINS[point]
    return load_module(name)


@on_deep_stack
@seldom_collecting()
def load_module(name: str) -> ModuleType:
    if _is_importing():
        # This thread holds a module's lock, which the thread whose turn it is may be waiting for.
        return import_module(name)
    from tenfold.exclusion import exclusively

    with exclusively():
        return import_module(name)


def _is_importing() -> bool:
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        module = str(dict.get(frame.f_globals, "__name__"))
        if frame.f_code.co_name == "<module>" and module.startswith("tenfold."):
            return True
        frame = frame.f_back
    return False
