"""The back end that Keras loads under `KERAS_BACKEND=tenfold KERAS_ALLOW_UNOFFICIAL_BACKEND=1`."""
