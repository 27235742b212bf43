"""Registers all the rules, and lists the functions that work as they are."""

import numpy as np

from tenfold.frontend.bounded.rules import as_usual, rule
from tenfold.frontend.protocols import Protocols
from tenfold.numpy.bounded import elementwise, ordering, products, reductions, samples, shapes

__all__ = ["elementwise", "ordering", "products", "reductions", "samples", "shapes"]

rule(
    *(Protocols._operate, np.ndarray.__getitem__, np.ndarray.__setitem__, np.ndarray.__contains__),
    *(np.ufunc.at, np.ufunc.outer, np.outer, isinstance, type, hasattr, getattr, min, max, np.isscalar),
    *(np.array, np.asarray, np.ascontiguousarray, np.asfortranarray, np.copy, np.astype, np.ndarray.copy),
    *(np.reshape, np.ravel, np.ndarray.reshape, np.expand_dims, np.ndarray.mT),
    *(np.transpose, np.ndarray.transpose, np.swapaxes, np.moveaxis, np.rollaxis, np.matrix_transpose),
    *(np.flip, np.flipud, np.fliplr, np.rot90, np.atleast_1d, np.atleast_2d, np.atleast_3d),
    *(np.real, np.imag, np.angle, np.isreal, np.fix, np.isposinf, np.isneginf, np.isclose, np.allclose),
    *(np.ndarray.conj, np.ndarray.clip, np.ndarray.compress, np.ndarray.device),
    *(np.sum, np.prod, np.max, np.min, np.ptp, np.all, np.any, np.count_nonzero, np.cumsum, np.cumprod),
    *(np.mean, np.var, np.std, np.nansum, np.nanprod, np.nanmax, np.nanmin, np.nancumsum, np.nancumprod),
    *(np.nanargmax, np.nanargmin, np.cov, np.corrcoef, np.trapezoid),
    *(np.linalg.norm, np.linalg.vector_norm, np.linalg.matrix_norm),
    *(np.nonzero, np.flatnonzero, np.argwhere, np.unique, np.compress, np.extract),
    *(np.unique_all, np.unique_counts, np.unique_inverse, np.unique_values),
    *(np.ix_, np.append, np.hstack, np.vstack, np.dstack),
)(as_usual)
