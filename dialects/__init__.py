"""Tenfold's xDSL dialects: `ten` for arrays and `kernel` for fused loops."""
