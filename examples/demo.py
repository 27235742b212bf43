"""Compiles a softmax, shows its fused IR, checks it against NumPy and times both."""

import time
import timeit

import numpy as np

import tenfold


def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def milliseconds(function, x):
    return 1e3 * min(timeit.repeat(lambda: function(x), number=5, repeat=10)) / 5


def main():
    x = np.random.default_rng(0).standard_normal((2048, 1024), np.float32)
    compiled = tenfold.compile(softmax)

    start = time.perf_counter()
    result = compiled(x)
    first_call = time.perf_counter() - start

    print(compiled.lower(x).ir("kernels"))
    np.testing.assert_allclose(result, softmax(x), rtol=1e-5, strict=True)
    print(f"Agrees with NumPy. The first call, which compiled it, took {first_call:.2f} s.")
    plain, fast = milliseconds(softmax, x), milliseconds(compiled, x)
    print(f"NumPy    {plain:6.2f} ms\nTenfold  {fast:6.2f} ms  ({plain / fast:.1f} times as fast)")


if __name__ == "__main__":
    main()
