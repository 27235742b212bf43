"""NumPy's functions for traced arrays."""
