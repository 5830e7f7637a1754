"""Uniform access to the steps of a single estimator and of a Pipeline."""

from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline


def get_steps(estimator: BaseEstimator | str | None) -> list[BaseEstimator]:
    """Return the estimators in execution order, without the "passthrough" steps."""
    if isinstance(estimator, Pipeline):
        return [nested_step for _, step in estimator.steps for nested_step in get_steps(step)]
    return [] if estimator is None or isinstance(estimator, str) else [estimator]
