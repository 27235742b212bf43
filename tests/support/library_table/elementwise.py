"""Elementwise functions and differences."""

from support.library_calls import Rows

ELEMENTWISE = Rows(
    """
np.where(mask, m, n), np.where(m, n, 0), np.where(mask, x, m), np.where(mask, 1, x), np.where(z, z, p[0])
np.where(mask, m, p[:5]), np.where(mask, k, m), np.where(True, m, n), np.where(mask, m, 300)
np.where(mask, m)
np.where(mask, v, w)
np.select([mask, m > 0], [m, n]), np.select([mask], [1], x), np.select([v > 1, v > 0], [k, w], w[0])
np.select([m], [n])
np.select([mask], [m, n])
np.clip(m, 0, 2), np.clip(m, n, None), np.clip(m, max=x)
np.clip(gaps, n, 1), np.clip(z, 2, 1), np.clip(m, 0, k)
np.clip(m, -1000, 1000), np.clip(m, -500 * k, 500 * k), np.clip(m, 0, 1, out=gaps), np.clip(x, 0, m)
np.clip(m)
np.round(m), np.around(m, 1), np.round(m * 9, -1), np.round(z, 2), np.round(p, 3, out=p), np.round(x)
np.fix(m)
np.nan_to_num(gaps), np.nan_to_num(p / 0, posinf=x), np.nan_to_num(z), np.nan_to_num(gaps, False, 1, 2, 3)
np.real(m), np.imag(m), np.real(x), np.imag(z)
np.isreal(m), np.iscomplex(m), np.isrealobj(m), np.iscomplexobj(m), np.iscomplexobj(x)
np.isposinf(m / 0), np.isneginf(m / 0)
np.isclose(m, n, atol=1), np.isclose(gaps, gaps, equal_nan=True)
np.isclose(z, x, x), np.isclose(p / 0, np.inf)
np.allclose(m, m), np.allclose(m, n), np.allclose(e, e), np.allclose(m, m) + np.allclose(n, n)
np.array_equal(m, m), np.array_equal(m, v), np.array_equal(gaps, gaps, True), np.array_equiv(m, m[None])
np.array_equiv(m, v)
np.add(m, 1), np.divmod(p, x), np.multiply.outer(v, w)
""",
    ulps=0,
)

CALCULUS = Rows("""
np.angle(m), np.angle(z, deg=True), np.sinc(m), np.sinc(x)
np.logspace(0, x, 4), np.logspace(p, 2, 3, base=2, dtype=np.float32)
np.geomspace(x, 9, 5), np.geomspace(-p, -2, 3)
np.geomspace(0, 1)
np.diff(t), np.diff(m, 2, 0), np.diff(v, 0), np.diff(v, 9), np.diff(m, prepend=0, append=n), np.diff(v, k)
np.diff(z)
np.diff(v, -1)
np.ediff1d(m), np.ediff1d(v, to_end=w[:2], to_begin=w[0])
np.gradient(v), np.gradient(m, x), np.gradient(t, 2, 0.5, axis=(0, 2), edge_order=2)
np.gradient(v, np.cumsum(p)), np.gradient(m * 1, np.cumsum(p[:4]), axis=0, edge_order=2)
np.gradient(v[:1])
np.gradient(m, 1, 2, 3)
np.trapezoid(m), np.trapezoid(m, dx=x, axis=0)
np.trapezoid(v, p), np.trapezoid(m, gaps), np.trapezoid(e, axis=0)
np.unwrap(p * 9), np.unwrap(m.real * 3, axis=0, period=4), np.unwrap(p * 9, 4.0)
np.interp(m.real, np.cumsum(p) - 4, v), np.interp(x, [0, 1], [2, 4])
np.interp(gaps.real, [-1, 1], w[:2], 7, x)
np.interp(p * 9, p, v, period=3), np.interp(p, [1.0], [5.0]), np.interp([0, 0.5, 1, 2], [0, 1, 2], p[:3] / 0)
np.interp(x, p, v[:3])
np.interp(x, p[:0], p[:0])
np.polyval(v[:4], m), np.polyval([1, 2, 3], x), np.polyval(v[:3], x), np.polyval([], v)
np.vander(v, 3), np.vander(v[:4], increasing=True), np.vander(v, 0)
[np.convolve(v, w[:size], mode) for size in (1, 4, 7) for mode in ("full", "same", "valid")]
[np.correlate(v[:size], w, mode) for size in (2, 3, 7) for mode in ("full", "same", "valid")]
np.convolve(v[:2], w, "same"), np.correlate(v, w[:4], "same")
np.convolve(z, p), np.convolve(t.ravel(), m.ravel())
np.convolve(v, w[:0])
np.convolve(m, v)
np.correlate(v, w, "nonsense")
""")
