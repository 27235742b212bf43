"""Fits a Gaussian process by the gradient of its marginal likelihood, through a Cholesky factorisation."""

import numpy as np
from scipy.linalg import cho_solve, solve_triangular
from scipy.optimize import minimize
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel

import tenfold


def covariance(parameters, a, b):
    """`parameters` are the logarithms of the signal's variance, each axis's length scale, and the noise."""
    offsets = (a[:, None] - b) / np.exp(parameters[1:-1])
    return np.exp(parameters[0] - 0.5 * (offsets**2).sum(-1))


def factorised(parameters, x):
    return np.linalg.cholesky(covariance(parameters, x, x) + np.exp(parameters[-1]) * np.eye(len(x)))


def negative_log_likelihood(parameters, x, y):
    lower = factorised(parameters, x)
    whitened = solve_triangular(lower, y, lower=True)
    return 0.5 * whitened @ whitened + np.log(lower.diagonal()).sum() + 0.5 * len(x) * np.log(2 * np.pi)


@tenfold.compile
def predict(parameters, x, y, new):
    """The mean and the standard deviation of new observations."""
    lower, cross = factorised(parameters, x), covariance(parameters, x, new)
    explained = (solve_triangular(lower, cross, lower=True) ** 2).sum(0)
    variance = np.exp(parameters[0]) + np.exp(parameters[-1]) - explained
    return cross.T @ cho_solve((lower, True), y), np.sqrt(variance)


def main():
    rng = np.random.default_rng(0)
    x, new = rng.uniform(-2, 2, (120, 2)), rng.uniform(-2, 2, (40, 2))
    y = np.sin(2 * x[:, 0]) * np.cos(0.5 * x[:, 1]) + rng.normal(0, 0.1, len(x))

    objective = tenfold.compile(tenfold.value_and_grad(negative_log_likelihood))
    fit = minimize(objective, np.zeros(4), args=(x, y), jac=True, method="L-BFGS-B")
    print(f"Log likelihood {-fit.fun:.4f}, noise {np.exp(fit.x[-1] / 2):.3f}, in {fit.nfev} evaluations")

    # scikit-learn fits the same model by itself, with derivatives that were worked out on paper.
    theirs = GaussianProcessRegressor(ConstantKernel() * RBF([1.0, 1.0]) + WhiteKernel(), alpha=0).fit(x, y)
    _, slope = theirs.log_marginal_likelihood(np.zeros(4), eval_gradient=True)
    np.testing.assert_allclose(objective(np.zeros(4), x, y)[1], -slope, rtol=1e-9)
    np.testing.assert_allclose(-fit.fun, theirs.log_marginal_likelihood_value_, rtol=1e-6)
    np.testing.assert_allclose(fit.x, theirs.kernel_.theta, atol=1e-2)
    np.testing.assert_allclose(predict(fit.x, x, y, new), theirs.predict(new, return_std=True), atol=1e-3)
    print("The parameters and the predictions agree with scikit-learn's.")


if __name__ == "__main__":
    main()
