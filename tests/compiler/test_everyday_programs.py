"""Programs as scientists and engineers write them, each called several times while its state moves on."""

import functools
import itertools
import math
from collections import namedtuple
from dataclasses import dataclass, field

import numpy as np
from numpy.lib.stride_tricks import as_strided, sliding_window_view

from support.scenarios import scenario


class Dense:
    def __init__(self, weights):
        self.weights, self.bias = weights, np.zeros(weights.shape[1])

    def forward(self, x):
        self.x = x
        return x @ self.weights + self.bias

    def backward(self, slope):
        self.slopes = [(self.weights, self.x.T @ slope), (self.bias, slope.sum(0))]
        return slope @ self.weights.T


class Relu:
    slopes = ()

    def forward(self, x):
        self.is_off = x <= 0
        x[self.is_off] = 0
        return x

    def backward(self, slope):
        slope[self.is_off] = 0
        return slope


class Adam:
    def __init__(self):
        self.moments, self.steps, self.rate = {}, 0, 0.01

    def update(self, slopes):
        self.steps += 1
        for n, (parameter, slope) in enumerate(slopes):
            mean, square = self.moments.get(n) or (np.zeros_like(slope), np.zeros_like(slope))
            mean, square = self.moments[n] = 0.9 * mean + 0.1 * slope, 0.99 * square + 0.01 * slope**2
            parameter -= self.rate * mean / (1 - 0.9**self.steps) / (np.sqrt(square) + 1e-3)


@scenario(compilations=2)
def test_layers_with_handwritten_backpropagation_and_lazy_optimiser_state(jit, random):
    layers, adam = [Dense(random.normal(size=(5, 8))), Relu(), Dense(random.normal(size=(8, 3)))], Adam()

    @jit
    def step(x, labels):
        for layer in layers:
            x = layer.forward(x)
        slope = np.exp(x - np.max(x, axis=1, keepdims=True))
        slope /= slope.sum(1, keepdims=True)
        loss = -np.log(slope[range(len(x)), labels]).mean()
        slope[np.arange(len(x)), labels] -= 1
        for layer in reversed(layers):
            slope = layer.backward(slope)
        adam.update([pair for layer in layers for pair in layer.slopes])
        return float(loss)

    for _ in range(4):
        adam.rate *= 0.9
        yield step(random.normal(size=(16, 5)), random.integers(0, 3, 16)), layers[0].weights, adam.steps


@scenario(compilations=1)
def test_a_small_autograd_engine(jit, random):
    class Node:
        def __init__(self, value, parents=()):
            self.value, self.slope, self.parents = value, np.zeros_like(value), parents

        def __mul__(self, other):
            return Node(self.value * other.value, ((self, other.value), (other, self.value)))

        def backward(self, slope):
            self.slope += slope
            for parent, factor in self.parents:
                parent.backward(slope * factor)

    weight = Node(random.normal(size=4))

    @jit
    def differentiate(x):
        (Node(x) * weight * weight).backward(1.0)

    for _ in range(3):
        differentiate(random.normal(size=4))
        yield weight.slope


@scenario(compilations=2)
def test_parameters_that_are_views_of_one_vector_until_it_is_replaced(jit, random):
    class Model:
        def __init__(self):
            self.flat = random.normal(size=8)
            self.weights, self.bias = self.flat[:6].reshape(2, 3), self.flat[6:]

        @jit
        def step(self, x, rate):
            y = self.weights @ x + self.bias
            self.flat -= rate * np.concatenate([np.outer(y, x).ravel(), y])
            return self.weights @ x + self.bias

    model = Model()
    for n in range(4):
        model.flat = model.flat.copy() if n == 2 else model.flat
        yield model.step(random.normal(size=3), 0.1), model.flat


