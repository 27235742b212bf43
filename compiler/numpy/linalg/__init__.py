"""`numpy.linalg`."""
# ruff: noqa: F403

from numpy.linalg import LinAlgError

from tenfold.numpy.linalg import decompositions, norms, products, solving
from tenfold.numpy.linalg.decompositions import *
from tenfold.numpy.linalg.norms import *
from tenfold.numpy.linalg.products import *
from tenfold.numpy.linalg.solving import *

__all__ = ["LinAlgError"]
__all__ += decompositions.__all__
__all__ += norms.__all__
__all__ += products.__all__
__all__ += solving.__all__
