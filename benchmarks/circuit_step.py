"""Times a batched VQE step of TensorCircuit on Tenfold, beside the same code on its JAX back end.

A step is `jit(vvag(energy))`: the energies of a transverse-field Ising chain for a batch of parameter sets,
and their gradients. The two back ends take turns, and their results must agree.
"""

import argparse
import os
import statistics
import time

import numpy as np
import tensorcircuit as tc

import tenfold_tensorcircuit


def energy(angles):
    layers, _, qubits = angles.shape
    circuit = tc.Circuit(qubits)
    for qubit in range(qubits):
        circuit.h(qubit)
    for layer in range(layers):
        for qubit in range(qubits - 1):
            circuit.rzz(qubit, qubit + 1, theta=angles[layer, 0, qubit])
        for qubit in range(qubits):
            circuit.rx(qubit, theta=angles[layer, 1, qubit])
    couplings = sum(circuit.expectation_ps(z=[qubit, qubit + 1]) for qubit in range(qubits - 1))
    field = sum(circuit.expectation_ps(x=[qubit]) for qubit in range(qubits))
    return tc.backend.real(-couplings - field)


def timed(step):
    start = time.perf_counter()
    results = [np.asarray(x) for x in step()]
    return time.perf_counter() - start, results


def first_call(backend, angles):
    """The step, the seconds that it takes to trace and compile, and its results."""
    K = tc.set_backend(backend)
    step, given = K.jit(K.vvag(energy)), K.convert_to_tensor(angles)
    return (lambda: step(given)), *timed(lambda: step(given))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in [("qubits", 10), ("layers", 3), ("batch", 16), ("rounds", 10)]:
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    os.environ["TENFOLD_CACHE_MB"] = "0"
    shape = options.batch, options.layers, 2, options.qubits
    angles = np.random.default_rng(0).normal(0, 0.3, shape).astype(np.float32)

    backends = {"Tenfold": tenfold_tensorcircuit.Backend(), "JAX": "jax"}
    steps, firsts, results = zip(*(first_call(x, angles) for x in backends.values()), strict=True)
    for ours, theirs in zip(*results, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-3)
    times = [[] for _ in steps]
    for _ in range(options.rounds):
        for step, seconds in zip(steps, times, strict=True):
            # The other back end's threads stop spinning, and this one's wake.
            time.sleep(0.05)
            timed(step)
            seconds += [timed(step)[0] for _ in range(5)]

    print(f"{options.qubits} qubits, {options.layers} layers, a batch of {options.batch}, {tc.dtypestr}")
    medians = [statistics.median(seconds) for seconds in times]
    for name, first, median in zip(backends, firsts, medians, strict=True):
        print(f"{name:8} first call {first:6.1f} s   step {median * 1e3:8.2f} ms")
    print(f"JAX's time over Tenfold's: {medians[1] / medians[0]:.2f}")


if __name__ == "__main__":
    main()