@scenario(compilations=2)
def test_a_wave_whose_three_buffers_rotate_under_a_kept_view(jit, random):
    class Wave:
        def __init__(self):
            self.past, self.now, self.next = random.normal(size=(3, 12, 14))
            self.probe, self.time = self.now[3:5], 0.0

        @jit
        def step(self, dt):
            u, inner = self.now, np.s_[1:-1, 1:-1]
            curvature = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[inner]
            self.next[inner] = 2 * u[inner] - self.past[inner] + dt**2 * curvature
            self.next[0, :] = self.next[-1, :] = math.sin(self.time)
            self.past, self.now, self.next = self.now, self.next, self.past
            self.time += dt
            return self.probe.sum()

    wave = Wave()
    for _ in range(7):
        yield wave.step(0.1), wave.now, wave.time


@scenario(compilations=1)
def test_a_kalman_filter_in_a_dataclass(jit, random):
    @dataclass
    class Filter:
        state: np.ndarray = field(default_factory=lambda: np.zeros(2))
        spread: np.ndarray = field(default_factory=lambda: np.eye(2))

        @jit
        def observe(self, position, dt):
            motion, sensor = np.array([[1, dt], [0, 1]]), np.array([[1.0, 0]])
            self.state = motion.dot(self.state)
            self.spread = motion @ self.spread @ motion.T + 0.1 * np.eye(2)
            gain = self.spread @ sensor.T / (sensor @ self.spread @ sensor.T + 0.5)
            self.state += gain @ (position - sensor @ self.state)
            self.spread = (np.identity(2) - gain @ sensor) @ self.spread
            return self.state

    tracker = Filter()
    for _ in range(3):
        state = tracker.observe(random.normal(), random.random())
        state += 1
        yield tracker.state, tracker.spread


@scenario(compilations=1)
def test_runge_kutta_with_a_function_and_a_named_tuple_as_arguments(jit, random):
    Lorenz = namedtuple("Lorenz", "sigma rho beta")

    def lorenz(state, p):
        x, y, z = state
        return np.array([p.sigma * (y - x), x * (p.rho - z) - y, x * y - p.beta * z])

    @jit
    def step(f, y, h, *args):
        slopes = [f(y, *args)]
        for fraction in (0.5, 0.5, 1):
            slopes.append(f(y + fraction * h * slopes[-1], *args))
        return y + h * np.average(slopes, axis=0, weights=(1, 2, 2, 1))

    y = np.ones(3)
    for rho in (28.0, 14.0, 99.0):
        yield (y := step(lorenz, y, 0.01, Lorenz(10, rho, 8 / 3)))


@scenario(compilations=1)
def test_gravity_with_a_masked_power(jit, random):
    @jit
    def step(positions, velocities, masses, dt):
        gaps = positions[np.newaxis] - positions[:, np.newaxis]
        pull = np.einsum("ijk,ijk->ij", gaps, gaps)
        pull[pull > 0] = pull[pull > 0] ** -1.5
        velocities += dt * (gaps * (pull * masses)[..., None]).sum(1)
        positions += dt * velocities

    positions, velocities = random.normal(size=(2, 9, 3))
    for dt in (0.01, 0.02):
        step(positions, velocities, random.random(9), dt)
        yield positions, velocities


@scenario(compilations=1)
def test_k_means(jit, random):
    @jit
    def step(points, centres):
        labels = np.linalg.norm(points[:, None] - centres, axis=2).argmin(1)
        sums = np.zeros_like(centres)
        np.add.at(sums, labels, points)
        centres[:] = sums / np.maximum(np.bincount(labels, minlength=len(centres)), 1)[:, None]
        return labels

    points = random.normal(size=(50, 2))
    centres = points[:3].copy()
    for _ in range(3):
        yield step(points, centres), centres


