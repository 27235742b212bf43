"""Programs as a numerical-methods course or a simulation code would write them."""

import math
from dataclasses import dataclass

import numpy as np

PROGRAMS = {}


def program(arguments):
    """`arguments` makes the function's arguments from a random generator."""

    def register(function):
        PROGRAMS[function.__name__] = function, arguments
        return function

    return register


def _definite(rng, n):
    a = rng.standard_normal((n, n))
    return a @ a.T + n * np.eye(n)


def _sparse(rng, n):
    dense = rng.standard_normal((n, n)) * (rng.permutation(n * n).reshape(n, n) % 5 == 0)
    rows, columns = np.nonzero(dense)
    return dense[rows, columns], columns, np.searchsorted(rows, np.arange(n + 1)), rng.standard_normal(n)


# Factorisations and linear systems


@program(lambda rng: (_definite(rng, 12),))
def cholesky(a):
    lower = np.zeros_like(a)
    for i in range(len(a)):
        for j in range(i + 1):
            rest = a[i, j] - sum(lower[i, k] * lower[j, k] for k in range(j))
            if i == j:
                if rest <= 0:
                    raise np.linalg.LinAlgError(f"pivot {i} is {rest:.3g}")
                lower[i, j] = math.sqrt(rest)
            else:
                lower[i, j] = rest / lower[j, j]
    return lower


@program(lambda rng: (rng.standard_normal((9, 9)),))
def lu_with_pivoting(a):
    n = len(a)
    order = np.arange(n)
    for k in range(n - 1):
        pivot = k + np.argmax(np.abs(a[k:, k]))
        if pivot != k:
            a[[k, pivot]] = a[[pivot, k]]
            order[k], order[pivot] = order[pivot], order[k]
        for i in range(k + 1, n):
            a[i, k] /= a[k, k]
            a[i, k + 1 :] -= a[i, k] * a[k, k + 1 :]
    return order


@program(lambda rng: (rng.standard_normal((10, 7)),))
def gram_schmidt(a):
    q, r = a.copy(), np.zeros((a.shape[1],) * 2)
    for j, column in enumerate(q.T):
        for i in range(j):
            r[i, j] = q[:, i] @ column
            column -= r[i, j] * q[:, i]
        r[j, j] = np.linalg.norm(column)
        column /= r[j, j]
    return q, r


@program(lambda rng: (rng.random(30), 4 + rng.random(30), rng.random(30), rng.random(30)))
def tridiagonal(below, diagonal, above, right):
    n = len(right)
    for i in range(1, n):
        factor = below[i] / diagonal[i - 1]
        diagonal[i] -= factor * above[i - 1]
        right[i] -= factor * right[i - 1]
    x = np.empty(n)
    x[-1] = right[-1] / diagonal[-1]
    for i in reversed(range(n - 1)):
        x[i] = (right[i] - above[i] * x[i + 1]) / diagonal[i]
    return x


@program(lambda rng: (_definite(rng, 8), np.ones(8), 1e-6))
def power_iteration(a, v, tolerance):
    previous = 0.0
    for steps in range(1, 500):  # noqa: B007
        v = a @ v
        value = np.linalg.norm(v)
        v /= value
        if abs(value - previous) < tolerance:
            break
        previous = value
    else:
        raise RuntimeError("no convergence")
    return value, v, steps


@program(lambda rng: _sparse(rng, 25))
def sparse_product(values, columns, starts, x):
    y = np.zeros(len(starts) - 1)
    for row, (begin, end) in enumerate(zip(starts[:-1], starts[1:], strict=True)):  # noqa: RUF007
        for k in range(begin, end):
            y[row] += values[k] * x[columns[k]]
    return y


# Differential equations


@program(lambda rng: (rng.random((9, 11)), np.zeros((9, 11)), 7))
def heat_plate(u, spare, steps):
    for _ in range(steps):
        for i in range(1, u.shape[0] - 1):
            for j in range(1, u.shape[1] - 1):
                spare[i, j] = u[i, j] + 0.1 * (
                    u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - 4 * u[i, j]
                )
        u, spare = spare, u
    return u


