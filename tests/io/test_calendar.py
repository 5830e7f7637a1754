import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skstockout._io import Columns, read_table


def read_input(dates, schema=None):
    return read_table(pd.DataFrame({"ds": dates, "y": np.arange(len(dates))}), Columns(), schema=schema)


@pytest.mark.parametrize("zone", [None, "Europe/London"])
@pytest.mark.parametrize(
    ("freq", "per_year"),
    [
        ("15min", 35064),
        ("h", 8766),
        ("D", 365.25),
        ("2D", 365.25 / 2),
        ("W-WED", 365.25 / 7),
        ("W-SUN", 365.25 / 7),
        ("4W", 365.25 / 28),
        ("MS", 12),
        ("ME", 12),
        ("QE", 4),
        ("YS", 1),
    ],
)
def test_steps_gaps_and_single_later_or_earlier_dates(freq, per_year, zone):
    dates = pd.date_range("2024-03-20", periods=30, freq=freq, tz=zone)
    table = read_input(dates[5:20].delete(3))
    assert table.dates.tolist() == dates[5:20].tolist()
    assert_array_equal(table.panel.sales, [[0, 1, 2, np.nan, *range(3, 14)]])
    assert_array_equal(table.panel.has_row, [np.arange(15) != 3])
    assert table.panel.periods_per_year == pytest.approx(per_year)
    assert table.write(table.panel.sales + 1).y.tolist() == list(range(1, 15))
    for position in (0, 29):
        panel = read_input(dates[[position]], table.schema).panel
        assert (panel.start, panel.clock.tolist()) == (position - 5, [position - 5])


@pytest.mark.parametrize("day", ["2024-03-30", "2024-10-26"])
def test_hours_across_daylight_saving(day):
    dates = pd.date_range(day, periods=72, freq="h", tz="Europe/Paris")
    table = read_input(dates)
    assert_array_equal(table.panel.sales, [np.arange(72)])
    assert_array_equal(table.panel.clock % 24, dates.hour)
    panel = read_input(dates[60:].tz_convert("UTC"), table.schema).panel
    assert (panel.start, panel.clock[0] % 24) == (60, dates[60].hour)
    in_polars = pl.DataFrame({"ds": pl.from_pandas(dates), "y": range(72)})
    assert_array_equal(read_table(in_polars, Columns()).panel.clock % 24, dates.hour)


def test_local_days_exported_in_utc():
    dates = pd.date_range("2024-03-25", periods=14, tz="Europe/Paris").tz_convert("UTC")
    assert_array_equal(read_input(dates).panel.sales, [np.arange(14)])


def test_trading_days_use_a_daily_calendar():
    dates = pd.bdate_range("2024-01-01", periods=10)
    table = read_table(pd.Series(1, dates), Columns())
    assert table.panel.has_row.tolist() == [[True] * 5 + [False] * 2 + [True] * 5]


def test_opening_hours_are_not_gaps():
    hours = pd.date_range("2024-01-01", periods=48, freq="h")
    table = read_table(pd.Series(1, hours[(hours.hour >= 9) & (hours.hour < 17)]), Columns())
    assert table.panel.has_row.tolist() == [[True] * 8 + [False] * 16 + [True] * 8]


def test_wide_table_with_a_missing_date():
    X = pd.DataFrame({"a": [3, 0, 1], "b": 2}, pd.to_datetime(["2024-01-04", "2024-01-01", "2024-01-02"]))
    table = read_table(X, Columns())
    assert_array_equal(table.panel.sales, [[0, 1, np.nan, 3], [2, 2, np.nan, 2]])
    assert table.panel.has_row.tolist() == [[True, True, False, True]] * 2
    pd.testing.assert_frame_equal(table.write(table.panel.sales), X.astype(float))


def test_period_numbers():
    table = read_input([5, 7, 8])
    assert_array_equal(table.panel.sales, [[0, np.nan, 1, 2]])
    assert table.dates.tolist() == [5, 6, 7, 8]
    assert table.panel.periods_per_year is table.panel.time_of_year is None
    assert read_input([11.0], table.schema).panel.start == 6


