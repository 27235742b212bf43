"""Programs whose sizes come from their data. Each takes a `scale`, with which its input grows."""

import numpy as np
from workloads import Workload


def _row_starts(rng, rows, longest):
    return np.concatenate([[0], np.cumsum(rng.integers(1, longest, rows))])


def breadth_first(rng, scale=1):
    def levels(starts, neighbours):
        n = len(starts) - 1
        level, queue = np.full(n, -1), np.zeros(n, np.int64)
        level[0], head, tail = 0, 0, 1
        while head < tail:
            node = queue[head]
            head += 1
            for other in neighbours[starts[node] : starts[node + 1]]:
                if level[other] < 0:
                    level[other] = level[node] + 1
                    queue[tail] = other
                    tail += 1
        return level

    starts = _row_starts(rng, 50_000 * scale, 12)
    return Workload(levels, (starts, rng.integers(0, 50_000 * scale, starts[-1])))


def rare_events(rng, scale=1):
    def tail_risk(x):
        worst = np.sort(x[x > 3])
        return np.exp(worst[-100:]).mean()

    return Workload(tail_risk, (rng.standard_normal(2_000_000 * scale),))


def members_of_clusters(rng, scale=1):
    def scatter_matrices(x, labels):
        out = np.zeros((40, 16, 16))
        for k in range(40):
            members = x[labels == k]
            out[k] = members.T @ members
        return out

    count = 50_000 * scale
    return Workload(scatter_matrices, (rng.standard_normal((count, 16)), rng.integers(0, 40, count)))


def sieve(rng, scale=1):
    def count_primes(is_prime):
        is_prime, p = is_prime.copy(), 2
        while p * p < len(is_prime):
            if is_prime[p]:
                is_prime[p * p :: p] = False
            p += 1
        return is_prime[2:].sum()

    return Workload(count_primes, (np.ones(1_000_000 * scale, bool),))


def group_medians(rng, scale=1):
    def medians(x, starts):
        out = np.empty(len(starts) - 1)
        for g in range(len(out)):
            out[g] = np.median(x[starts[g] : starts[g + 1]])
        return out

    starts = _row_starts(rng, 1000 * scale, 60)
    return Workload(medians, (rng.standard_normal(starts[-1]), starts))


def sort_each_group(rng, scale=1):
    def sort_groups(x, starts):
        x = x.copy()
        for g in range(len(starts) - 1):
            x[starts[g] : starts[g + 1]] = np.sort(x[starts[g] : starts[g + 1]])
        return x

    starts = _row_starts(rng, 2000 * scale, 60)
    return Workload(sort_groups, (rng.standard_normal(starts[-1]), starts))


def _sparse(rng, scale):
    starts = _row_starts(rng, rows := 3000 * scale, 20)
    return (
        rng.standard_normal(rows),
        rng.standard_normal(starts[-1]),
        rng.integers(0, rows, starts[-1]),
        starts,
    )


def _energy(x, values, columns, starts):
    y = np.zeros(len(x))
    for row in range(len(x)):
        first, last = starts[row], starts[row + 1]
        y[row] = (values[first:last] * x[columns[first:last]]).sum()
    return (y * y).sum()


def sparse_rows(rng, scale=1):
    return Workload(_energy, _sparse(rng, scale))


def sparse_rows_gradient(rng, scale=1):
    """The peers, which have no gradient, run the product alone."""
    return Workload(_energy, _sparse(rng, scale), gradient=True)


def survivors(rng, scale=1):
    def landing_steps(height):
        height, who, landed = height.copy(), np.arange(len(height)), np.zeros(len(height), np.int64)
        step = 0
        while len(height):
            height -= 0.05
            down = height < 0
            landed[who[down]] = step
            who, height, step = who[~down], height[~down], step + 1
        return landed

    return Workload(landing_steps, (rng.exponential(1, 50_000 * scale),))


def frontiers(rng, scale=1):
    def reach(starts, neighbours):
        level, frontier, depth = np.full(len(starts) - 1, -1), np.zeros(1, np.int64), 0
        while len(frontier):
            level[frontier] = depth
            counts = starts[frontier + 1] - starts[frontier]
            edges = np.repeat(starts[frontier] - counts.cumsum() + counts, counts) + np.arange(counts.sum())
            found = neighbours[edges]
            frontier, depth = np.unique(found[level[found] < 0]), depth + 1
        return level

    starts = _row_starts(rng, 30_000 * scale, 12)
    return Workload(reach, (starts, rng.integers(0, 30_000 * scale, starts[-1])))