@program(lambda rng: (rng.random((12, 12)),))
def poisson(source):
    u, change, sweeps = np.zeros_like(source), math.inf, 0
    while change > 1e-3:
        new = u.copy()
        new[1:-1, 1:-1] = (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] + source[1:-1, 1:-1]) / 4
        change, u = np.abs(new - u).max(), new
        sweeps += 1
    return u, sweeps


def _lorenz(state):
    x, y, z = state
    return np.array([10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z])


@program(lambda rng: (rng.random(3), 0.01, 0.5))
def runge_kutta(y, h, end):
    t = 0.0
    while t < end:
        k1 = _lorenz(y)
        k2 = _lorenz(y + h / 2 * k1)
        k3 = _lorenz(y + h / 2 * k2)
        y = y + h / 6 * (k1 + 2 * k2 + 2 * k3 + _lorenz(y + h * k3))
        t += h
    return t, y


@dataclass
class Particles:
    position: np.ndarray
    velocity: np.ndarray
    time: float = 0.0
    bounces: int = 0

    def advance(self, dt):
        self.position += dt * self.velocity
        self.time += dt
        for i in range(len(self.position)):
            if not 0 <= self.position[i] <= 1:
                self.velocity[i] = -self.velocity[i]
                self.bounces += 1


@program(lambda rng: (Particles(rng.random(10), rng.standard_normal(10)), 40))
def bouncing(particles, steps):
    for _ in range(steps):
        particles.advance(0.05)
    return particles.time


# Roots and integrals


@program(lambda rng: (rng.random(4) + np.array([0.0, 0, 0, -5]), 0.0, 9.0))
def bisection(coefficients, low, high):
    def f(x):
        total = 0.0
        for c in coefficients:
            total = total * x + c
        return total

    assert f(low) * f(high) < 0, "the root is not bracketed"
    while True:
        middle = (low + high) / 2
        if high - low < 1e-10 or f(middle) == 0:
            return middle
        if f(low) * f(middle) < 0:
            high = middle
        else:
            low = middle


@program(lambda rng: (0.0, 2.0))
def romberg(a, b):
    table = np.zeros((7, 7))
    table[0, 0] = (b - a) * (math.exp(a) + math.exp(b)) / 2
    for i in range(1, 7):
        h = (b - a) / 2**i
        table[i, 0] = table[i - 1, 0] / 2 + h * sum(math.exp(a + k * h) for k in range(1, 2**i, 2))
        for j in range(1, i + 1):
            table[i, j] = table[i, j - 1] + (table[i, j - 1] - table[i - 1, j - 1]) / (4**j - 1)
    return table[-1, -1]


@program(lambda rng: (rng.standard_normal(6),))
def taylor_series(x):
    total, factorial = 0, 1
    for k in range(40):
        total = total + x**k / float(factorial)
        factorial *= k + 1
    return total


# Dynamic programming, searching and sorting


@program(lambda rng: (rng.integers(1, 9, 12), rng.integers(1, 30, 12), 25))
def knapsack(weights, values, capacity):
    best = np.zeros(capacity + 1, np.int64)
    for weight, value in zip(weights, values, strict=True):
        for room in range(capacity, weight - 1, -1):
            best[room] = max(best[room], best[room - weight] + value)
    return best[capacity]


@program(lambda rng: (rng.integers(0, 4, 15), rng.integers(0, 4, 18)))
def common_subsequence(a, b):
    table = np.zeros((len(a) + 1, len(b) + 1), np.int32)
    for i, x in enumerate(a, 1):
        for j, y in enumerate(b, start=1):
            table[i, j] = table[i - 1, j - 1] + 1 if x == y else max(table[i - 1, j], table[i, j - 1])
    i, j, taken = len(a), len(b), np.zeros(len(a), bool)
    while i and j:
        if a[i - 1] == b[j - 1]:
            taken[i - 1] = True
            i, j = i - 1, j - 1
        elif table[i - 1, j] >= table[i, j - 1]:
            i -= 1
        else:
            j -= 1
    return a[taken]


@program(lambda rng: (rng.random((4, 4)), rng.random((20, 4))))
def viterbi(transitions, emissions):
    score, back = emissions[0], np.zeros(emissions.shape, np.int64)
    for t in range(1, len(emissions)):
        candidates = score[:, None] + transitions
        back[t], score = candidates.argmax(0), candidates.max(0) + emissions[t]
    path = np.empty(len(emissions), np.int64)
    path[-1] = score.argmax()
    for t in range(len(path) - 1, 0, -1):
        path[t - 1] = back[t, path[t]]
    return path


