"""Thirty kernels of scientific programs: linear algebra as loops, stencils, solvers, signals and images,
dynamic programming and particles.

Tenfold and NumPy run each as its users would write it. Numba gets explicit loops with `prange` where that is
faster, and JAX gets the program with its own loops or routines where that can compete.
"""

import numpy as np
from jax_loops import repeat
from workloads import Workload

prange = range  # The runner puts Numba's here.


def _positive_definite(rng, n):
    a = rng.standard_normal((n, n))
    return a @ a.T / n + np.eye(n)


# Dense linear algebra as loops


def cholesky_by_columns(rng):
    def factor(a):
        low = np.zeros_like(a)
        for j in range(len(a)):
            low[j, j] = np.sqrt(a[j, j] - low[j, :j] @ low[j, :j])
            low[j + 1 :, j] = (a[j + 1 :, j] - low[j + 1 :, :j] @ low[j, :j]) / low[j, j]
        return low

    def loops(a):
        low = np.zeros_like(a)
        for i in range(len(a)):
            for j in range(i + 1):
                rest = a[i, j] - np.dot(low[i, :j], low[j, :j])
                low[i, j] = np.sqrt(rest) if i == j else rest / low[j, j]
        return low

    return Workload(factor, (_positive_definite(rng, 400),), for_numba=loops, is_long=True)


def gram_schmidt(rng):
    def orthonormalise(a):
        q = a.copy()
        for k in range(len(q)):
            q[k] /= np.linalg.norm(q[k])
            q[k + 1 :] -= np.outer(q[k + 1 :] @ q[k], q[k])
        return q

    def loops(a):
        q = a.copy()
        for k in range(len(q)):
            q[k] /= np.linalg.norm(q[k])
            for i in prange(k + 1, len(q)):
                along = np.dot(q[i], q[k])
                for j in range(q.shape[1]):
                    q[i, j] -= along * q[k, j]
        return q

    return Workload(orthonormalise, (rng.standard_normal((200, 600)),), for_numba=loops, is_long=True)


def back_substitution(rng):
    def solve(upper, b):
        x = np.zeros_like(b)
        for i in range(len(b) - 1, -1, -1):
            x[i] = (b[i] - upper[i, i + 1 :] @ x[i + 1 :]) / upper[i, i]
        return x

    return Workload(solve, (np.triu(_positive_definite(rng, 1500)), rng.standard_normal(1500)), is_long=True)


def lu_with_pivots(rng):
    def factor(a):
        a = a.copy()
        for k in range(len(a) - 1):
            pivot = k + np.argmax(np.abs(a[k:, k]))
            row = a[k].copy()
            a[k] = a[pivot]
            a[pivot] = row
            a[k + 1 :, k] /= a[k, k]
            a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])
        return a

    def loops(a):
        a, n = a.copy(), len(a)
        for k in range(n - 1):
            pivot = k + np.argmax(np.abs(a[k:, k]))
            for j in range(n):
                a[k, j], a[pivot, j] = a[pivot, j], a[k, j]
            for i in prange(k + 1, n):
                a[i, k] /= a[k, k]
                factor, row, above = a[i, k], a[i, k + 1 :], a[k, k + 1 :]
                for j in range(len(row)):
                    row[j] -= factor * above[j]
        return a

    return Workload(factor, (rng.standard_normal((300, 300)),), for_numba=loops, is_long=True)


def power_iteration(rng):
    def step(v, a):
        w = a @ v
        return w / np.sqrt(np.sum(w * w))

    def dominant(a, v):
        for _ in range(200):
            w = a @ v
            v = w / np.sqrt(np.sum(w * w))
        return v

    args = _positive_definite(rng, 300), rng.random(300)
    return Workload(dominant, args, for_jax=lambda a, v: repeat(200, step, v, a), is_long=True)


# Stencils


