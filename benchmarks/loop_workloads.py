"""Workloads whose time goes into Python's own loops and branches."""

import numpy as np
from workloads import Workload


def _positive_definite(rng, n):
    a = rng.standard_normal((n, n))
    return a @ a.T / n + np.eye(n)


def _anomaly(mean, eccentricity):
    guess = mean
    for _ in range(50):
        change = (guess - eccentricity * np.sin(guess) - mean) / (1 - eccentricity * np.cos(guess))
        guess -= change
        if abs(change) < 1e-13:
            break
    return guess


def relax_in_order(rng):
    def sweep(start, sweeps):
        u = start.copy()
        for _ in range(sweeps):
            for i in range(1, u.shape[0] - 1):
                for j in range(1, u.shape[1] - 1):
                    u[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])
        return u

    return Workload(sweep, (rng.uniform(0, 1, (150, 150)), 8), is_long=True)


def string_vibration(rng):
    def advance(start, steps):
        now, before = start.copy(), start.copy()
        for _ in range(steps):
            before[1:-1] = 2 * now[1:-1] - before[1:-1] + 0.2 * (now[2:] - 2 * now[1:-1] + now[:-2])
            now, before = before, now
        return now

    return Workload(advance, (rng.standard_normal(2000), 5000), is_long=True)


def eliminate(rng):
    def solve(matrix, right):
        a, x = matrix.copy(), right.copy()
        n = len(x)
        for k in range(n - 1):
            factors = a[k + 1 :, k] / a[k, k]
            a[k + 1 :, k:] -= np.outer(factors, a[k, k:])
            x[k + 1 :] -= factors * x[k]
        for k in range(n - 1, -1, -1):
            x[k] = (x[k] - np.sum(a[k, k + 1 :] * x[k + 1 :])) / a[k, k]
        return x

    return Workload(solve, (_positive_definite(rng, 300), rng.standard_normal(300)), is_long=True)


def edit_distance(rng):
    def distance(a, b):
        cost = np.zeros((len(a) + 1, len(b) + 1), np.int64)
        cost[:, 0] = np.arange(len(a) + 1)
        cost[0, :] = np.arange(len(b) + 1)
        for i in range(len(a)):
            for j in range(len(b)):
                change = 0 if a[i] == b[j] else 1
                cost[i + 1, j + 1] = min(cost[i, j] + change, cost[i, j + 1] + 1, cost[i + 1, j] + 1)
        return cost[-1, -1]

    return Workload(distance, (rng.integers(0, 4, 400), rng.integers(0, 4, 450)), is_long=True)


def conjugate_gradients(rng):
    def solve(a, b):
        x, residual, direction = np.zeros_like(b), b.copy(), b.copy()
        size, steps = residual @ residual, 0
        while size > 1e-26 and steps < 500:
            image = a @ direction
            step = size / (direction @ image)
            x += step * direction
            residual -= step * image
            size, before = residual @ residual, size
            direction = residual + size / before * direction
            steps += 1
        return x

    return Workload(solve, (_positive_definite(rng, 200), rng.standard_normal(200)), is_long=True)


def kepler(rng):
    def solve_all(means, eccentricity):
        out = np.empty(len(means))
        for i, mean in enumerate(means):
            out[i] = _anomaly(mean, eccentricity)
        return out

    return Workload(solve_all, (rng.uniform(0, 6, 20_000), 0.3), is_long=True)


def group_maxima(rng):
    def maxima(values, starts):
        out = np.zeros(len(starts) - 1)
        for g in range(len(out)):
            if starts[g] == starts[g + 1]:
                continue
            out[g] = values[starts[g] : starts[g + 1]].max()
        return out

    return Workload(
        maxima, (rng.standard_normal(400_000), np.sort(rng.integers(0, 400_000, 20_000))), is_long=True
    )


def clip_outliers(rng):
    def robust_mean(x):
        keep = np.ones(len(x), np.bool_)
        for _ in range(10):
            keep = np.abs(x - x[keep].mean()) < 3 * x[keep].std()
        return x[keep].mean(), x[~keep]

    return Workload(robust_mean, (rng.standard_t(4, 300_000),), is_long=True)
