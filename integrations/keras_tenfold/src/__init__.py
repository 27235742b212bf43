"""What `keras.src.backend` takes from a back end. Only Keras imports this package."""

from keras.src.backend.common.name_scope import name_scope

from keras_tenfold.src import ops, random, rnn
from keras_tenfold.src.staging import compute_output_spec
from keras_tenfold.src.tensors import Variable, device_scope

__all__ = [
    "IS_THREAD_SAFE",
    "SUPPORTS_COMPLEX_DTYPES",
    "SUPPORTS_GRADIENT",
    "SUPPORTS_RAGGED_TENSORS",
    "SUPPORTS_SPARSE_TENSORS",
    "Variable",
    "compute_output_spec",
    "device_scope",
    "distribution_lib",
    "name_scope",
    "ops",
    "random",
    "rnn",
]

IS_THREAD_SAFE = False
"""This only makes Keras run callbacks on other threads, which gains nothing where steps are synchronous."""
SUPPORTS_COMPLEX_DTYPES = SUPPORTS_GRADIENT = True
SUPPORTS_RAGGED_TENSORS = SUPPORTS_SPARSE_TENSORS = False
distribution_lib = None
