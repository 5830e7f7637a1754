"""The two-state model of one series, with hmmlearn's interface."""

import warnings
from typing import Any, Self

import numpy as np
from hmmlearn.base import BaseHMM, ConvergenceMonitor
from numpy.typing import ArrayLike, NDArray
from scipy import optimize, special
from sklearn.exceptions import ConvergenceWarning

from .._stats.negative_binomial import compute_log_pmf
from .hmmlearn_backend import IN_STOCK, compute_stationary_distribution
from .transitions import make_prior_counts, maximize_transitions, normalize_transitions

_LOG_SIZE_BOUNDS = (-5, 10)


class _Monitor(ConvergenceMonitor):
    """A monitor that logs nothing and does not report the last iteration as convergence."""

    def report(self, log_prob: float) -> None:
        self.history.append(log_prob)
        self.iter += 1

    @property
    def converged(self) -> bool:
        return len(self.history) > 1 and abs(self.history[-1] - self.history[-2]) < self.tol


class ZeroNegBinHMM(BaseHMM):
    """A hidden Markov model of sales that are negative binomial when in stock and zero when not.

    State 0 is regular sales and state 1 a stockout. ``X`` has the sales in its first column. A second
    column, if there is one, is each period's demand relative to ``mean_``. Fitting finds the most probable
    parameters under a prior on the transitions, and has no random element.

    Parameters
    ----------
    onset_prior : float, default=0.005
        The prior probability that a stockout starts in a period. It has the weight of one stockout.
    recovery_prior : float, default=0.2
        The prior probability that a stockout ends in a period.
    onset_state : bool, default=False
        Whether the first period of a stockout is a state of its own, 2. The odds of an onset can then
        vary by period, and one-period stockouts have their own share.
    algorithm : {"viterbi", "map"}, default="viterbi"
        The decoder of ``decode`` and ``predict``.
    n_iter : int, default=300
        The maximum number of iterations of EM. Reaching it raises a ``ConvergenceWarning``.
    tol : float, default=1e-4
        The gain in log-posterior under which EM stops.
    random_state : int, RandomState or None, default=None
        The seed of ``sample``.
    init_params : str, default="tms"
        The parameters that ``fit`` initialises: "t" for ``transmat_``, "m" for ``mean_`` and "s" for
        ``size_``. The others start from the values that they have, as in hmmlearn.

    Attributes
    ----------
    mean_, size_ : float
        Regular sales have variance ``unit_ * mean_ + mean_**2 / size_``.
    unit_ : float
        The sales that count as one. It is 1, except in the ``hmm_`` of a detector.
    transmat_ : ndarray of shape (n_components, n_components)
    startprob_ : ndarray of shape (n_components,)
        The stationary distribution of ``transmat_``.

    Examples
    --------
    >>> sales = np.array([[4, 6, 5, 0, 0, 0, 7, 5, 3, 6]]).T
    >>> ZeroNegBinHMM().fit(sales).predict(sales).tolist()
    [0, 0, 0, 1, 1, 1, 0, 0, 0, 0]
    """

    mean_: float
    size_: float
    unit_: float = 1.0

    def __init__(
        self,
        *,
        onset_prior: float = 0.005,
        recovery_prior: float = 0.2,
        onset_state: bool = False,
        algorithm: str = "viterbi",
        n_iter: int = 300,
        tol: float = 1e-4,
        random_state: Any = None,
        init_params: str = "tms",
    ) -> None:
        self.onset_prior, self.recovery_prior, self.onset_state = onset_prior, recovery_prior, onset_state
        super().__init__(
            n_components=2 + onset_state,
            algorithm=algorithm,
            random_state=random_state,
            n_iter=n_iter,
            tol=tol,
            params="t",
            init_params=init_params,
        )

    def set_params(self, **params: Any) -> Self:
        """Set parameters, as in scikit-learn. ``n_components`` follows ``onset_state``."""
        super().set_params(**params)
        self.n_components = 2 + self.onset_state
        return self

    def fit(self, X: ArrayLike, lengths: ArrayLike | None = None) -> Self:
        """Estimate the parameters.

        Parameters
        ----------
        X : array-like of shape (n_periods, 1) or (n_periods, 2)
            Sales, which cannot be negative, and optionally the relative demand.
        lengths : array-like of int, optional
            The lengths of the series that follow each other in ``X``.
        """
        super().fit(X, lengths)
        if not self.monitor_.converged:
            warn_not_converged(self.n_iter)
        return self

    def _get_prior_counts(self) -> NDArray:
        return make_prior_counts(self.onset_prior, self.recovery_prior, has_onset_state=self.onset_state)

    def _set_transitions(self, matrix: NDArray) -> None:
        # A learned initial distribution would collapse onto the state of the first period.
        self.transmat_, self.startprob_ = matrix, compute_stationary_distribution(matrix)

    def _init(self, X: NDArray, lengths: NDArray | None = None) -> None:
        if not (0 < self.onset_prior < 1 and 0 < self.recovery_prior < 1):
            raise ValueError("onset_prior and recovery_prior must be between 0 and 1.")
        sales, demand = _split_columns(X)
        self.n_features, self.n_components = X.shape[1], 2 + self.onset_state
        self.monitor_ = _Monitor(self.tol, self.n_iter, False)
        initial_values = {
            ("t", "transmat_"): normalize_transitions(self._get_prior_counts()),
            # Starting from the periods with sales keeps a long stockout from being fitted as dispersion.
            ("m", "mean_"): max(sales.sum(), 1e-3) / demand[sales > 0].sum().clip(1e-3),
            ("s", "size_"): 5.0,
        }
        for (code, name), value in initial_values.items():
            if code in self.init_params or not hasattr(self, name):
                setattr(self, name, value)
        self._set_transitions(np.asarray(self.transmat_, float))

    def _compute_log_pmf(self, sales: NDArray, demand: NDArray, size: float) -> NDArray:
        return compute_log_pmf(sales / self.unit_, self.mean_ * demand / self.unit_, size)

    def _compute_log_likelihood(self, X: NDArray) -> NDArray:
        sales, demand = _split_columns(X)
        stockout_columns = [np.where(sales == 0, 0.0, -np.inf)] * (self.n_components - 1)
        return np.column_stack([self._compute_log_pmf(sales, demand, self.size_), *stockout_columns])

    def _compute_lower_bound(self, curr_logprob: float) -> float:
        return curr_logprob + special.xlogy(self._get_prior_counts(), self.transmat_).sum()

    def _initialize_sufficient_statistics(self) -> dict:
        return super()._initialize_sufficient_statistics() | {"periods": []}

    def _accumulate_sufficient_statistics(
        self, stats: dict, X: NDArray, lattice: NDArray, posteriors: NDArray, *lattices: NDArray
    ) -> None:
        super()._accumulate_sufficient_statistics(stats, X, lattice, posteriors, *lattices)
        stats["periods"].append([*_split_columns(X), posteriors[:, IN_STOCK]])

    def _do_mstep(self, stats: dict) -> None:
        self._set_transitions(maximize_transitions(stats["trans"], self._get_prior_counts()))
        sales, demand, in_stock = np.hstack(stats["periods"])
        precision = in_stock / (self.size_ * self.unit_ + self.mean_ * demand)
        self.mean_ = max(precision @ sales / (precision @ demand), 1e-9)
        optimum = optimize.minimize_scalar(
            lambda log_size: -in_stock @ self._compute_log_pmf(sales, demand, np.exp(log_size)),
            bounds=_LOG_SIZE_BOUNDS,
        )
        self.size_ = float(np.exp(optimum.x))

    def _generate_sample_from_state(self, state: int, random_state: np.random.RandomState) -> list[float]:
        count = random_state.negative_binomial(
            self.size_, self.size_ / (self.size_ + self.mean_ / self.unit_)
        )
        sales = count * (state == IN_STOCK)
        # The relative demand of a sample is 1.
        return [sales if self.unit_ == 1 else sales * self.unit_, 1][: getattr(self, "n_features", 1)]

    def _get_n_fit_scalars_per_param(self) -> dict[str, int]:
        return {"t": self.n_components + 2}  # a rate per state, the mean and the size


def warn_not_converged(iteration_count: int) -> None:
    """Emit the ``ConvergenceWarning`` of a fit that reached its iteration limit."""
    message = f"The transition probabilities did not converge in {iteration_count} iterations."
    warnings.warn(message, ConvergenceWarning, stacklevel=3)


def _split_columns(X: NDArray) -> tuple[NDArray, NDArray]:
    """Return the sales and the relative demand."""
    if X.shape[1] > 2 or (X[:, 0] < 0).any() or (X[:, 1:] <= 0).any():
        raise ValueError("X must be a column of sales of 0 or more, and optionally one of demand above 0.")
    return X[:, 0].astype(float), X[:, 1].astype(float) if X.shape[1] == 2 else np.ones(len(X))
