"""Reasoning about integers, for the front end, the passes and the code generators alike."""

from tenfold.dialects.affine.index import Index, Var

__all__ = ["Index", "Var"]
