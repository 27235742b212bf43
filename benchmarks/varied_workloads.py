"""Ten more workloads, with odd sizes: short inner axes, mixed layouts, scatters, scans and integers."""

import numpy as np
from workloads import Workload


def sharpen_photo(rng):
    def develop(photo):
        linear = (photo.astype(np.float32) / 255) ** 2.2
        padded = np.pad(linear, ((1, 1), (1, 1), (0, 0)), mode="edge")
        blurred = (padded[:-2, 1:-1] + padded[2:, 1:-1] + padded[1:-1, :-2] + padded[1:-1, 2:]) / 4
        sharp = np.clip(linear + 0.6 * (linear - blurred), 0, 1)
        red, green, blue = sharp[..., 0], sharp[..., 1], sharp[..., 2]
        luma = 0.299 * red + 0.587 * green + 0.114 * blue
        return np.stack([luma, 0.564 * (blue - luma), 0.713 * (red - luma)], axis=-1)

    return Workload(develop, (rng.integers(0, 256, (723, 1281, 3), dtype=np.uint8),))


def periodic_wave(rng):
    def advance(now, before, speed):
        for _ in range(6):
            laplacian = -6 * now
            for axis in range(3):
                laplacian = laplacian + np.roll(now, 1, axis) + np.roll(now, -1, axis)
            now, before = 2 * now - before + speed * laplacian, now
        return now

    shape = (83, 91, 101)
    return Workload(
        advance, (rng.standard_normal(shape), rng.standard_normal(shape), rng.uniform(0, 0.3, shape))
    )


def deposit_particles(rng):
    cells = 129

    def corners(position, velocity, charge):
        moved = (position + 0.01 * velocity) % 1.0
        cell = (moved * (cells - 1)).astype(np.int64)
        part = moved * (cells - 1) - cell
        shares = []
        for across, share_across in enumerate((1 - part[:, 0], part[:, 0])):
            for up, share_up in enumerate((1 - part[:, 1], part[:, 1])):
                shares.append(((cell[:, 0] + across, cell[:, 1] + up), charge * share_across * share_up))
        return moved, shares

    def deposit(position, velocity, charge):
        moved, shares = corners(position, velocity, charge)
        density = np.zeros((cells, cells))
        for where, share in shares:
            np.add.at(density, where, share)
        return moved, density

    def deposit_functional(position, velocity, charge):
        moved, shares = corners(position, velocity, charge)
        density = np.zeros((cells, cells))
        for where, share in shares:
            density = density.at[where].add(share)
        return moved, density

    n = 300_007
    args = rng.uniform(0, 1, (n, 2)), rng.standard_normal((n, 2)), rng.uniform(-1, 1, n)
    return Workload(deposit, args, for_jax=deposit_functional)


def symmetrise(rng):
    def normalise(weights, mask):
        both = np.where(mask, 0.5 * (weights + weights.T), 0)
        scale = 1 / np.sqrt(both.sum(axis=1) + 1)
        return both * scale[:, None] * scale[None, :]

    n = 1501
    return Workload(
        normalise, (rng.uniform(0, 1, (n, n)), np.asfortranarray(rng.uniform(0, 1, (n, n)) < 0.3))
    )


def rolling_statistics(rng):
    window = 50

    def rolling_mean(x):
        total = np.cumsum(x)
        return (total[window:] - total[:-window]) / window

    def indicators(returns):
        mean = rolling_mean(returns)
        deviation = np.sqrt(np.maximum(rolling_mean(returns**2) - mean**2, 0))
        value = np.exp(np.cumsum(returns))
        return mean / deviation, np.max(1 - value / np.maximum.accumulate(value))

    return Workload(indicators, (1e-3 * rng.standard_normal(1_000_003),))


def hash_buckets(rng):
    def bucket(keys):
        h = (keys ^ (keys >> 16)) * np.uint32(0x7FEB352D)
        h = (h ^ (h >> 15)) * np.uint32(0x846CA68B)
        buckets = ((h ^ (h >> 16)) % 1009).astype(np.int64)
        return buckets, buckets // 7

    def count(keys):
        buckets, shards = bucket(keys)
        return np.bincount(buckets, minlength=1009), shards.sum()

    def count_with_length(keys):
        buckets, shards = bucket(keys)
        return np.bincount(buckets, length=1009), shards.sum()

    return Workload(count, (rng.integers(0, 2**32, 2_000_003, dtype=np.uint32),), for_jax=count_with_length)


def interference(rng):
    def intensity(x, y, sources, amplitudes):
        distance = np.abs((x[None, :] + 1j * y[:, None])[..., None] - sources)
        field = (amplitudes * np.exp(37j * distance) / np.sqrt(distance)).sum(axis=-1)
        return np.abs(field) ** 2, field / (1 + field.conj())

    sources, amplitudes = (rng.standard_normal(7) + 1j * rng.standard_normal(7) for _ in range(2))
    return Workload(intensity, (np.linspace(-2, 2, 401), np.linspace(-1, 1, 299), sources, amplitudes))


def strain_energy(rng):
    def stress(deformation):
        strain = 0.5 * (np.swapaxes(deformation, 1, 2) @ deformation - np.eye(3))
        trace = np.einsum("nii->n", strain)
        second = 1.2 * trace[:, None, None] * np.eye(3) + 1.6 * strain
        volume = np.sum(deformation[:, 0] * np.cross(deformation[:, 1], deformation[:, 2]), axis=-1)
        return deformation @ second, np.sum(volume * (strain * second).sum(axis=(1, 2)))

    return Workload(stress, (np.eye(3) + 0.1 * rng.standard_normal((100_003, 3, 3)),))


def mixture_step(rng):
    def step(x, weights, means, variances):
        squares = ((x[:, None, :] - means) ** 2 / variances).sum(axis=-1)
        joint = np.log(weights) - 0.5 * (squares + np.log(2 * np.pi * variances).sum(axis=-1))
        belongs = np.exp(joint - joint.max(axis=1, keepdims=True))
        belongs = belongs / belongs.sum(axis=1, keepdims=True)
        counts = belongs.sum(axis=0)
        means = belongs.T @ x / counts[:, None]
        variances = (belongs[:, :, None] * (x[:, None, :] - means) ** 2).sum(axis=0) / counts[:, None]
        return counts / len(x), means, variances

    x = rng.standard_normal((50_021, 5))
    return Workload(step, (x, np.full(7, 1 / 7), x[:7].copy(), rng.uniform(0.5, 2, (7, 5))))


def recurrent_gradient(rng):
    def loss(weights, series):
        decay, gain, bias = weights
        state, error = np.zeros(series.shape[1:], series.dtype), 0
        for t in range(len(series) - 1):
            gate = 1 / (1 + np.exp(-(decay * state + bias)))
            state = gate * state + (1 - gate) * np.tanh(gain * series[t])
            error = error + np.mean((state - series[t + 1]) ** 2)
        return error

    weights = tuple(rng.standard_normal(301).astype(np.float32) for _ in range(3))
    return Workload(loss, (weights, rng.standard_normal((13, 211, 301)).astype(np.float32)), gradient=True)