@program(lambda rng: (rng.random((9, 9)),))
def shortest_paths(distance):
    n = len(distance)
    for k in range(n):
        for i in range(n):
            for j in range(n):
                if distance[i, k] + distance[k, j] < distance[i, j]:
                    distance[i, j] = distance[i, k] + distance[k, j]


@program(lambda rng: (rng.standard_normal(20),))
def insertion_sort(x):
    for i in range(1, len(x)):
        key, j = x[i], i - 1
        while j >= 0 and x[j] > key:
            x[j + 1] = x[j]
            j -= 1
        x[j + 1] = key
    return x


@program(lambda rng: (rng.random((30, 3)), rng.random(3)))
def nearest_point(points, query):
    best, least = None, math.inf
    for point in points:
        distance = np.sum((point - query) ** 2)
        if best is None or distance < least:
            best, least = point, distance
    return best, least


@program(lambda rng: (200,))
def sieve(n):
    is_prime = np.ones(n, bool)
    is_prime[:2] = False
    for p in range(2, int(n**0.5) + 1):
        if not is_prime[p]:
            continue
        for multiple in range(p * p, n, p):
            is_prime[multiple] = False
    return is_prime


# Bytes, pictures and signals


@program(lambda rng: (rng.integers(0, 256, 100, np.uint8),))
def crc32(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= int(byte)
        for _ in range(8):
            crc = (crc >> 1) ^ 0xEDB88320 if crc & 1 else crc >> 1
    return crc ^ 0xFFFFFFFF


@program(lambda rng: (rng.integers(0, 256, 100, np.uint8),))
def adler32(data):
    a, b = 1, 0
    for byte in data:
        a = (a + int(byte)) % 65521
        b = (b + a) % 65521
    return b << 16 | a


def _escape_time(c, limit):
    z = 0j
    for n in range(limit):
        z = z * z + c
        if z.real * z.real + z.imag * z.imag > 4:
            return n
    return limit


@program(lambda rng: (np.linspace(-2, 0.6, 13), np.linspace(-1.1, 1.2, 11), 30))
def mandelbrot(xs, ys, limit):
    image = np.empty((len(ys), len(xs)), np.int32)
    for i, y in enumerate(ys):
        for j, x in enumerate(xs):
            image[i, j] = _escape_time(complex(x, y), limit)
    return image


@program(lambda rng: (rng.standard_normal(60).astype(np.float32), (0.2, 0.4, 0.2), (-0.3, 0.1)))
def biquad(signal, b, a):
    out, s1, s2 = np.empty_like(signal), 0.0, 0.0
    for n, x in enumerate(signal):
        out[n] = y = b[0] * x + s1
        s1, s2 = b[1] * x - a[0] * y + s2, b[2] * x - a[1] * y
    return out


@program(lambda rng: (rng.random((8, 9)), rng.random((5, 3))))
def convolution(image, kernel):
    (height, width), (rows, columns) = image.shape, kernel.shape
    out = np.zeros_like(image)
    for y in range(height):
        for x in range(width):
            for i in range(rows):
                for j in range(columns):
                    v, u = y + i - rows // 2, x + j - columns // 2
                    if 0 <= v < height and 0 <= u < width:
                        out[y, x] += kernel[i, j] * image[v, u]
    return out


@program(lambda rng: (rng.standard_normal(32) + 0j,))
def fourier_transform(x):
    n, j = len(x), 0
    for i in range(1, n):
        bit = n >> 1
        while j & bit:
            j ^= bit
            bit >>= 1
        j ^= bit
        if i < j:
            x[i], x[j] = x[j], x[i]
    size = 2
    while size <= n:
        twiddles = np.exp(-2j * np.pi * np.arange(size // 2) / size)
        blocks = x.reshape(-1, size)
        even, odd = blocks[:, : size // 2].copy(), blocks[:, size // 2 :] * twiddles
        blocks[:] = np.concatenate([even + odd, even - odd], axis=1)
        size *= 2
    return x
