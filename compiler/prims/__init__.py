"""Low-level array operations that NumPy lacks, with XLA's meanings."""

__all__: list[str] = []
