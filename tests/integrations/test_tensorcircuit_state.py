"""`K.jit` follows what its function reads besides its arguments."""

import numpy as np
import pytest
import scipy.sparse
import tensorcircuit as tc

import tenfold
import tenfold_tensorcircuit

ANGLE = np.array(0.5)


@pytest.fixture
def K():
    with tc.runtime_backend(tenfold_tensorcircuit.Backend()) as backend:
        yield backend


class Problem:
    gate = "rx"

    def __init__(self):
        self.field, self.offset, self.energies, self.traces = np.ones(2), 0.0, [], 0
        self.prefix = tc.Circuit(1)

    def energy(self, angle):
        self.traces += 1
        circuit = tc.Circuit(1, inputs=self.prefix.state())
        getattr(circuit, self.gate)(0, theta=angle + self.offset)
        return self.field[0] * tc.backend.real(circuit.expectation_ps(z=[0]))


def test_a_descent_compiles_once_and_then_sees_each_change(K):
    problem, angle = Problem(), ANGLE
    step = K.jit(K.value_and_grad(problem.energy))
    for _ in range(3):
        energy, slope = step(angle)
        problem.energies.append(energy)
        angle = np.array(angle - 0.1 * slope)
        tc.Circuit(2).expectation_ps(z=[0])
    assert problem.traces == 1
    problem.prefix.x(0)
    np.testing.assert_allclose(step(ANGLE), [-np.cos(0.5), np.sin(0.5)], 1e-5)
    problem.gate = "rz"
    np.testing.assert_allclose(step(ANGLE), [-1, 0], atol=1e-5)


def test_a_sweep_over_what_it_closes_over_stops_compiling(K):
    problem = Problem()
    energy = K.jit(problem.energy)
    for n in range(1, 6):
        problem.field[0], problem.offset = n, 0.1 * n
        np.testing.assert_allclose(energy(ANGLE), n * np.cos(0.5 + 0.1 * n), 1e-5)
    assert problem.traces == 2 and type(problem.field) is np.ndarray


def test_sparse_matrices_and_gates_that_change_in_place(K):
    theirs, gate = scipy.sparse.coo_matrix(np.eye(2)), tc.gates.Gate(np.eye(2))
    ours = K.coo_sparse_matrix(np.array([[0, 0]]), np.ones(1), (2, 2))

    def f(x):
        return K.sparse_dense_matmul(theirs, x) + ours @ x + gate.tensor @ x

    jitted, x = K.jit(f), np.array([1.0, 2.0])
    for array in (theirs.data, ours.values, gate.tensor, theirs.data):
        array *= 2
        np.testing.assert_allclose(jitted(x), f(x))


def test_numpys_random_numbers_are_new_on_each_call_or_refused(K):
    noisy = K.jit(lambda x: x + np.random.normal())
    assert noisy(ANGLE) != noisy(ANGLE)
    by_the_framework = K.jit(lambda x: x * tc.gates.random_single_qubit_gate().tensor[0, 0])
    assert by_the_framework(ANGLE) != by_the_framework(ANGLE)
    with pytest.raises(tenfold.CompileError, match="traced only once"):
        K.jit(K.vmap(lambda x: x + np.random.normal()))(np.zeros(2))