def heat_3d(rng):
    def inside(u):
        along = u[2:, 1:-1, 1:-1] + u[:-2, 1:-1, 1:-1] + u[1:-1, 2:, 1:-1] + u[1:-1, :-2, 1:-1]
        return 0.4 * u[1:-1, 1:-1, 1:-1] + 0.1 * (along + u[1:-1, 1:-1, 2:] + u[1:-1, 1:-1, :-2])

    def diffuse(start):
        u = start.copy()
        for _ in range(30):
            u[1:-1, 1:-1, 1:-1] = inside(u)
        return u

    def loops(start):
        u, v, n = start.copy(), start.copy(), len(start)
        for _ in range(30):
            for i in prange(1, n - 1):
                for j in range(1, n - 1):
                    for k in range(n - 2):
                        along = (
                            u[i + 1, j, k + 1] + u[i - 1, j, k + 1] + u[i, j + 1, k + 1] + u[i, j - 1, k + 1]
                        )
                        v[i, j, k + 1] = 0.4 * u[i, j, k + 1] + 0.1 * (along + u[i, j, k + 2] + u[i, j, k])
            u, v = v, u
        return u

    def for_jax(start):
        return repeat(30, lambda u: u.at[1:-1, 1:-1, 1:-1].set(inside(u)), start)

    return Workload(diffuse, (rng.random((80, 80, 80)),), for_jax=for_jax, for_numba=loops, is_long=True)


def maxwell(rng):
    def propagate(start):
        e, hx, hy = start.copy(), np.zeros_like(start), np.zeros_like(start)
        for _ in range(100):
            hx[:, :-1] -= 0.5 * (e[:, 1:] - e[:, :-1])
            hy[:-1] += 0.5 * (e[1:] - e[:-1])
            e[1:, 1:] += 0.5 * (hy[1:, 1:] - hy[:-1, 1:] - hx[1:, 1:] + hx[1:, :-1])
        return e

    def loops(start):
        e, hx, hy, n = start.copy(), np.zeros_like(start), np.zeros_like(start), len(start)
        for _ in range(100):
            for i in prange(n):
                for j in range(n - 1):
                    hx[i, j] -= 0.5 * (e[i, j + 1] - e[i, j])
                for j in range(n if i < n - 1 else 0):
                    hy[i, j] += 0.5 * (e[i + 1, j] - e[i, j])
            for i in prange(1, n):
                for j in range(n - 1):
                    e[i, j + 1] += 0.5 * (hy[i, j + 1] - hy[i - 1, j + 1] - hx[i, j + 1] + hx[i, j])
        return e

    def step(fields):
        e, hx, hy = fields
        hx, hy = hx.at[:, :-1].add(-0.5 * (e[:, 1:] - e[:, :-1])), hy.at[:-1].add(0.5 * (e[1:] - e[:-1]))
        return e.at[1:, 1:].add(0.5 * (hy[1:, 1:] - hy[:-1, 1:] - hx[1:, 1:] + hx[1:, :-1])), hx, hy

    def for_jax(start):
        return repeat(100, step, (start, 0 * start, 0 * start))[0]

    return Workload(propagate, (rng.random((300, 300)),), for_jax=for_jax, for_numba=loops, is_long=True)


def reaction_diffusion(rng):
    def laplacian(a):
        return np.roll(a, 1, 0) + np.roll(a, -1, 0) + np.roll(a, 1, 1) + np.roll(a, -1, 1) - 4 * a

    def step(state):
        u, v = state
        reaction = u * v * v
        return u + 0.16 * laplacian(u) - reaction + 0.035 * (1 - u), v + 0.08 * laplacian(
            v
        ) + reaction - 0.1 * v

    def evolve(u, v):
        for _ in range(100):
            u, v = step((u, v))
        return u, v

    def loops(u, v):
        u, v, next_u, next_v, n = u.copy(), v.copy(), u.copy(), v.copy(), len(u)
        for _ in range(100):
            for i in prange(n):
                below = i + 1 if i + 1 < n else 0
                for j in range(n):
                    right, a, b = j + 1 if j + 1 < n else 0, u[i, j], v[i, j]
                    around_u = u[i - 1, j] + u[below, j] + u[i, j - 1] + u[i, right] - 4 * a
                    around_v = v[i - 1, j] + v[below, j] + v[i, j - 1] + v[i, right] - 4 * b
                    next_u[i, j] = a + 0.16 * around_u - a * b * b + 0.035 * (1 - a)
                    next_v[i, j] = b + 0.08 * around_v + a * b * b - 0.1 * b
            u, v, next_u, next_v = next_u, next_v, u, v
        return u, v

    args = rng.uniform(0.5, 1, (200, 200)), rng.uniform(0, 0.25, (200, 200))
    return Workload(evolve, args, for_jax=lambda *x: repeat(100, step, x), for_numba=loops, is_long=True)


