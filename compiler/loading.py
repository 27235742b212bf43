"""Imports the parts of Tenfold that load on first use, one thread at a time.

Python locks each module separately. Two threads that enter the same packages by different modules would wait
for each other, and Python would fail one of the imports.
"""

import sys
from importlib import import_module
from types import FrameType, ModuleType

from tenfold.runtime.collector import seldom_collecting
from tenfold.runtime.stacks import on_deep_stack

__all__ = ["load_module"]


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