@scenario(compilations=2)
def test_a_spectrogram_with_a_cached_basis(jit, random):
    @functools.cache
    def basis(size):
        return np.exp(-2j * np.pi * np.outer(np.arange(size), np.arange(size // 2 + 1)) / size)

    @jit
    def spectrogram(x, size=16, hop=4):
        frames = sliding_window_view(np.append(x[0], x[1:] - 0.97 * x[:-1]), size)[::hop] * np.hamming(size)
        return 10 * np.log10(np.abs(frames @ basis(size)) ** 2 + 1e-10)

    for size in (16, 8, 16):
        yield spectrogram(random.normal(size=100), size=size)


@scenario(compilations=2)
def test_a_convolution_by_strides(jit, random):
    @jit
    def convolve(images, filters, step):
        padded = np.pad(images, ((0, 0), (0, 0), (1, 1), (1, 1)))
        size, (*outer, row, column) = int((padded.shape[2] - 3) / step) + 1, padded.strides
        shape = (*images.shape[:2], size, size, 3, 3)
        patches = as_strided(padded, shape, (*outer, row * step, column * step, row, column))
        return np.einsum("nchwij,fcij->nfhw", patches, filters, optimize=True)

    for step in (1, 2, 1):
        yield convolve(random.normal(size=(2, 3, 8, 8)), random.normal(size=(4, 3, 3, 3)), step)


@scenario(compilations=1)
def test_histogram_equalisation(jit, random):
    @jit
    def equalise(image):
        grey = (image @ np.array([1, 2, 1]) // 4).astype(np.uint8)
        ranks = np.histogram(grey.flatten(), 256, [0, 256])[0].cumsum()
        return ((ranks - ranks.min()) * 255 / np.ptp(ranks)).astype("uint8")[grey]

    for _ in range(2):
        yield equalise(random.integers(0, 256, (7, 8, 3), dtype=np.uint8))


@scenario(compilations=1)
def test_the_game_of_life(jit, random):
    @jit
    def step(grid):
        shifts = [shift for shift in itertools.product((-1, 0, 1), repeat=2) if any(shift)]
        neighbours = sum(np.roll(grid, shift, (0, 1)) for shift in shifts)
        return ((neighbours == 3) | (grid.astype(bool) & (neighbours == 2))).astype(grid.dtype)

    grid = random.integers(0, 2, (9, 11), dtype=np.uint8)
    for _ in range(3):
        yield (grid := step(grid))


@scenario(compilations=1)
def test_elimination_with_pivots_chosen_by_the_data(jit, random):
    @jit
    def eliminate(a):
        for k in range(len(a) - 1):
            pivot = k + np.argmax(abs(a[k:, k]))
            a[[k, pivot]] = a[[pivot, k]]
            a[k + 1 :] -= np.outer(a[k + 1 :, k] / a[k, k], a[k])
        return np.triu(a)

    for _ in range(3):
        yield eliminate(random.normal(size=(4, 4)))


@scenario()
def test_a_schedule_and_an_average_that_starts_as_none(jit, random):
    state = {"step": 0, "average": None}

    @jit
    def update(weights, slope):
        step = state["step"] = state["step"] + 1
        weights -= (step / 3 if step < 3 else 0.5 + 0.5 * math.cos(step - 3)) * slope
        if step % 2 == 0:
            state["average"] = (
                weights.copy() if state["average"] is None else (state["average"] + weights) / 2
            )

    weights = np.ones(3)
    for _ in range(8):
        update(weights, random.normal(size=3))
        yield weights, state


@scenario(compilations=1)
def test_functions_applied_piece_by_piece(jit, random):
    @jit
    def apply(x):
        ramp = np.piecewise(x, [x < -1, x > 1], [0.0, lambda v: np.log(v), lambda v: v * v])
        shares = np.apply_along_axis(lambda row, power: row**power / row.sum(), 0, x, 2)
        corner = x[np.triu_indices_from(x, 1)].sum() + sum(value * i for (i, _), value in np.ndenumerate(x))
        return ramp, shares, corner

    for _ in range(2):
        yield apply(random.normal(size=(3, 4)) * 2)
