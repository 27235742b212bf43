"""Fit the polynomials and tables of the vector math, and print them as a Python module.

python benchmarks/fit_polynomials.py > compiler/codegen/elements/coefficients.py
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count, pairwise
from typing import Any, TypeAlias

import mpmath as mp

Real: TypeAlias = Any

PRECISION = {32: 24, 64: 53}
LOG_GRID = {32: 16, 64: 42}
"""The leading part of a logarithm is a multiple of 2**-LOG_GRID, so that adding `k * ln 2` is exact."""

POINTS, REWEIGHTINGS = 160, 10
ERF_SPLIT, ERF_SATURATES = 1, {32: 4, 64: 6}
ERFC_PIVOT, ERFC_VANISHES = {32: 2, 64: 4}, {32: 10.5, 64: 27.5}
ERFINV_SPLIT, GAMMA_SPLIT = 6, 8


def rounded(x: Real, width: int) -> Real:
    with mp.workprec(PRECISION[width]):
        return +x


@dataclass
class Fit:
    """Asks for the shortest polynomial P with |P - function| * weight below `goal` rounding errors."""

    name: str
    meaning: str
    low: Real
    high: Real
    function: Callable[[Real], Real]
    weight: Callable[[Real], Real]
    goal: float = 0.35

    def solve(self, width: int) -> list[Real]:
        middle, radius = mp.mpf(self.high + self.low) / 2, mp.mpf(self.high - self.low) / 2
        xs = [middle + radius * mp.cospi(mp.mpf(2 * at + 1) / (2 * POINTS)) for at in range(POINTS)]
        ys, weights = [self.function(x) for x in xs], [abs(self.weight(x)) for x in xs]
        powers = [[x**degree for x in xs] for degree in range(64)]

        def errors(terms: list[Real]) -> list[Real]:
            rows = zip(zip(*powers[: len(terms)], strict=True), ys, weights, strict=True)
            return [abs(mp.fdot(terms, row) - y) * weight for row, y, weight in rows]

        def least_squares(size: int, emphasis: list[Real], fixed: list[Real]) -> list[Real]:
            moments = [mp.fdot(emphasis, row) for row in powers[: 2 * size]]
            weighted, free = [e * y for e, y in zip(emphasis, ys, strict=True)], range(len(fixed), size)
            right = [mp.fdot(weighted, powers[i]) - mp.fdot(fixed, moments[i:]) for i in free]
            return [*fixed, *mp.lu_solve([[moments[i + j] for j in free] for i in free], right)]

        goal = self.goal * mp.ldexp(1, -PRECISION[width])
        for size in count(2):
            emphasis = [weight**2 for weight in weights]
            if max(errors(least_squares(size, emphasis, []))) > 4 * goal:
                continue
            # Lawson's iteration: stressing the worst points turns least squares into minimax.
            for _ in range(REWEIGHTINGS):
                missed = errors(least_squares(size, emphasis, []))
                emphasis = [e * miss for e, miss in zip(emphasis, missed, strict=True)]
            # Each coefficient is rounded before the next is fitted, which makes up for it.
            terms: list[Real] = []
            for at in range(size):
                terms.append(rounded(least_squares(size, emphasis, terms)[at], width))
            if max(errors(terms)) <= goal:
                return terms
        raise AssertionError


def odd_series(name: str, function: Callable[[Real], Real], limit: Real) -> Fit:
    return Fit(
        name,
        f"{name.lower()}(x) = x + x^3 P(x^2)",
        0,
        limit**2,
        lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        lambda z: z * mp.sqrt(z) / function(mp.sqrt(z)),
    )


def fits(width: int) -> Iterator[Fit]:
    root2, octant = mp.sqrt(2), mp.pi / 4 * 1.01
    yield Fit(
        "EXP", "exp(x) = 1 + x + x^2 P(x)", -0.348, 0.348,
        lambda x: (mp.expm1(x) - x) / x**2, lambda x: x**2 / mp.expm1(x),
    )  # fmt: skip
    yield Fit(
        "COTH", "x / tanh(x) = 1 + x^2 P(x^2)", 0, 0.174**2,
        lambda z: (mp.sqrt(z) * mp.coth(mp.sqrt(z)) - 1) / z, lambda z: z,
    )  # fmt: skip
    if width == 32:
        yield Fit(
            "LOG", "log(1 + x) = x + x^2 P(x)", 1 / root2 - 1, root2 - 1,
            lambda x: (mp.log1p(x) - x) / x**2, lambda x: x**2 / mp.log1p(x), goal=0.6,
        )  # fmt: skip
    else:
        yield Fit(
            "LOG_RATIO", "log((1 + x) / (1 - x)) = 2 x + x^3 P(x^2)", 0, (3 - 2 * root2) ** 2,
            lambda z: (2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 2) / z, lambda z: z / 2,
        )  # fmt: skip
    # A power magnifies the relative error of the logarithm by up to the logarithm of the largest float.
    reach, magnified = max(abs(r) for _, ends in log_intervals() for r in ends), {32: 89, 64: 710}[width]
    yield Fit(
        "LOG_TAIL", "log(1 + x) = x - x^2 / 2 + x^3 P(x)", -reach, reach,
        lambda x: (mp.log1p(x) - x + x**2 / 2) / x**3, lambda x: x**2 * magnified, goal=0.15,
    )  # fmt: skip
    yield odd_series("SIN", mp.sin, octant)
    yield Fit(
        "COS", "cos(x) = 1 + x^2 P(x^2)", 0, octant**2,
        lambda z: (mp.cos(mp.sqrt(z)) - 1) / z, lambda z: z / mp.cos(mp.sqrt(z)),
    )  # fmt: skip
    yield odd_series("ARCSIN", mp.asin, 0.5)
    yield odd_series("ARCTAN", mp.atan, 0.5)
    yield Fit(
        "CBRT", "cbrt(x) = P(x), to a good half of the digits", 0.5, 1,
        mp.cbrt, lambda x: 1 / mp.cbrt(x), goal=2 ** (PRECISION[width] / 2 - 2),
    )  # fmt: skip
    yield Fit(
        "ERF_NEAR", "erf(x) = x + x P(x^2)", 0, ERF_SPLIT**2,
        lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1, lambda z: mp.sqrt(z) / mp.erf(mp.sqrt(z)), goal=0.6,
    )  # fmt: skip
    yield Fit(
        "ERF_FAR", "erf(x + ERF_SPLIT) = 1 - P(x)^4", 0, ERF_SATURATES[width] - ERF_SPLIT,
        lambda x: mp.root(mp.erfc(x + ERF_SPLIT), 4),
        lambda x: 4 * (mp.erfc(x + ERF_SPLIT) + mp.ldexp(1, -PRECISION[width])) ** 0.75, goal=0.5,
    )  # fmt: skip
    pivot, end = ERFC_PIVOT[width], ERFC_VANISHES[width]

    def erfc_excess(centred: Real) -> Real:
        u = centred + 0.5
        x = pivot * u / (1 - u)
        return (mp.erfc(x) * mp.exp(x * x) * (1 + 2 * x) - 1) / u

    yield Fit(
        "ERFC", "erfc(x) exp(x^2) (1 + 2 x) = 1 + u P(u - 1/2), where u = x / (x + ERFC_PIVOT)",
        -0.5, end / (end + pivot) - 0.5, erfc_excess, lambda centred: centred + 0.5,
    )  # fmt: skip

    def erfinv_ratio(w: Real) -> Real:
        x = mp.sqrt(-mp.expm1(-w))
        return mp.erfinv(x) / x

    yield relative(
        "ERFINV_NEAR", "erfinv(x) = x P(w - ERFINV_SPLIT / 2), where w = -log(1 - x^2)",
        -ERFINV_SPLIT / 2, ERFINV_SPLIT / 2, lambda centred: erfinv_ratio(centred + ERFINV_SPLIT / 2),
    )  # fmt: skip
    yield relative(
        "ERFINV_FAR", "erfinv(x) = x sqrt(w) P(1 / sqrt(w) - 1/4)",
        1 / mp.sqrt(PRECISION[width] * mp.ln2) - 0.25, 1 / mp.sqrt(ERFINV_SPLIT) - 0.25,
        lambda centred: erfinv_ratio((centred + 0.25) ** -2) * (centred + 0.25),
    )  # fmt: skip
    yield relative(
        "GAMMALN_NEAR", "gammaln(x + 2) = x (x + 1) P(x)", -1, 1, lambda x: mp.loggamma(x + 2) / (x * (x + 1))
    )  # fmt: skip
    root = digamma_root()
    yield relative(
        "DIGAMMA_NEAR", "digamma(x + 2) = (x + 2 - DIGAMMA_ROOT) P(x)", -1, 1,
        lambda x: mp.digamma(x + 2) / (x + 2 - root),
    )  # fmt: skip

    def stirling_error(z: Real) -> Real:
        x = 1 / mp.sqrt(z)
        return x * (mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2)

    yield Fit(
        "GAMMALN_FAR", "gammaln(x) = (x - 1/2) log(x) - x + log(2 pi) / 2 + P(1 / x^2) / x",
        0, GAMMA_SPLIT**-2, stirling_error, lambda z: mp.mpf(1) / GAMMA_SPLIT, goal=1,
    )  # fmt: skip
    yield Fit(
        "DIGAMMA_FAR", "digamma(x) = log(x) - 1 / (2 x) - P(1 / x^2) / x^2", 0, GAMMA_SPLIT**-2,
        lambda z: (-mp.log(z) / 2 - mp.sqrt(z) / 2 - mp.digamma(1 / mp.sqrt(z))) / z, lambda z: z,
    )  # fmt: skip


def relative(name: str, meaning: str, low: Real, high: Real, function: Callable[[Real], Real]) -> Fit:
    return Fit(name, meaning, low, high, function, lambda x: 1 / function(x), goal=0.8)


def digamma_root() -> Real:
    return mp.findroot(mp.digamma, 1.46)


def log_intervals() -> Iterator[tuple[Real, list[Real]]]:
    """Sixteen equal runs of floats around 1: for each an `inverse`, and `x * inverse - 1` at its ends.

    An inverse has so few digits that this difference is exact.
    """
    edges = [1 + mp.mpf(at - 9.5) / (32 if at < 10 else 16) for at in range(17)]
    for low, high in pairwise(edges):
        steps = 16 if low < 1 else 32
        inverse = 1 if 0.95 < low < 1 else mp.nint(2 * steps / (low + high)) / steps
        yield mp.mpf(inverse), [low * inverse - 1, high * inverse - 1]


def on_grid(x: Real, width: int) -> list[Real]:
    leading = mp.ldexp(mp.nint(mp.ldexp(x, LOG_GRID[width]) - 0.5), -LOG_GRID[width]) if x else x
    return [leading, rounded(x - leading, width)]


def in_pieces(x: Real, width: int, pieces: int) -> list[Real]:
    return [rounded(x, width), *in_pieces(x - rounded(x, width), width, pieces - 1)] if pieces else []


def constants(width: int) -> Iterator[tuple[str, str, Any]]:
    inverses = [inverse for inverse, _ in log_intervals()]
    leading, trailing = zip(*(on_grid(-mp.log(inverse), width) for inverse in inverses), strict=True)
    yield "LN2", "A leading part whose multiples by exponents are exact, and the rest", on_grid(mp.ln2, width)
    yield "LOG10_2", "Split as LN2 is", on_grid(mp.log10(2), width)
    yield "HALF_PI", "A sum of three floats", in_pieces(mp.pi / 2, width, 3)
    yield "DIGAMMA_ROOT", "The positive zero, as a sum of two floats", in_pieces(digamma_root(), width, 2)
    yield "LOG_INVERSES", "Short approximations to 1/x for sixteen runs of floats from 45/64", inverses
    yield "LOG_LEADING", "-log(LOG_INVERSES), split as LN2 is", leading
    yield "LOG_TRAILING", "What LOG_LEADING leaves", trailing
    for fit in fits(width):
        yield fit.name, fit.meaning, fit.solve(width)


def main() -> None:
    mp.mp.prec = 320
    found: dict[tuple[str, str], dict[int, Any]] = {}
    for width in PRECISION:
        for name, meaning, numbers in constants(width):
            found.setdefault((name, meaning), {})[width] = [repr(float(number)) for number in numbers]

    print('"""Constants of the vector math, by float width. Written by benchmarks/fit_polynomials.py."""\n')
    print(f"{ERF_SPLIT = }\n{ERF_SATURATES = }\n{ERFC_PIVOT = }\n{ERFC_VANISHES = }")
    print(f"{ERFINV_SPLIT = }\n{GAMMA_SPLIT = }\n\n# fmt: off")
    for (name, meaning), by_width in found.items():
        print(f"\n# {meaning}.\n{name} = {{")
        for width, numbers in by_width.items():
            print(f"    {width}: (\n{rows(numbers)}\n    ),")
        print("}")
    with mp.workprec(1400):
        digits = int(mp.ldexp(2 / mp.pi, 64 * 20))
    words = [f"{digits >> 64 * at & (1 << 64) - 1:#018x}" for at in reversed(range(20))]
    print(f"\n# The binary digits of 2/pi, 64 at a time.\nTWO_OVER_PI = (\n{rows(words, 4)}\n)")


def rows(items: list[str], indent: int = 8) -> str:
    return "\n".join(" " * indent + ", ".join(items[at : at + 4]) + "," for at in range(0, len(items), 4))


if __name__ == "__main__":
    main()
