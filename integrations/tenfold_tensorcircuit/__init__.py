"""TensorCircuit on Tenfold: `tensorcircuit.set_backend(tenfold_tensorcircuit.Backend())`."""

from contextlib import suppress

from tensorcircuit.backends import backend_factory as circuit_backends
from tensorcircuit.interfaces.tensortrans import module2backend
from tensornetwork.backends import backend_factory as network_backends

from tenfold_tensorcircuit.backend import Backend

__all__ = ["Backend"]

# Both packages remember a back end by its name, and find a tensor's by the package of its class.
circuit_backends._BACKENDS["tenfold"] = network_backends._BACKENDS["tenfold"] = Backend
module2backend["tenfold"] = module2backend[__name__] = "tenfold"

# Networks with hyperedges are contracted through this optional package. NumPy's functions reach a trace.
with suppress(ImportError):
    import autoray

    autoray.autoray.register_backend_alias("tenfold", "numpy")