def burgers(rng):
    def inside(u):
        return u[1:-1] - 0.2 * u[1:-1] * (u[1:-1] - u[:-2]) + 0.1 * (u[2:] - 2 * u[1:-1] + u[:-2])

    def advect(start):
        u = start.copy()
        for _ in range(3000):
            u[1:-1] = inside(u)
        return u

    def loops(start):
        u, v = start.copy(), start.copy()
        for _ in range(3000):
            for i in range(len(u) - 2):
                here = u[i + 1]
                v[i + 1] = here - 0.2 * here * (here - u[i]) + 0.1 * (u[i + 2] - 2 * here + u[i])
            u, v = v, u
        return u

    def for_jax(start):
        return repeat(3000, lambda u: u.at[1:-1].set(inside(u)), start)

    return Workload(advect, (rng.random(1000),), for_jax=for_jax, for_numba=loops, is_long=True)


def red_black_sweeps(rng):
    def relax(start, source):
        u = start.copy()
        for _ in range(40):
            for i, j in (1, 1), (2, 2), (1, 2), (2, 1):
                across = u[i - 1 : -2 : 2, j:-1:2] + u[i + 1 :: 2, j:-1:2]
                along = u[i:-1:2, j - 1 : -2 : 2] + u[i:-1:2, j + 1 :: 2]
                u[i:-1:2, j:-1:2] = 0.25 * (across + along + source[i:-1:2, j:-1:2])
        return u

    def loops(start, source):
        u, n = start.copy(), len(start)
        for _ in range(40):
            for colour in range(2):
                for i in prange(1, n - 1):
                    for j in range(1 + (i + 1 + colour) % 2, n - 1, 2):
                        u[i, j] = 0.25 * (
                            u[i - 1, j] + u[i + 1, j] + (u[i, j - 1] + u[i, j + 1]) + source[i, j]
                        )
        return u

    return Workload(relax, tuple(rng.random((2, 400, 400))), for_numba=loops, is_long=True)


# Solvers


def tridiagonal_steps(rng):
    def implicit(u, below, diagonal, above):
        n, u = len(u), u.copy()
        ratio = np.empty(n)
        for _ in range(100):
            ratio[0], u[0] = above[0] / diagonal[0], u[0] / diagonal[0]
            for i in range(1, n):
                pivot = diagonal[i] - below[i] * ratio[i - 1]
                ratio[i], u[i] = above[i] / pivot, (u[i] - below[i] * u[i - 1]) / pivot
            for i in range(n - 2, -1, -1):
                u[i] -= ratio[i] * u[i + 1]
        return u

    bands = np.full(1000, -0.5), 2 + 0.01 * rng.random(1000), np.full(1000, -0.5)
    return Workload(implicit, (rng.random(1000), *bands), is_long=True)


def lorenz_ensemble(rng):
    def rate(s):
        x, y, z = s[0], s[1], s[2]
        return np.stack((10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z))

    def step(s):
        k1 = rate(s)
        k2 = rate(s + 0.001 * k1)
        k3 = rate(s + 0.001 * k2)
        return s + 0.002 / 6 * (k1 + 2 * k2 + 2 * k3 + rate(s + 0.002 * k3))

    def integrate(s):
        for _ in range(500):
            s = step(s)
        return s

    def loops(s):
        def rate(x, y, z):
            return 10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z

        s = s.copy()
        for _ in range(500):
            for i in range(s.shape[1]):
                x, y, z = s[0, i], s[1, i], s[2, i]
                a = rate(x, y, z)
                b = rate(x + 0.001 * a[0], y + 0.001 * a[1], z + 0.001 * a[2])
                c = rate(x + 0.001 * b[0], y + 0.001 * b[1], z + 0.001 * b[2])
                d = rate(x + 0.002 * c[0], y + 0.002 * c[1], z + 0.002 * c[2])
                s[0, i] = x + 0.002 / 6 * (a[0] + 2 * b[0] + 2 * c[0] + d[0])
                s[1, i] = y + 0.002 / 6 * (a[1] + 2 * b[1] + 2 * c[1] + d[1])
                s[2, i] = z + 0.002 / 6 * (a[2] + 2 * b[2] + 2 * c[2] + d[2])
        return s

    args = (rng.standard_normal((3, 1000)),)
    return Workload(integrate, args, for_jax=lambda s: repeat(500, step, s), for_numba=loops, is_long=True)


