import numpy as np
import pandas as pd
import pytest
import xarray as xr

from zonewise.core.cube import make_cube
from zonewise.core.errors import InputError
from zonewise.core.periods import Period, split
from zonewise.timeseries import gpp, weather_series

SEASON = Period.of_days(pd.Timestamp("2023-06-01"), pd.Timestamp("2023-08-31"))
MONTHS = split(SEASON, "month")
ZONES = pd.Index(["07", "08"])
DAYS = pd.date_range("2023-05-01", "2023-09-30")
DAILY = pd.DataFrame({"Date": DAYS, "radiation_mj": 20.0, "Tmin": 16.0, "Tmax": 28.0})
# 600 MJ/m², EVI 0.6, 25 °C, LSWI 0.3 against a highest of 0.4.
JUNE = 290.589


def june_to_august(weather):
    values = np.tile([[0.6, 0.3], [np.nan, 0.4], [0.05, 0.2]], (2, 1, 1))
    means = make_cube({"mean": values}, ZONES, MONTHS, ["EVI", "LSWI"])["mean"]
    return gpp(means.sel(band="EVI"), means.sel(band="LSWI"), weather).transpose("zone", "time")


def era5_cube():
    bands = ["surface_solar_radiation_downwards_sum", "temperature_2m_min", "temperature_2m_max"]
    return make_cube({"mean": np.tile([600e6, 289.15, 301.15], (2, 3, 1))}, ZONES, MONTHS, bands)


@pytest.mark.parametrize(
    "weather",
    [
        DAILY,
        DAILY.drop(index=[33, 34, 50]).sample(frac=1, random_state=0),
        DAILY.assign(radiation_mj=DAILY["radiation_mj"].mask(DAILY.index == 40, -999)),
        pd.DataFrame({"month": ["2023-06", "2023-07", "2023-08"], "srad": 600, "temp": 25}),
        pd.DataFrame({"date": ["2023-06-15", "2023-07-15", "2023-08-15"], "rs": 20, "temp": 25}),
        era5_cube(),
    ],
)
def test_the_worked_case_from_every_form_of_weather(weather):
    found = june_to_august(weather_series(weather))
    np.testing.assert_allclose(found, [[JUNE, np.nan, 0]] * 2, atol=1e-3)


def test_each_zone_gets_its_own_weather():
    table = pd.concat([DAILY.assign(farm="08", radiation_mj=10.0), DAILY.assign(farm="99")])
    found = june_to_august(weather_series(table, {"id": "farm"}))
    np.testing.assert_allclose(found[:, 0], [np.nan, JUNE / 2], atol=1e-3)


def test_frost_stops_growth_and_a_month_without_weather_is_missing():
    evi = xr.DataArray([0.6, 0.6], {"time": pd.to_datetime(["2023-09-15", "2023-10-15"])})
    found = gpp(evi, None, weather_series(DAILY.assign(Tmin=-9.0, Tmax=-3.0)))
    np.testing.assert_array_equal(found, [0, np.nan])


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (DAILY.assign(radiation_mj=230.0), "W/m²"),
        (DAILY.assign(Tmin=60.0, Tmax=85.0), "Convert it to °C"),
        (DAILY.drop(columns="Tmax"), "needs radiation and temperature"),
        (pd.concat([DAILY, DAILY]), "several rows for 2023-05-01"),
        (DAILY.assign(Date=DAYS - pd.DateOffset(years=1)), "that season's weather"),
    ],
)
def test_unusable_weather_is_refused(table, message):
    with pytest.raises(InputError, match=message):
        june_to_august(weather_series(table))
