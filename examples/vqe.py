"""Finds the ground energy of a transverse-field Ising chain with a simulated variational quantum circuit."""

import numpy as np
import scipy.sparse
import scipy.sparse.linalg
from scipy.optimize import minimize

import tenfold

QUBITS, LAYERS, FIELD = 10, 6, 1.0

# A state has an axis for each qubit. The couplings are diagonal, so they are an array of that shape too.
_SPINS = 1 - 2 * np.indices((2,) * QUBITS)
COUPLINGS = (_SPINS[:-1] * _SPINS[1:]).sum(0)


def hamiltonian(state):
    """H = -sum(Z[q] Z[q + 1]) - FIELD sum(X[q]), where X flips its qubit's axis."""
    return -COUPLINGS * state - FIELD * sum(np.flip(state, qubit) for qubit in range(QUBITS))


def layer(state, angles):
    """A ZZ rotation of each pair of neighbours, and then an X rotation of each qubit."""
    state = state * np.exp(-1j * angles[0] * COUPLINGS)
    cosine, sine = np.cos(angles[1]), np.sin(angles[1])
    for qubit in range(QUBITS):
        state = cosine * state - 1j * sine * np.flip(state, qubit)
    return state, None


def energy(angles):
    uniform = np.full((2,) * QUBITS, 2 ** (-QUBITS / 2), complex)
    state, _ = tenfold.scan(layer, uniform, angles.reshape(LAYERS, 2))
    return np.vdot(state, hamiltonian(state)).real


def exact_energy():
    """By SciPy alone, from Kronecker products of Pauli matrices."""

    def acting_from(qubit, gate):
        before, after = scipy.sparse.eye(2**qubit), scipy.sparse.eye(2 ** (QUBITS - qubit) // len(gate))
        return scipy.sparse.kron(scipy.sparse.kron(before, gate), after)

    zz, x = np.diag([1.0, -1.0, -1.0, 1.0]), np.array([[0.0, 1.0], [1.0, 0.0]])
    matrix = -sum(acting_from(qubit, zz) for qubit in range(QUBITS - 1))
    matrix -= FIELD * sum(acting_from(qubit, x) for qubit in range(QUBITS))
    return scipy.sparse.linalg.eigsh(matrix, 1, which="SA")[0][0]


def main():
    # The search starts from a slow sweep, from the field alone to the whole Hamiltonian.
    ramp = (np.arange(LAYERS) + 0.5) / LAYERS
    start = -0.4 * np.stack([ramp, np.ones(LAYERS)], 1).ravel()
    fit = minimize(tenfold.compile(tenfold.value_and_grad(energy)), start, jac=True, method="L-BFGS-B")
    (lanczos,), _ = tenfold.linalg.eigsh_lanczos(hamiltonian, shape=(2,) * QUBITS)
    exact = exact_energy()

    print(f"Exact ground energy {exact:.8f}\nBy eigsh_lanczos    {lanczos:.8f}")
    print(f"By the circuit      {fit.fun:.8f}, {1 - fit.fun / exact:.2%} above, in {fit.nfev} evaluations")
    np.testing.assert_allclose(lanczos, exact, rtol=1e-10)
    assert exact <= fit.fun < 0.99 * exact


if __name__ == "__main__":
    main()
