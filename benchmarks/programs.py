"""Whole programs, beside plain Python and Numba or SciPy. Every runner is given the same source.

The runners take turns in one process, and the best time of each counts. Numba is left out if it is missing.
"""

import argparse
import contextlib
import copy
import heapq
import time

import numpy as np
import scipy.sparse
import scipy.sparse.linalg

import tenfold

_ROUNDS, _SECONDS = 3, 0.3


def metropolis():
    def sample(spins, beta, sweeps, rng):
        n, magnetisation = len(spins), np.zeros(sweeps)
        for sweep in range(sweeps):
            for _ in range(n * n):
                i, j = rng.integers(0, n), rng.integers(0, n)
                around = spins[(i + 1) % n, j] + spins[i - 1, j] + spins[i, (j + 1) % n] + spins[i, j - 1]
                cost = 2 * spins[i, j] * around
                if cost <= 0 or rng.random() < np.exp(-beta * cost):
                    spins[i, j] *= -1
            magnetisation[sweep] = spins.mean()
        return magnetisation

    return sample, (np.ones((64, 64), np.int64), 0.42, 50, np.random.default_rng(0)), {}


def gillespie():
    def epidemic(s, i, infection, recovery, rng):
        t, times, infected = 0.0, [0.0], [i]
        while i > 0:
            up, down = infection * s * i, recovery * i
            t += rng.exponential(1 / (up + down))
            if rng.random() * (up + down) < up:
                s, i = s - 1, i + 1
            else:
                i -= 1
            times.append(t)
            infected.append(i)
        return np.array(times), np.array(infected)

    return epidemic, (100_000, 50, 3e-6, 0.1, np.random.default_rng(0)), {}


def dijkstra():
    def distances(starts, targets, weights, source):
        best = np.full(len(starts) - 1, np.inf)
        best[source] = 0.0
        queue = [(0.0, source)]
        while queue:
            distance, node = heapq.heappop(queue)
            if distance > best[node]:
                continue
            for edge in range(starts[node], starts[node + 1]):
                other, further = targets[edge], distance + weights[edge]
                if further < best[other]:
                    best[other] = further
                    heapq.heappush(queue, (further, other))
        return best

    rng, nodes, degree = np.random.default_rng(0), 50_000, 6
    edges = rng.integers(0, nodes, nodes * degree), rng.random(nodes * degree)
    return distances, (np.arange(nodes + 1) * degree, *edges, 0), {}


def sparse_cg():
    def solve(matrix, b, tolerance):
        x, residual, direction = np.zeros_like(b), b.copy(), b.copy()
        squared = residual @ residual
        while np.sqrt(squared) >= tolerance * np.linalg.norm(b):
            image = matrix @ direction
            step = squared / (direction @ image)
            x += step * direction
            residual -= step * image
            squared, before = residual @ residual, squared
            direction = residual + squared / before * direction
        return x

    def by_scipy(matrix, b, tolerance):
        return scipy.sparse.linalg.cg(matrix, b, rtol=tolerance)[0]

    line = scipy.sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(200, 200))
    matrix = scipy.sparse.kronsum(line, line, format="csr")
    return solve, (matrix, np.random.default_rng(0).random(200 * 200), 1e-10), {"SciPy": by_scipy}


def measure(function, args, peers):
    """In seconds, by runner. Each call has its own copy of the arguments."""
    runners = {"Python": function, "Tenfold": tenfold.compile(function), **peers}
    if not peers:
        with contextlib.suppress(ImportError):
            import numba

            runners["Numba"] = numba.njit(function)
    expected = function(*copy.deepcopy(args))
    for runner in runners.values():
        np.testing.assert_allclose(runner(*copy.deepcopy(args)), expected, rtol=1e-6)
    best = dict.fromkeys(runners, np.inf)
    for _ in range(_ROUNDS):
        for name, runner in runners.items():
            deadline = time.perf_counter() + _SECONDS
            while time.perf_counter() < deadline:
                given = copy.deepcopy(args)
                began = time.perf_counter()
                runner(*given)
                best[name] = min(best[name], time.perf_counter() - began)
    return best


def main():
    programs = {x.__name__: x for x in (metropolis, gillespie, dijkstra, sparse_cg)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    columns = "Python", "Numba", "SciPy", "Tenfold"
    print(f"{'':12}", *(f"{x + ', ms':>12}" for x in columns))
    for name in parser.parse_args().names or programs:
        best = measure(*programs[name]())
        print(f"{name:12}", *(f"{1e3 * best.get(x, np.nan):12.2f}" for x in columns), flush=True)


if __name__ == "__main__":
    main()
