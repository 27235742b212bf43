"""`scipy.special`."""

from support.library_calls import Rows
from tenfold import special
from tenfold.dialects.ten import ELEMENTWISE

SPECIAL = Rows(
    """
special.erf(m.real), special.erfc(m.real), special.expit(m.real)
special.ndtr(m.real), special.erf(x), special.expit(p * -400)
special.logit(p / 3), special.logit(m.real)
special.logit(0.5 + p * 1e-9), special.ndtr(np.astype(p * -6, np.float32))
special.xlogy(m.real, n.real), special.xlogy(0, gaps.real), special.xlogy(x, p), special.expit(p, out=p)
special.logsumexp(t.real), special.logsumexp(t.real, 1, keepdims=True)
special.logsumexp(gaps.real, 0), special.logsumexp(z.real)
special.logsumexp(p * 900), special.logsumexp(p * -np.inf)
special.logsumexp(p / 0), special.logsumexp(e.real, 0)
special.logsumexp(m.real, 1, b=n.real, return_sign=True)
special.logsumexp(v.real, b=p), special.logsumexp([0, -40 * x - 30])
special.softmax(p), special.softmax(gaps.real, 1)
special.log_softmax(p * 900), special.log_softmax(m * 1.0, 0)
""",
    is_relative=True,
)

GAMMA = Rows(
    """
special.erfinv(p - 1.05), special.erfinv(m.real), special.erfinv(x), special.erfinv(e.real)
special.gamma(p * 3), special.gamma(m.real), special.gamma(x), special.gamma(-p)
special.gammaln(p * 9), special.gammaln(m.real), special.gammaln(z.real), special.gammaln(p, out=p)
special.digamma(p * 9), special.digamma(m.real), special.digamma(gaps.real), special.digamma(k)
""",
    ulps=16,
)

# A function that is an op of its own has this row at least.
OPS = Rows(
    "\n".join(
        f"special.{name}(p), special.{name}(m.real)"
        for name in special.__all__
        if name in ELEMENTWISE and f"special.{name}(" not in SPECIAL.text + GAMMA.text
    )
)
