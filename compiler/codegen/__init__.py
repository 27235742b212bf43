"""Code generation from the `kernel` dialect."""
