"""The base class that reads tables and implements scikit-learn's transformer conventions."""

import warnings
from collections.abc import Hashable
from dataclasses import fields, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn import get_config
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.callback import CallbackSupportMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ._data.panel import Panel
from ._io import Columns, Schema, Table, read_table
from ._io.table import make_feature_names

_OUTPUTS = ("default", "pandas", "polars")


class TableTransformer(CallbackSupportMixin, TransformerMixin, BaseEstimator):
    """Base of the transformers of wide and long tables.

    A subclass has a parameter for each field of ``Columns``, starts each method with ``_read``, ends ``fit``
    with ``_set_schema`` and ends ``transform`` with the table's ``write``.
    """

    __metadata_request__fit: ClassVar = {"stockout": True}
    __metadata_request__partial_fit: ClassVar = {"stockout": True}
    __metadata_request__transform: ClassVar = {"stockout": True}
    __metadata_request__predict: ClassVar = {"stockout": True}
    __metadata_request__predict_proba: ClassVar = {"stockout": True}
    __metadata_request__score: ClassVar = {"stockout": True}

    _schema: Schema
    _output: str | None = None

    def __init_subclass__(cls, **kwargs: Any) -> None:
        # scikit-learn's wrapper for set_output renames columns by position and turns mixed ones into
        # objects, which would corrupt a long table. Table.write builds the frame instead.
        super().__init_subclass__(auto_wrap_output_keys=None, **kwargs)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __sklearn_clone__(self) -> Self:
        return super().__sklearn_clone__().set_output(transform=self._output)

    def set_output(self, *, transform: str | None = None) -> Self:
        """Set the output container of ``transform`` and ``fit_transform``.

        Parameters
        ----------
        transform : {"default", "pandas", "polars"}, optional
            "default" returns the type of the input. None leaves the setting unchanged.
        """
        if transform is not None:
            if transform not in _OUTPUTS:
                raise ValueError(f"transform must be one of {_OUTPUTS} or None; got {transform!r}.")
            self._output = transform
        return self

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray:
        """Return the names of the columns that ``transform`` returns.

        Parameters
        ----------
        input_features : array-like of str, optional
            The names of the input's columns. They must equal ``feature_names_in_`` if it is defined.
        """
        check_is_fitted(self, "_schema")
        if input_features is None:
            names = (
                make_feature_names(self.n_features_in_) if self._schema.names is None else self._schema.names
            )
        else:
            names = np.asarray(input_features, dtype=object)
            if hasattr(self, "feature_names_in_") and not np.array_equal(names, self.feature_names_in_):
                raise ValueError("input_features is not equal to feature_names_in_.")
            if len(names) != self.n_features_in_:
                raise ValueError(
                    f"input_features should have length equal to number of features ({self.n_features_in_}), "
                    f"got {len(names)}."
                )
        return np.array([str(name) for name in (*names, *self._get_added_columns())], dtype=object)

    def inverse_transform(self, X: Any) -> Any:
        """Return ``X`` unchanged, because a forecast of demand needs no inverse transformation."""
        return X

    def _get_added_columns(self) -> list[Hashable]:
        """Return the names of the columns that ``transform`` adds to a long table."""
        return []

    def _read(self, X: Any, stockout: Any = None, *, reset: bool) -> Table:
        """Read a table. Unless ``reset`` is true, validate it against the fitted schema."""
        if not reset:
            check_is_fitted(self, "_schema")
        columns = Columns(
            **{field.name: getattr(self, field.name, field.default) for field in fields(Columns)}
        )
        schema = None if reset else self._schema
        table = read_table(X, columns, stockout=stockout, schema=schema)
        if not reset and self._schema.has_record and table.panel.stockout is None and _has_sales(table):
            warnings.warn(
                f"{type(self).__name__} was fitted with a stock record and is now given none, so no period "
                f"counts as a recorded stockout. Pass stockout=, or keep the column {columns.stockout_col!r} "
                "of a long table. In cross-validation, use skstockout.to_long(wide, stockout=flags).",
                UserWarning,
                stacklevel=2,
            )
        table = replace(table, panel=_record_empty_stock(table.panel))
        output = self._output or get_config()["transform_output"]
        return table if output == "default" else replace(table, output=output)

    def _set_schema(self, schema: Schema) -> None:
        """Store the schema after a successful fit."""
        self._schema = schema
        set_feature_attributes(self, schema)


def set_feature_attributes(estimator: BaseEstimator, schema: Schema) -> None:
    """Set scikit-learn's ``n_features_in_`` and, if all column names are strings, ``feature_names_in_``."""
    estimator.n_features_in_ = len(schema.series if schema.names is None else schema.names)
    if schema.names is not None and schema.names.inferred_type == "string":
        estimator.feature_names_in_ = schema.names.to_numpy(dtype=object, copy=True)
    elif hasattr(estimator, "feature_names_in_"):
        del estimator.feature_names_in_


def _record_empty_stock(panel: Panel) -> Panel:
    """Return the panel with a stockout wherever the stock on hand is 0. A recorded share takes precedence."""
    if panel.on_hand is None:
        return panel
    record = 0 if panel.stockout is None else panel.stockout
    return replace(panel, stockout=np.where(record > 0, record, panel.on_hand == 0).astype(np.float32))


def _has_sales(table: Table) -> bool:
    """Return false if all sales are NaN, as in a table of future dates, which needs no stock record."""
    return not np.isnan(table.panel.sales).all()
