"""Neural-network functions, with the arguments of Keras's `ops`."""

__all__: list[str] = []
