"""TensorCircuit on Tenfold: `tensorcircuit.set_backend(tenfold_tensorcircuit.Backend())`."""

from tensorcircuit.backends import backend_factory as circuit_backends
from tensornetwork.backends import backend_factory as network_backends

from tenfold_tensorcircuit.backend import Backend

__all__ = ["Backend"]

# Both packages remember a back end by its name, and look it up again.
circuit_backends._BACKENDS["tenfold"] = network_backends._BACKENDS["tenfold"] = Backend
