"""The hidden Markov model that a user would write with hmmlearn alone."""

import logging

import numpy as np
from hmmlearn.base import BaseHMM
from numpy.typing import NDArray
from scipy import optimize, special

# Its monitor ignores priors, and so reports ordinary fits as not converging.
logging.getLogger("hmmlearn").setLevel(logging.ERROR)


class PlainHMM(BaseHMM):
    """One series with a constant mean, fitted by EM."""

    def __init__(self) -> None:
        super().__init__(
            n_components=2, n_iter=100, tol=1e-3, params="tm", init_params="", transmat_prior=1.001
        )

    def _init(self, X: NDArray, lengths: None = None) -> None:
        self.n_features = 1
        self.startprob_ = np.array([0.95, 0.05])
        self.transmat_ = np.array([[0.98, 0.02], [0.2, 0.8]])
        self.mean_, self.size_ = max(X.mean(), 0.01), 5.0

    def _compute_log_pmf(self, y: NDArray, size: float) -> NDArray:
        p = size / (size + self.mean_)
        log_binomial = special.gammaln(y + size) - special.gammaln(size) - special.gammaln(y + 1)
        return log_binomial + size * np.log(p) + y * np.log1p(-p)

    def _compute_log_likelihood(self, X: NDArray) -> NDArray:
        return np.c_[self._compute_log_pmf(X[:, 0], self.size_), np.where(X[:, 0] == 0, 0, -np.inf)]

    def _accumulate_sufficient_statistics(
        self, stats: dict, X: NDArray, lattice: NDArray, posteriors: NDArray, *lattices: NDArray
    ) -> None:
        super()._accumulate_sufficient_statistics(stats, X, lattice, posteriors, *lattices)
        stats["y"], stats["in_stock"] = X[:, 0], posteriors[:, 0]

    def _do_mstep(self, stats: dict) -> None:
        super()._do_mstep(stats)
        y, weight = stats["y"], stats["in_stock"]
        self.mean_ = max(np.average(y, weights=weight), 1e-3)
        result = optimize.minimize_scalar(
            lambda s: -weight @ self._compute_log_pmf(y, np.exp(s)), bounds=(-3, 8)
        )
        self.size_ = np.exp(result.x)


def fit_plain_hmm(y: NDArray) -> NDArray:
    return PlainHMM().fit(y[:, None]).predict_proba(y[:, None])[:, 1]