def newton_with_a_jacobian(rng):
    def step(x, a, b):
        return x - np.linalg.solve(a + np.diag(3 * x * x), a @ x + x**3 - b)

    def follow(a, loads):
        x, path = np.zeros(len(a)), np.empty_like(loads)
        for t in range(len(loads)):
            for _ in range(4):
                x = x - np.linalg.solve(a + np.diag(3 * x * x), a @ x + x**3 - loads[t])
            path[t] = x
        return path

    def for_jax(a, loads):
        import jax

        return jax.lax.scan(lambda x, b: (repeat(4, step, x, a, b),) * 2, np.zeros(len(a)), loads)[1]

    loads = 0.05 * rng.standard_normal((500, 8)).cumsum(0)
    return Workload(follow, (_positive_definite(rng, 8), loads), for_jax=for_jax, is_long=True)


def lasso_by_coordinates(rng):
    def fit(features, y):
        w, residual = np.zeros(len(features)), y.copy()
        for _ in range(30):
            for j in range(len(w)):
                guess = w[j] + features[j] @ residual / len(y)
                new = np.sign(guess) * max(abs(guess) - 0.01, 0.0)
                residual -= (new - w[j]) * features[j]
                w[j] = new
        return w

    def loops(features, y):
        w, residual = np.zeros(len(features)), y.copy()
        for _ in range(30):
            for j in range(len(w)):
                guess = w[j] + features[j] @ residual / len(y)
                new = np.sign(guess) * max(abs(guess) - 0.01, 0.0)
                change, w[j] = new - w[j], new
                for i in range(len(y)):
                    residual[i] -= change * features[j, i]
        return w

    args = rng.standard_normal((200, 1000)), rng.standard_normal(1000)
    return Workload(fit, args, for_numba=loops, is_long=True)


def sinkhorn(rng):
    def step(scales, kernel):
        u = 1 / (kernel @ scales[1])
        return u, 1 / (kernel.T @ u)

    def transport(cost):
        kernel, v = np.exp(-10 * cost), np.ones(cost.shape[1])
        for _ in range(100):
            u = 1 / (kernel @ v)
            v = 1 / (kernel.T @ u)
        return u.reshape(-1, 1) * kernel * v

    def for_jax(cost):
        kernel = np.exp(-10 * cost)
        u, v = repeat(100, step, (np.ones(len(cost)), np.ones(cost.shape[1])), kernel)
        return u[:, None] * kernel * v

    return Workload(transport, (rng.random((500, 600)),), for_jax=for_jax, is_long=True)


# Signals and images


def biquad_cascade(rng):
    def filtered(x, sections):
        y = x.copy()
        for s in range(len(sections)):
            b0, b1, b2, a1, a2 = sections[s]
            first = second = 0.0
            for i in range(len(y)):
                given = y[i]
                y[i] = b0 * given + first
                first, second = b1 * given - a1 * y[i] + second, b2 * given - a2 * y[i]
        return y

    return Workload(filtered, (rng.standard_normal(50_000), 0.4 * rng.random((4, 5))), is_long=True)


