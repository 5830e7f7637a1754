"""Column access and frame construction: the only code that distinguishes pandas from other libraries."""

import datetime
import re
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import narwhals as nw
import narwhals.selectors as ncs
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import is_bool_dtype, is_complex_dtype, is_numeric_dtype

_WIDE_INTEGERS = (nw.Int128, nw.UInt128)  # NumPy has no such types


class Frame:
    """A user's frame or Series, read through pandas' types.

    ``native`` is the table in its own ``library`` ("pandas", "polars", ...), with a Series as one column.
    ``names`` are its column labels. ``index`` is None outside pandas; its named levels count as columns.
    """

    def __init__(self, data: Any) -> None:
        self.is_series = nw.dependencies.is_into_series(data)
        self.series_name = getattr(data, "name", None) if self.is_series else None
        if isinstance(data, pd.Series | pd.DataFrame):
            self.native = data.to_frame() if self.is_series else data
            self.library, self.names, self.index = "pandas", self.native.columns, self.native.index
        else:
            wrapped = nw.from_native(data, eager_only=True, allow_series=True)
            self._wrapped = wrapped.to_frame() if self.is_series else wrapped
            self.native, self.library = self._wrapped.to_native(), self._wrapped.implementation.value
            self.names, self.index = pd.Index(self._wrapped.columns), None
        self.levels = [] if self.index is None else [name for name in self.index.names if name is not None]
        if not self.names.is_unique:
            name = self.names[self.names.duplicated()].tolist()[0]
            raise ValueError(f"The table has more than one column {name!r}. Rename or drop the duplicates.")

    def __len__(self) -> int:
        return len(self.native)

    def has_column(self, name: Hashable) -> bool:
        """Return whether a column has this name."""
        return self.names.nlevels == 1 and name is not None and name in self.names

    def has_name(self, name: Hashable) -> bool:
        """Return whether a column or an index level has this name."""
        return self.has_column(name) or name in self.levels

    def list_names(self) -> list[Hashable]:
        """Return the names of the index levels that are not also columns, then those of the columns."""
        return [name for name in self.levels if not self.has_column(name)] + self.names.tolist()

    def describe_columns(self) -> str:
        """List the columns for an error message."""
        return f"its columns are {self.names[:12].tolist()}" + " and more" * (len(self.names) > 12)

    def get_column(self, name: Hashable) -> pd.Series | pd.Index:
        """Return a column or an index level."""
        if self.index is not None:
            return self.native[name] if name in self.names else self.index.get_level_values(name)
        column = self._wrapped.get_column(str(name))
        if self.library == "polars" and column.dtype in (nw.String, nw.Categorical, nw.Enum):
            # Encoding in polars avoids a Python string for each row. Private categories keep the codes dense.
            pl = nw.get_native_namespace(column)
            text = column.to_native().cast(pl.Categorical(categories := pl.Categories.random()))
            codes = text.to_physical().cast(pl.Int32).fill_null(-1).to_numpy()
            return pd.Series(pd.Categorical.from_codes(codes, categories.to_series().to_list()))
        values = pd.Series(
            column.to_list() if column.dtype in _WIDE_INTEGERS else column.to_numpy(), copy=False
        )
        zone = getattr(column.dtype, "time_zone", None)
        return values.dt.tz_localize("UTC").dt.tz_convert(zone) if zone else values

    def get_block(self, excluded: Sequence[Hashable] = ()) -> NDArray:
        """Return all columns but ``excluded`` as a 2-D array: a view where possible."""
        if self.index is None:
            block = self._wrapped.drop([str(name) for name in excluded])
            if not block.select((~ncs.numeric() & ~ncs.boolean()) | ncs.by_dtype(*_WIDE_INTEGERS)).columns:
                return block.to_numpy()
            return to_array(pd.DataFrame({name: self.get_column(name) for name in block.columns}))
        shallow_copy = self.native.copy(deep=False)
        for name in excluded:  # pandas 2 copies the other columns in drop and in a slice, but not in del
            del shallow_copy[name]
        return to_array(shallow_copy)

    def find_boolean_columns(self) -> pd.Index:
        """Return the names of the boolean columns."""
        if self.index is None:
            return pd.Index(self._wrapped.select(ncs.boolean()).columns)
        dtypes = self.native.dtypes
        return self.names[dtypes.isin(list(filter(is_bool_dtype, dtypes.unique()))).to_numpy()]

    def take_rows(self, rows: NDArray, names: Sequence[Hashable]) -> Frame:
        """Return these rows of these columns or index levels, with a default index."""
        if self.index is None:
            return Frame(self._wrapped[rows, [str(name) for name in names]].to_native())
        columns = {name: self.get_column(name) for name in names}
        taken = {
            name: pd.Series(c.array.take(rows), dtype=c.dtype, copy=False) for name, c in columns.items()
        }
        return Frame(pd.DataFrame(taken, index=pd.RangeIndex(len(rows)), copy=False))

    def append_rows(self, other: pd.DataFrame) -> Frame:
        """Append rows to a frame with a default index. Columns that ``other`` lacks are missing in them."""
        if self.index is None:
            columns = {name: _make_series(name, other[name], self.library) for name in other}
            rows = nw.from_dict({name: c.cast(self._wrapped.schema[name]) for name, c in columns.items()})
            return Frame(nw.concat([self._wrapped, rows], how="diagonal").to_native())
        columns = {}
        for name, column in self.native.items():
            values = other.get(name, None)
            if values is None:
                values = _make_nullable(column[:0]).reindex(other.index)
            elif isinstance(column.dtype, pd.CategoricalDtype):
                column = column.cat.add_categories(
                    pd.Index(values).dropna().difference(column.cat.categories)
                )
                values = values.astype(column.dtype)
            columns[name] = pd.concat([column, values], ignore_index=True) if len(column) else values
        return Frame(pd.DataFrame(columns))

    def mask_rows(self, is_masked: NDArray, names: Sequence[Hashable]) -> Frame:
        """Set these columns to missing where ``is_masked`` is true. Integers and booleans keep their kind."""
        if not is_masked.any():
            return self
        if self.index is None:
            is_kept = nw.new_series("is_kept", ~is_masked, backend=self._wrapped.implementation)
            masked = [nw.when(is_kept).then(nw.col(str(name))).alias(str(name)) for name in names]
            return Frame(self._wrapped.with_columns(masked).to_native())
        columns = {name: _make_nullable(self.native[name]).mask(is_masked) for name in names}
        return Frame(self.assign_columns(columns))

    def assign_columns(self, columns: Mapping[Hashable, Any]) -> Any:
        """Return a new native frame with these columns replaced or added."""
        if self.index is None:
            series = [_make_series(name, values, self.library) for name, values in columns.items()]
            return self._wrapped.with_columns(series).to_native()
        result = self.native.assign()  # the cheapest copy that is safe in this version of pandas
        for name, values in columns.items():
            result[name] = pd.Series(values, result.index, copy=False)
        return result

    def cast_dates(self, dates: pd.Index, name: Hashable) -> Any:
        """Cast dates to the type of column ``name`` (or of the index), so that a result joins to it."""
        if self.index is not None:
            dtype = (self.get_column(name) if self.has_name(name) else self.index).dtype
            return dates.astype(dtype) if dtype.kind == "M" and len(self) else dates
        series, dtype = _make_series(name, dates, self.library), self._wrapped.schema.get(str(name))
        if dtype == nw.Date and (dates != dates.normalize()).any():
            dtype = None
        is_same_kind = dtype and (dtype.is_temporal() if dates.dtype.kind == "M" else dtype.is_integer())
        return (series.cast(dtype) if dtype and is_same_kind else series).to_native()


