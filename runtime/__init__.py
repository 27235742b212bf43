"""Loading and calling generated code."""

from tenfold.runtime.plugins import PLUGINS as _PLUGINS

# What `stacks.py` and `devices/registry.py` load when it is first needed.
_PLUGINS["stack switching"] = {"tenfold.runtime.entry": "tenfold"}
_PLUGINS["GPU driver"] = {"tenfold.runtime.cuda.context": "tenfold"}
_PLUGINS["GPU device"] = {"tenfold.runtime.cuda.device": "tenfold"}
_PLUGINS["interpreter device"] = {"tenfold.runtime.devices.interpreter": "tenfold"}
