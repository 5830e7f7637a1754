"""Support for scikit-learn's fit callbacks."""

from collections.abc import Callable
from functools import wraps
from typing import Any, cast

from sklearn.callback import with_callbacks


def notify_callbacks[Method: Callable[..., Any]](fit: Method) -> Method:
    """Decorate a fitting method of a ``CallbackSupportMixin`` so that it is reported as one task.

    A decorated method must not call another decorated method of the same estimator, because an estimator
    holds one callback context at a time.
    """

    @with_callbacks
    @wraps(fit)
    def fit_and_notify(estimator: Any, X: Any, y: Any = None, **parameters: Any) -> Any:
        context = estimator._init_callback_context(task_name=fit.__name__)
        context.call_on_fit_task_begin(estimator=estimator, X=X, y=y)
        result = fit(estimator, X, y, **parameters)
        context.call_on_fit_task_end(estimator=estimator, X=X, y=y, reconstruction_attributes={})
        return result

    return cast(Method, fit_and_notify)
