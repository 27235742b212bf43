"""The functions behind `keras.ops`, in the modules where Keras looks for them."""

from keras_tenfold.src.ops import core, image, linalg, math, nn, numpy
from keras_tenfold.src.ops.core import *  # noqa: F403

__all__ = ["core", "image", "linalg", "math", "nn", "numpy"]
__all__ += core.__all__
