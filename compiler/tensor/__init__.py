"""The eager `Tensor`, which computes at once and records its history.

- array.py is the class, and methods.py gives it NumPy's operators and methods.
- calls.py runs any function on Tensors, guided by traits.py, and compiled.py a compiled one. Both leave a
  node of history.py, and aliases.py keeps the histories of views right when one of them is written.
- backward.py walks the nodes. recipes.py and programs.py turn each into `ten` IR, to be differentiated.
  gradients.py starts that walk, and gives its results their histories.
- on_demand.py compiles the library functions and the programs that have become hot.
- adapter.py lets Tensors into compiled functions and the libraries, which know only of foreign arrays.
"""

from tenfold.tensor import methods  # noqa: F401
from tenfold.tensor.array import Tensor
from tenfold.tensor.history import no_grad

__all__ = ["Tensor", "no_grad"]
