"""Tracing: from a Python function to the `ten` dialect."""