def spectrogram(rng):
    def power(x, window):
        out = np.empty(((len(x) - 256) // 64, 129))
        for t in range(len(out)):
            out[t] = np.log(np.abs(np.fft.rfft(x[64 * t : 64 * t + 256] * window)) ** 2 + 1e-9)
        return out

    def for_jax(x, window):
        frames = x[64 * np.arange((len(x) - 256) // 64)[:, None] + np.arange(256)]
        return np.log(np.abs(np.fft.rfft(frames * window)) ** 2 + 1e-9)

    return Workload(power, (rng.standard_normal(200_000), np.hanning(256)), for_jax=for_jax, is_long=True)


def bilateral_filter(rng):
    def smooth(image):
        n, centre = len(image) - 4, image[2:-2, 2:-2]
        total, weights = np.zeros_like(centre), np.zeros_like(centre)
        for i in range(5):
            for j in range(5):
                near = image[i : i + n, j : j + n]
                weight = np.exp(-0.2 * ((i - 2) ** 2 + (j - 2) ** 2) - 8 * (near - centre) ** 2)
                total, weights = total + weight * near, weights + weight
        return total / weights

    return Workload(smooth, (rng.random((500, 500)),))


def equalise_histogram(rng):
    def equalise(image):
        levels = np.cumsum(np.bincount(image.ravel(), minlength=256))
        return (255 * levels // levels[-1]).astype(np.uint8)[image]

    def loops(image):
        counts, flat, out = np.zeros(256, np.int64), image.ravel(), np.empty(image.size, np.uint8)
        for pixel in flat:
            counts[pixel] += 1
        table = (255 * np.cumsum(counts) // len(flat)).astype(np.uint8)
        for i in prange(len(flat)):
            out[i] = table[flat[i]]
        return out.reshape(image.shape)

    return Workload(equalise, (rng.integers(0, 200, (1500, 1500), dtype=np.uint8),), for_numba=loops)


def rotate_image(rng):
    def rotate(image, angle):
        n = len(image)
        y, x = np.arange(n).reshape(-1, 1) - n / 2, np.arange(n) - n / 2
        row = np.clip(np.cos(angle) * y - np.sin(angle) * x + n / 2, 0, n - 1.001)
        column = np.clip(np.sin(angle) * y + np.cos(angle) * x + n / 2, 0, n - 1.001)
        i, j = row.astype(np.int64), column.astype(np.int64)
        down, right = row - i, column - j
        upper = image[i, j] * (1 - right) + image[i, j + 1] * right
        return upper * (1 - down) + (image[i + 1, j] * (1 - right) + image[i + 1, j + 1] * right) * down

    def loops(image, angle):
        n, out, cos, sin = len(image), np.empty_like(image), np.cos(angle), np.sin(angle)
        for y in prange(n):
            for x in range(n):
                row = min(max(cos * (y - n / 2) - sin * (x - n / 2) + n / 2, 0), n - 1.001)
                column = min(max(sin * (y - n / 2) + cos * (x - n / 2) + n / 2, 0), n - 1.001)
                i, j = int(row), int(column)
                down, right = row - i, column - j
                upper = image[i, j] * (1 - right) + image[i, j + 1] * right
                out[y, x] = (
                    upper * (1 - down) + (image[i + 1, j] * (1 - right) + image[i + 1, j + 1] * right) * down
                )
        return out

    return Workload(rotate, (rng.random((1000, 1000)), 0.3), for_numba=loops)


# Dynamic programming


def time_warping(rng):
    def distance(a, b):
        cost = np.full((len(a) + 1, len(b) + 1), np.inf)
        cost[0, 0] = 0.0
        for i in range(len(a)):
            for j in range(len(b)):
                cost[i + 1, j + 1] = abs(a[i] - b[j]) + min(cost[i, j], cost[i, j + 1], cost[i + 1, j])
        return cost[-1, -1]

    return Workload(distance, tuple(rng.standard_normal((2, 400))), is_long=True)


def knapsack(rng):
    def best(weights, values):
        table = np.zeros(20_001)
        for k in range(len(weights)):
            w = weights[k]
            table[w:] = np.maximum(table[w:], table[:-w] + values[k])
        return table

    def loops(weights, values):
        table, before = np.zeros(20_001), np.zeros(20_001)
        for k in range(len(weights)):
            table, before, w, value = before, table, weights[k], values[k]
            table[:w] = before[:w]
            kept, shifted = table[w:], before[w:]
            for c in range(len(kept)):
                kept[c] = max(shifted[c], before[c] + value)
        return table

    return Workload(best, (rng.integers(1, 500, 500), rng.random(500)), for_numba=loops, is_long=True)


def shortest_paths(rng):
    def close(distances):
        for k in range(len(distances)):
            distances = np.minimum(distances, distances[:, k : k + 1] + distances[k])
        return distances

    def loops(distances):
        d, n = distances.copy(), len(distances)
        for k in range(n):
            through = d[k].copy()
            for i in prange(n):
                first = d[i, k]
                for j in range(n):
                    d[i, j] = min(d[i, j], first + through[j])
        return d

    def for_jax(distances):
        import jax

        return jax.lax.fori_loop(
            0, len(distances), lambda k, d: np.minimum(d, d[:, k, None] + d[k]), distances
        )

    return Workload(close, (rng.random((300, 300)),), for_jax=for_jax, for_numba=loops, is_long=True)


def binomial_tree(rng):
    def american_put(prices):
        values = np.maximum(100 - prices, 0)
        for _ in range(len(prices) - 1):
            prices = prices[:-1] * 1.003
            values = np.maximum(0.499 * (values[:-1] + values[1:]), 100 - prices)
        return values

    def loops(prices):
        values, prices = np.maximum(100 - prices, 0), prices.copy()
        for n in range(len(prices) - 1, 0, -1):
            for i in range(n):
                prices[i] *= 1.003
                values[i] = max(0.499 * (values[i] + values[i + 1]), 100 - prices[i])
        return values[:1]

    return Workload(
        american_put, (100 * 1.003 ** np.arange(-3000, 3001, 2.0),), for_numba=loops, is_long=True
    )


def forward_algorithm(rng):
    def likelihood(moves, emissions, seen):
        belief, total = np.ones(len(moves)) / len(moves), 0.0
        for symbol in seen:
            belief = belief @ moves * emissions[symbol]
            total += np.log(belief.sum())
            belief = belief / belief.sum()
        return total

    def for_jax(moves, emissions, seen):
        import jax

        def step(belief, symbol):
            belief = belief @ moves * emissions[symbol]
            return belief / belief.sum(), np.log(belief.sum())

        return jax.lax.scan(step, np.ones(len(moves)) / len(moves), seen)[1].sum()

    args = rng.random((16, 16)), rng.random((30, 16)), rng.integers(0, 30, 20_000)
    return Workload(likelihood, args, for_jax=for_jax, is_long=True)


# Particles


def lennard_jones(rng):
    def forces(x):
        gaps = x[:, None] - x
        gaps = gaps - 10 * np.round(gaps / 10)
        inverse = 1 / (np.sum(gaps * gaps, -1) + np.eye(len(x)))
        return np.sum((inverse**4 * (48 * inverse**3 - 24))[:, :, None] * gaps, 1)

    def loops(x):
        out, (a, b, c) = np.zeros_like(x), x.T.copy()
        for i in prange(len(x)):
            fx = fy = fz = 0.0
            for j in range(len(x)):
                dx, dy, dz = a[i] - a[j], b[i] - b[j], c[i] - c[j]
                dx, dy, dz = (
                    dx - 10 * np.rint(dx / 10),
                    dy - 10 * np.rint(dy / 10),
                    dz - 10 * np.rint(dz / 10),
                )
                inverse = 1 / (dx * dx + dy * dy + dz * dz + (i == j))
                size = inverse**4 * (48 * inverse**3 - 24)
                fx, fy, fz = fx + size * dx, fy + size * dy, fz + size * dz
            out[i, 0], out[i, 1], out[i, 2] = fx, fy, fz
        return out

    lattice = np.indices((10, 10, 10)).reshape(3, -1).T.copy()
    return Workload(forces, (lattice + 0.05 * rng.standard_normal((1000, 3)),), for_numba=loops)


def boris_push(rng):
    def step(state):
        x, v = state
        turn = 0.01 * np.stack((np.sin(x[:, 2]), np.cos(x[:, 2]), np.ones(len(x))), 1)
        scale = 2 / (1 + np.sum(turn * turn, 1)).reshape(-1, 1)
        v = v + np.cross(v + np.cross(v, turn), scale * turn)
        return x + 0.02 * v, v

    def push(x, v):
        for _ in range(50):
            x, v = step((x, v))
        return x, v

    def loops(x, v):
        x, v = x.copy(), v.copy()
        for _ in range(50):
            for i in prange(len(x)):
                a, b, c, p, q, r = (
                    0.01 * np.sin(x[i, 2]),
                    0.01 * np.cos(x[i, 2]),
                    0.01,
                    v[i, 0],
                    v[i, 1],
                    v[i, 2],
                )
                scale = 2 / (1 + a * a + b * b + c * c)
                s, t, u = p + (q * c - r * b), q + (r * a - p * c), r + (p * b - q * a)
                v[i, 0] = p + scale * (t * c - u * b)
                v[i, 1] = q + scale * (u * a - s * c)
                v[i, 2] = r + scale * (s * b - t * a)
                for k in range(3):
                    x[i, k] += 0.02 * v[i, k]
        return x, v

    args = tuple(rng.standard_normal((2, 10_000, 3)))
    return Workload(push, args, for_jax=lambda *x: repeat(50, step, x), for_numba=loops, is_long=True)


def pair_distribution(rng):
    def counts(x):
        found = np.zeros(100, np.int64)
        for i in range(len(x) - 1):
            distances = np.sqrt(((x[i + 1 :] - x[i]) ** 2).sum(1))
            found += np.bincount((50 * distances).astype(np.int64), minlength=100)
        return found

    def loops(x):
        found = np.zeros(100, np.int64)
        for i in range(len(x) - 1):
            for j in range(i + 1, len(x)):
                squared = (x[j, 0] - x[i, 0]) ** 2 + (x[j, 1] - x[i, 1]) ** 2 + (x[j, 2] - x[i, 2]) ** 2
                found[int(50 * np.sqrt(squared))] += 1
        return found

    return Workload(counts, (rng.random((2000, 3)),), for_numba=loops, is_long=True)


def spring_network(rng):
    def settle(x, first, second):
        for _ in range(30):
            gaps = x[second] - x[first]
            pulls = gaps * (1 - 0.1 / np.sqrt((gaps * gaps).sum(1)))[:, None]
            forces = np.zeros_like(x)
            np.add.at(forces, first, pulls)
            np.add.at(forces, second, -pulls)
            x = x + 0.01 * forces
        return x

    def loops(x, first, second):
        for _ in range(30):
            forces = np.zeros_like(x)
            for k in range(len(first)):
                i, j = first[k], second[k]
                dx, dy = x[j, 0] - x[i, 0], x[j, 1] - x[i, 1]
                tension = 1 - 0.1 / np.sqrt(dx * dx + dy * dy)
                forces[i, 0] += dx * tension
                forces[i, 1] += dy * tension
                forces[j, 0] -= dx * tension
                forces[j, 1] -= dy * tension
            x = x + 0.01 * forces
        return x

    first = rng.integers(0, 5000, 20_000)
    args = rng.random((5000, 2)), first, (first + rng.integers(1, 50, 20_000)) % 5000
    return Workload(settle, args, for_numba=loops, is_long=True)


def flocking(rng):
    def step(heading, x):
        gaps = x[:, None] - x
        is_near = np.sum(gaps * gaps, -1) < 0.01
        return np.arctan2(np.sum(is_near * np.sin(heading), 1), np.sum(is_near * np.cos(heading), 1))

    def align(x, heading):
        for _ in range(10):
            heading = step(heading, x)
            x = (x + 0.01 * np.stack((np.cos(heading), np.sin(heading)), 1)) % 1
        return x

    def loops(x, heading):
        a, b, heading = x[:, 0].copy(), x[:, 1].copy(), heading.copy()
        for _ in range(10):
            sines, cosines = np.sin(heading), np.cos(heading)
            for i in prange(len(a)):
                up = right = 0.0
                for j in range(len(a)):
                    if (a[i] - a[j]) ** 2 + (b[i] - b[j]) ** 2 < 0.01:
                        up, right = up + sines[j], right + cosines[j]
                heading[i] = np.arctan2(up, right)
            a, b = (a + 0.01 * np.cos(heading)) % 1, (b + 0.01 * np.sin(heading)) % 1
        return np.stack((a, b), 1)

    return Workload(align, (rng.random((800, 2)), rng.uniform(-3, 3, 800)), for_numba=loops)