def wrap_frame(data: Any) -> Frame | None:
    """Wrap a frame or Series. Return None for anything else, which is read as an array."""
    if nw.dependencies.is_polars_lazyframe(data):
        raise TypeError("The table is a LazyFrame. Pass table.collect().")
    is_frame = nw.dependencies.is_into_dataframe(data) or nw.dependencies.is_into_series(data)
    return Frame(data) if is_frame else None


def to_array(data: Any) -> NDArray:
    """Return pandas or array-like data as numbers or booleans if they are typed so, or else as objects."""
    if isinstance(data, np.ma.MaskedArray):
        return np.ma.filled(data.astype(float), np.nan)
    if not isinstance(data, pd.DataFrame | pd.Series | pd.Index):
        return np.asarray(data)
    dtypes = data.dtypes.unique() if isinstance(data, pd.DataFrame) else [data.dtype]
    if not all(is_numeric_dtype(dtype) and not is_complex_dtype(dtype) for dtype in dtypes):
        return data.astype(object).to_numpy()
    if len(dtypes) == 1 and isinstance(dtypes[0], np.dtype):
        return data.to_numpy()
    return data.to_numpy(np.float64, na_value=np.nan)


def from_columns(columns: Mapping[Hashable, Any], library: str) -> Any:
    """Build a native frame from arrays and pandas Indexes."""
    if library == "pandas":
        return pd.DataFrame(columns)
    return nw.from_dict(
        {str(name): _make_series(name, c, library) for name, c in columns.items()}
    ).to_native()


