"""Gap filling, harmonics and phenology against plain one-series computations."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from zonewise.core.errors import InputError
from zonewise.timeseries import differences, fill_gaps, harmonics, phenology

RNG = np.random.default_rng(0)
DAYS = np.sort(np.append(0, RNG.choice(np.arange(1, 245), 23, replace=False)))


def dated(values, days=DAYS):
    times = pd.Timestamp("2023-11-01") + pd.to_timedelta(days, unit="D")
    return xr.DataArray(np.atleast_2d(values), {"time": times}, ("zone", "time"))


def design(days, order):
    angles = np.outer(days, np.arange(1, order + 1)) * 2 * np.pi / 245
    return np.column_stack([np.ones(len(days)), np.cos(angles), np.sin(angles)])


def curve(fit, days):
    angles = xr.DataArray(days, dims="time") * fit["harmonic"] * 2 * np.pi / 245
    return fit["mean"] + (fit["amplitude"] * np.cos(angles - fit["phase"])).sum("harmonic")


def gappy(rows, share, seed=1):
    rng = np.random.default_rng(seed)
    values = rng.normal(0, 0.2, (rows, 7)) @ design(DAYS, 3).T + rng.normal(0.5, 0.02, (rows, 24))
    return np.where(rng.random(values.shape) < share, np.nan, values)


def test_filling_equals_numpy_interp_on_any_layout():
    values = gappy(50, 0.4)
    series = dated(values).expand_dims(band=["a"], axis=1).transpose("time", "band", "zone")
    filled = fill_gaps(series.isel(time=RNG.permutation(24)))
    assert filled.dims == series.dims
    for row, got in zip(values, filled.sel(band="a").T.values, strict=True):
        seen = ~np.isnan(row)
        np.testing.assert_allclose(got, np.interp(DAYS, DAYS[seen], row[seen]))


def test_long_gaps_and_empty_series_stay_missing():
    nan = np.nan
    series = dated([[nan, 1, nan, 3, nan, nan, 9, nan], [nan] * 8], [0, 30, 40, 50, 60, 70, 80, 90])
    expected = [[nan, 1, 2, 3, nan, nan, 9, 9], [nan] * 8]
    np.testing.assert_array_equal(fill_gaps(series, max_gap_days=25), expected)


def test_differences_of_unsigned_values_can_be_negative():
    assert differences(dated(np.uint16([5, 3, 4]), [0, 1, 2])).values.tolist() == [[-2, 1]]


@pytest.mark.parametrize("share", [0, 0.3, 0.7])
def test_harmonics_equal_least_squares_at_the_order_reached(share):
    values = gappy(200, share)
    values = values[~np.isnan(values).all(axis=1)]
    fit = harmonics(dated(values))
    assert share > 0.5 or (fit["order"] == 3).mean() > 0.95
    fitted = curve(fit, DAYS).transpose("zone", "time").values
    for row, got, order, rmse in zip(
        values, fitted, fit["order"].values, fit["rmse"].values, strict=True
    ):
        seen, terms = ~np.isnan(row), design(DAYS, int(order))
        expected = terms @ np.linalg.lstsq(terms[seen], row[seen])[0]
        np.testing.assert_allclose(got, expected, atol=1e-6)
        assert rmse == pytest.approx(np.sqrt(np.nanmean((row - expected) ** 2)), abs=1e-7)


@pytest.mark.parametrize("robust", [False, True])
def test_harmonics_are_never_wild(robust):
    rng = np.random.default_rng(2)
    values = rng.uniform(0, 1, (2000, 24))
    first = rng.integers(0, 24, (2000, 1))
    values[(np.arange(24) < first) | (np.arange(24) > first + rng.integers(0, 12, (2000, 1)))] = (
        np.nan
    )
    fitted = curve(harmonics(dated(values), robust=robust), np.arange(245))
    assert np.abs(fitted - 0.5).max(skipna=False) < 2


def test_two_cloudy_months_lower_the_order_and_no_value_gives_nan():
    months = np.arange(8) * 30
    values = np.tile(0.5 + 0.3 * np.cos(2 * np.pi * months / 245 - 2), (4, 1))
    values[1, [2, 5]], values[2, 1:], values[3] = np.nan, np.nan, np.nan
    fit = harmonics(dated(values, months))
    np.testing.assert_array_equal(fit["order"], [3, 2, 0, np.nan])
    np.testing.assert_allclose(fit["phase"][:2, 0], 2)
    np.testing.assert_allclose(fit["mean"], [0.5, 0.5, values[2, 0], np.nan])


def test_the_robust_fit_ignores_missed_clouds():
    days = np.arange(0, 245, 7)
    clean = 0.5 + 0.3 * np.cos(2 * np.pi * days / 245 - 3) + RNG.normal(0, 0.005, (30, 35))
    clean[:, [9, 16, 20]] -= 0.5
    plain, robust = (harmonics(dated(clean, days), robust=flag) for flag in (False, True))
    assert np.abs(robust["amplitude"][:, 0] - 0.3).max() < 0.01
    assert np.abs(plain["amplitude"][:, 0] - 0.3).min() > 0.03


def test_a_period_stands_at_its_middle():
    series = dated([1.0, np.nan, 5.0], [0, 10, 40])
    stops = series["time"] + pd.to_timedelta([10, 30, 20], unit="D").to_numpy()
    assert fill_gaps(series.assign_coords(time_stop=stops))[0, 1] == pytest.approx(1 + 4 * 20 / 45)


def test_phenology_of_a_triangle_with_a_gap_and_a_second_crop():
    days = [0, 40, 70, 100, 180, 200, 220]
    values = [[0.2, 0.2, np.nan, 0.8, 0.0, 0.6, 0.1], [0.3] * 7, [np.nan] * 7]
    season = phenology(dated(values, days)).to_dataframe()
    expected = {"start": 70, "peak": 100, "end": 140, "length": 70, "peak_value": 0.8}
    expected |= {"amplitude": 0.8, "integral": 30 * 0.65 + 40 * 0.6}
    assert season.loc[0].to_dict() == pytest.approx(expected)
    assert season.loc[1:, ["start", "peak", "integral"]].isna().all(axis=None)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: harmonics(dated(gappy(1, 0)).rename(time="date")), "dimension 'time'"),
        (lambda: harmonics(dated(gappy(1, 0)).to_dataset(name="mean")), "Give a DataArray"),
        (lambda: harmonics(dated(gappy(1, 0)), order=2.5), "whole number"),
        (lambda: harmonics(dated(gappy(1, 0)), period_days=0), "positive"),
        (lambda: phenology(dated(gappy(1, 0)), 50), "between 0 and 1"),
    ],
)
def test_bad_arguments_say_what_to_do(call, message):
    with pytest.raises(InputError, match=message):
        call()
