"""The covariance that kriging rests on, fitted by scikit-learn's Gaussian process."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Kernel, Matern, WhiteKernel


class Covariance(NamedTuple):
    """C = sill·exp(−h / range_m) + covariate_sill·Matérn₃/₂(d / covariate_range) + nugget.

    h is the distance on the ground, and d that between two places' covariates. Variances are
    shares of the samples' own.
    """

    sill: float
    range_m: float
    nugget: float
    covariate_sill: float = 0.0
    covariate_range: float = 1.0

    def process(self, fixed: bool = True) -> GaussianProcessRegressor:
        """An unfitted process for rows of (x, y, covariates…), in which the mean is unknown."""
        sills = (1e-3, 30)
        near = Matern(self.range_m, (self.range_m / 1e4, self.range_m * 30), nu=0.5)
        kernel = ConstantKernel(self.sill, sills) * _OnColumns(near, slice(2))
        kernel += WhiteKernel(self.nugget, (1e-3, 2))
        if self.covariate_sill:
            alike = Matern(self.covariate_range, (0.3, 300), nu=1.5)
            kernel += ConstantKernel(self.covariate_sill, sills) * _OnColumns(alike, slice(2, None))
        kernel += ConstantKernel(UNKNOWN_MEAN, "fixed")
        return GaussianProcessRegressor(kernel, optimizer=None if fixed else "fmin_l_bfgs_b")


#: A constant of so wide a prior is as good as unknown, which makes the kriging ordinary.
UNKNOWN_MEAN = 100.0


def fit_covariance(rows: np.ndarray, values: np.ndarray) -> Covariance:
    """The likeliest covariance of standardised `values` at rows of (x, y, covariates…)."""
    spread_m, covariates = max(float(rows[:, :2].std(axis=0).mean()), 1), rows.shape[1] - 2
    start = Covariance(0.3, 0.3 * spread_m, 0.1, 0.5 * bool(covariates), 1 + 1.5 * covariates**0.5)
    # A sill at its bound only means that this part explains nothing.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        fitted = start.process(fixed=False).fit(rows, values)
    return Covariance(*np.exp(fitted.kernel_.theta))


class _OnColumns(Kernel):
    """A kernel that sees only some columns."""

    def __init__(self, kernel: Kernel, columns: slice) -> None:
        self.kernel = kernel
        self.columns = columns

    @property
    def hyperparameters(self) -> list[Any]:
        return self.kernel.hyperparameters

    @property
    def bounds(self) -> np.ndarray:
        return self.kernel.bounds

    @property
    def theta(self) -> np.ndarray:
        return self.kernel.theta

    @theta.setter
    def theta(self, theta: np.ndarray) -> None:
        self.kernel.theta = theta

    def __call__(self, X: np.ndarray, Y: Any = None, eval_gradient: bool = False) -> Any:
        other = None if Y is None else Y[:, self.columns]
        return self.kernel(X[:, self.columns], other, eval_gradient)

    def diag(self, X: np.ndarray) -> np.ndarray:
        return self.kernel.diag(X[:, self.columns])

    def is_stationary(self) -> bool:
        return True
