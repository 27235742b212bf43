"""Counter-based random numbers, generated inside the kernels that use them."""

from tenfold.random.distributions import bernoulli, normal, randint, truncated_normal, uniform
from tenfold.random.generator import Generator
from tenfold.random.keys import bits, key, split
from tenfold.random.selection import categorical, choice, permutation

__all__ = [
    "Generator",
    "bernoulli",
    "bits",
    "categorical",
    "choice",
    "key",
    "normal",
    "permutation",
    "randint",
    "split",
    "truncated_normal",
    "uniform",
]
