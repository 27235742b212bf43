"""What the Array API adds, and `scipy.stats`."""

from support.library_calls import FLOATS, Rows

SETS = Rows(
    """
np.unique_all([3, 1, 3]), np.unique_counts([[0.5, 1], [1, 1]]), np.unique_inverse([2, 2, 0])
np.sort(np.unique_values([3, 1, 3])), np.isdtype(v.dtype, "real floating"), np.from_dlpack(m) + 1
"""
)

SCORES = Rows(
    """
scipy.stats.zscore(m), scipy.stats.zscore(t, None, 1), scipy.stats.zscore(gaps, 1, nan_policy="omit")
scipy.stats.zscore(gaps, nan_policy="raise"), scipy.stats.zmap(m, n, 1), scipy.stats.zscore(m * 0 + 0.1)
""",
    dtypes=FLOATS[:2],
)
