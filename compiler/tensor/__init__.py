"""The eager `Tensor`, which computes at once and records its history.

- array.py is the class, and methods.py gives it NumPy's operators and methods.
- calls.py runs any function on Tensors, and compiled.py does the same for a compiled one. Both leave a node
  of history.py, and aliases.py keeps the histories of views right when one of them is written.
- backward.py walks the nodes. programs.py turns each into `ten` IR, for the compiler to differentiate.
"""

from tenfold.tensor import methods  # noqa: F401
from tenfold.tensor.array import Tensor
from tenfold.tensor.history import no_grad

__all__ = ["Tensor", "no_grad"]
