"""Recovers the rates of a predator-prey model from its trajectory, by differentiating through `scan`."""

import numpy as np
from scipy.integrate import solve_ivp
from scipy.optimize import minimize

import tenfold

START, STEP, STEPS = np.array([1.0, 0.5]), 0.025, 200


def slope(state, rates):
    prey, predators = state
    growth, predation, death, gain = rates
    return np.array([prey * (growth - predation * predators), predators * (gain * prey - death)])


def trajectory(rates):
    def runge_kutta(state, _):
        k1 = slope(state, rates)
        k2 = slope(state + STEP / 2 * k1, rates)
        k3 = slope(state + STEP / 2 * k2, rates)
        k4 = slope(state + STEP * k3, rates)
        state = state + STEP / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        return state, state

    return tenfold.scan(runge_kutta, START, length=STEPS)[1]


def misfit(rates, observed):
    return np.mean((trajectory(rates) - observed) ** 2)


def main():
    # SciPy's own integrator makes the observations.
    true_rates, times = np.array([1.1, 0.9, 1.3, 0.7]), STEP * np.arange(1, STEPS + 1)
    solution = solve_ivp(lambda _, y: slope(y, true_rates), (0, times[-1]), START, t_eval=times, rtol=1e-10)

    objective = tenfold.compile(tenfold.value_and_grad(misfit))
    fit = minimize(objective, np.ones(4), args=(solution.y.T,), jac=True, method="L-BFGS-B", tol=1e-14)
    print(f"True rates   {true_rates}\nFitted rates {fit.x.round(5)}, after {fit.nfev} evaluations")
    np.testing.assert_allclose(fit.x, true_rates, rtol=1e-3)


if __name__ == "__main__":
    main()
