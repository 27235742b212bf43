"""Whether work follows the real size: each program at 1 and 10 times its input, beside NumPy and Numba.

The runners take turns in one process, and the best time of each counts. Numba is left out if it is missing.
"""

import argparse
import contextlib
import time

import data_size_workloads
import numpy as np
from compare import check, functions_of

import tenfold

_SECONDS, _FEWEST_CALLS = 0.6, 2


def runners(work):
    function = tenfold.grad(work.function) if work.gradient else work.function
    found = {"NumPy": work.function, "Tenfold": tenfold.compile(function, dynamic=False)}
    with contextlib.suppress(ImportError):
        import numba

        with contextlib.suppress(numba.NumbaError):
            (jitted := numba.njit(work.function))(*work.args)
            found["Numba"] = jitted
    return found


def measure(work):
    """In seconds, by runner."""
    functions = runners(work)
    ours = functions["Tenfold"](*work.args)
    if not work.gradient:
        check([ours], [np.asarray(work.function(*work.args))])
    best = dict.fromkeys(functions, np.inf)
    for _ in range(_FEWEST_CALLS):
        for name, function in functions.items():
            deadline = time.perf_counter() + _SECONDS / _FEWEST_CALLS / len(functions)
            while (began := time.perf_counter()) < deadline:
                function(*work.args)
                best[name] = min(best[name], time.perf_counter() - began)
    return best


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--scale", type=int, default=10, help="of the larger input")
    options, columns = parser.parse_args(), ("NumPy", "Numba", "Tenfold")
    print(f"{'':22}", *(f"{x + ', ms':>12}" for x in columns), *(f"{x + ' grows':>14}" for x in columns))
    for name in functions_of(data_size_workloads):
        if not name.startswith("_") and name in (options.names or [name]):
            make = getattr(data_size_workloads, name)
            small, large = (measure(make(np.random.default_rng(0), x)) for x in (1, options.scale))
            times = (f"{1e3 * small.get(x, np.nan):12.3f}" for x in columns)
            growths = (f"{large.get(x, np.nan) / small.get(x, np.nan):14.1f}" for x in columns)
            print(f"{name:22}", *times, *growths, flush=True)


if __name__ == "__main__":
    main()
