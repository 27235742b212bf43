"""Data-parallel training on a dask cluster of local processes. Each worker differentiates its own shard."""

import numpy as np
from dask.distributed import Client, LocalCluster

import tenfold


def loss(weights, x, y):
    hidden = np.tanh(x @ weights["hidden"])
    return ((hidden @ weights["output"] - y) ** 2).sum()


# This travels to the workers, and compiles there for their CPUs.
gradient = tenfold.compile(tenfold.value_and_grad(loss))


def total(parts):
    return tenfold.tree.map(lambda *leaves: sum(leaves), *parts)


def train(client, steps=20, rows=1000):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((rows, 8))
    y = np.sin(x[:, 0]) + x[:, 1] / 2
    weights = {"hidden": rng.standard_normal((8, 32)) / 3, "output": np.zeros(32)}

    # The function and the data go out once. After that only weights and gradients travel.
    workers = list(client.nthreads())
    remote = client.scatter(gradient, broadcast=True, hash=False)
    pieces = zip(workers, np.array_split(x, len(workers)), np.array_split(y, len(workers)), strict=True)
    shards = [client.scatter(shard, workers=worker) for worker, *shard in pieces]

    losses = []
    for _ in range(steps):
        parts = [client.submit(lambda f, *args: f(*args), remote, weights, *shard) for shard in shards]
        value, slope = total(client.gather(parts))
        for name, whole in gradient(weights, x, y)[1].items():
            np.testing.assert_allclose(slope[name], whole, rtol=1e-9, atol=1e-9)
        weights = tenfold.tree.map(lambda w, g: w - 0.1 * g / rows, weights, slope)
        losses.append(value / rows)
    print(f"On {len(workers)} workers the loss fell from {losses[0]:.3f} to {losses[-1]:.3f}.")
    print("Each step's gradient equals that of one process.")
    assert losses[-1] < losses[0] / 4


def local_cluster():
    # Even without a dashboard the scheduler serves HTTP, by default on a fixed port.
    http = {"dashboard_address": "127.0.0.1:0"}
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": http}
    return LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options)


def main():
    with local_cluster() as cluster, Client(cluster) as client:
        train(client)


if __name__ == "__main__":
    main()
