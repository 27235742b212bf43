"""Loading and calling generated code."""