def from_block(
    values: NDArray, names: pd.Index, index: pd.Index | None, library: Any, date_column: tuple | None = None
) -> Any:
    """Build a native frame around a 2-D array. ``date_column`` is an extra (position, name, values)."""
    if library == "pandas":
        result = pd.DataFrame(values, index=index, columns=names, copy=False)
        if date_column:
            result.insert(*date_column)
        return result
    order = [str(name) for name in names.tolist()]
    wrapped = nw.from_numpy(values, schema=order, backend=library)
    if date_column:
        position, name, dates = date_column
        order.insert(position, str(name))
        wrapped = wrapped.with_columns(_make_series(name, dates, library))[:, order]
    return wrapped.to_native()


def to_series(values: NDArray, template: Frame) -> Any:
    """Build a native Series with the name and index of ``template``."""
    if template.index is not None:
        return pd.Series(values, index=template.index, name=template.series_name, copy=False)
    return _make_series(template.names[0], values, template.library).to_native()


def to_library(native: Any, library: str) -> Any:
    """Convert a native frame to pandas or polars. In polars, named index levels become columns."""
    frame = Frame(native)
    if frame.library == library:
        return native
    if frame.index is not None:
        native = frame.take_rows(np.arange(len(frame)), frame.list_names()).native
        for name, column in native.select_dtypes("datetimetz").items():
            native[name] = column.dt.tz_convert(_get_iana_zone(column.dt.tz))
    wrapped = nw.from_native(native, eager_only=True)
    return wrapped.to_pandas() if library == "pandas" else wrapped.to_polars()


def get_zone_name(zone: datetime.tzinfo) -> str:
    """Return a string that pandas parses to an equivalent time zone."""
    if match := re.fullmatch(r"tzfile\('(.*)'\)", str(zone)):
        return "dateutil/" + match[1].rpartition("zoneinfo/")[2]
    offset = zone.utcoffset(None)
    return str(zone if offset is None or hasattr(zone, "key") else datetime.timezone(offset))


def _get_iana_zone(zone: datetime.tzinfo) -> str:
    """Return the zone's name in the IANA database, as polars requires, or "UTC" if it has none."""
    name = get_zone_name(zone).removeprefix("dateutil/")
    if match := re.fullmatch(r"UTC([+-]\d\d):00", name):
        return f"Etc/GMT{-int(match[1]):+}"  # these names have the opposite sign
    return "UTC" if name.startswith(("UTC", "/", "tzlocal")) else name


def _make_nullable(column: pd.Series) -> pd.Series:
    return column.convert_dtypes() if column.dtype.kind in "biu" else column


def _make_series(name: Hashable, values: Any, library: Any) -> nw.Series:
    """Build a column outside pandas, without pyarrow."""
    if nw.dependencies.is_into_series(values) and not isinstance(values, pd.Series):
        return nw.from_native(values, series_only=True).alias(str(name))
    if isinstance(values.dtype, pd.PeriodDtype):
        values = pd.PeriodIndex(values).to_timestamp()
    if values.dtype.kind != "M":
        array = np.asarray(values)
        items = np.where(pd.isna(array), None, array).tolist() if array.dtype == object else array  # type: ignore[call-overload]
        return nw.new_series(str(name), items, backend=library)
    dates = pd.DatetimeIndex(values)
    series = nw.new_series(str(name), dates.to_numpy("M8[us]"), backend=library)
    return (
        series.dt.replace_time_zone("UTC").dt.convert_time_zone(_get_iana_zone(dates.tz))
        if dates.tz
        else series
    )
