"""Keras with Tenfold as its back end, and none of the user's settings."""

import os
import tempfile
from unittest import mock

with (
    tempfile.TemporaryDirectory() as home,
    mock.patch.dict(os.environ, KERAS_HOME=home),
):
    # Keras reads the second of these again whenever it makes a preprocessing layer.
    settings = {"KERAS_BACKEND": "tenfold", "KERAS_ALLOW_UNOFFICIAL_BACKEND": "1"}
    os.environ.update(settings)
    import keras

os.environ.update(settings)

__all__ = ["keras"]