def test_monthly_formats_are_equivalent():
    months = pd.period_range("2023-01", periods=14, freq="M")
    for dates in (months, months.astype(str), months.to_timestamp(), months.to_timestamp(how="end")):
        panel = read_input(dates).panel
        assert_array_equal(panel.sales, [np.arange(14)])
        assert_allclose(panel.time_of_year, (np.arange(14) % 12 + 0.5) / 12, atol=0.007)


def test_time_of_year_is_at_midday():
    assert_allclose(read_input(["2023-12-31", "2024-01-01"]).panel.time_of_year, [364.5 / 365, 0.5 / 366])


DAILY = pd.date_range("2024-01-01", periods=20)
WEEKLY = pd.date_range("2024-01-01", periods=20, freq="7D")


@pytest.mark.parametrize(
    ("dates", "message"),
    [
        (
            ["01/02/2024", "02/02/2024"],
            r"'ds' has '01/02/2024' in row 0.*to_datetime\(table\['ds'\], format=",
        ),
        (["2024-01-01", "2024-02-30"], "'2024-02-30' in row 1"),
        ([20240131, 20240132], "20240132 in row 1"),
        (["2024-01-01", None], "no date in row 1"),
        ([202352, 202401], "month or a week"),
        ([45_292, 45_293], "45292 in row 0.*spreadsheet's date.*origin='1899-12-30'"),
        ([1.5, 2.5], "whole"),
        ([1_704_067_200, 1_704_153_600], "unit='s'"),
        (["2024-03-31T01:00+01:00", "2024-03-31T03:00+02:00"], "utc=True"),
        ([*DAILY.astype(str), "1900-01-01"], "1900-01-01 in row 20.*stray"),
        ([*DAILY.astype(str), "9999-12-31"], "9999-12-31'? in row 20"),
        (np.array([*DAILY.astype(str), "9999-12-31"], "M8[s]"), "9999-12-31 in row 20.*stray"),
        ([1, 2, 3, 9_999_999], "9999999 in row 3.*stray"),
        (DAILY[0] + pd.to_timedelta([0, 61, 200, 4007], unit="s"), "row 1.*single sales.*freq='h'"),
        ([*WEEKLY, pd.Timestamp("2024-01-09")], "2024-01-09 in row 20.*7 days"),
        ([*DAILY, pd.Timestamp("2024-01-09 13:00")], "13:00:00 in row 20.*off the calendar"),
        (pd.date_range("2023-01-01", periods=18, freq="BME"), "freq='MS'"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*mixed time zones:FutureWarning")
def test_invalid_dates_raise(dates, message):
    with pytest.raises(ValueError, match=message):
        read_input(dates)


@pytest.mark.parametrize(
    ("fitted", "later", "message"),
    [
        (WEEKLY, ["2024-06-04"], "2024-06-04 in row 0.*7 days"),
        (DAILY, ["2024-06-04 12:00"], "off the calendar"),
        (["2024-01-31", "2024-02-29"], ["2024-03-01"], "1 month"),
        (DAILY, [21], "has dates"),
        (DAILY.tz_localize("Asia/Tokyo"), DAILY, r"tz_localize\('Asia/Tokyo'\)"),
    ],
)
def test_later_date_off_the_fitted_calendar(fitted, later, message):
    schema = read_input(fitted).schema
    with pytest.raises(ValueError, match=message):
        read_input(later, schema)


def test_grid_over_the_limit_raises():
    X = pd.DataFrame({"unique_id": np.arange(30_000), "ds": np.arange(30_000), "y": 0})
    with pytest.raises(ValueError, match="30,000 periods for 30,000 series, over the limit of 50,000,000"):
        read_table(X, Columns())


def test_later_period_numbers_may_be_in_the_spreadsheet_date_range():
    table = pd.DataFrame({"ds": np.arange(32_870, 32_880), "y": 1})
    schema = read_table(table, Columns()).schema
    assert read_table(table[-2:], Columns(), schema=schema).panel.start == 8


def test_time_of_month_is_at_midday():
    assert_allclose(read_input(["2024-02-29", "2024-03-01"]).panel.time_of_month, [28.5 / 29, 0.5 / 31])
    assert read_input([1, 2]).panel.time_of_month is None


def test_sparse_table_near_the_limit_raises():
    X = pd.DataFrame({"unique_id": np.arange(20_000), "ds": np.arange(20_000), "y": 0})
    with pytest.raises(ValueError, match="limit of 50,000,000 cells for 20,000 values"):
        read_table(X, Columns())
