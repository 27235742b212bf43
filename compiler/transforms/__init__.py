"""Derivatives, batching and control flow. Each traces a function into a block, and emits one op around it.

- branches.py and loops.py are clients of the tracer of regions, frontend/flow/regions.py, with the carry of
  carries.py.
- bodies.py traces a function for a derivative or for `vmap`; frontend/isolation.py turns what its block takes
  from around it into arguments.
- leaves.py goes between trees of tracers and the flat values of an op, and words the type errors. stores.py
  refuses changes to Python's objects.
- standalone.py compiles a transform that is called outside `compile`.
"""

from tenfold.transforms.batching import vmap
from tenfold.transforms.branches import cond, switch
from tenfold.transforms.custom import custom_jvp, custom_vjp
from tenfold.transforms.derivatives import checkpoint, grad, jvp, stop_gradient, value_and_grad, vjp
from tenfold.transforms.jacobians import hessian, jacfwd, jacrev
from tenfold.transforms.loops import fori_loop, scan, while_loop

__all__ = [
    "checkpoint",
    "cond",
    "custom_jvp",
    "custom_vjp",
    "fori_loop",
    "grad",
    "hessian",
    "jacfwd",
    "jacrev",
    "jvp",
    "scan",
    "stop_gradient",
    "switch",
    "value_and_grad",
    "vjp",
    "vmap",
    "while_loop",
]
