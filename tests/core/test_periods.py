from datetime import date, timedelta
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from zonewise.core.periods import Period, split


@pytest.mark.parametrize(
    ("step", "starts"),
    [
        ("month", "12-14 01-01 02-01"),
        ("2 months", "12-14 02-01"),
        ("dekad", "12-14 12-21 01-01 01-11 01-21 02-01"),
        ("16 Days", "12-14 12-30 01-15 01-31"),
        ("season", "12-14"),
    ],
)
def test_steps(step, starts):
    season = Period.of_days(date(2019, 12, 14), date(2020, 2, 5))
    assert " ".join(f"{period.start:%m-%d}" for period in split(season, step)) == starts


@given(
    st.dates(date(2000, 1, 1), date(2030, 1, 1)),
    st.integers(0, 800),
    st.sampled_from(["week", "dekad", "month", "quarter", "year"]),
)
def test_periods_tile_their_season(first, days, step):
    season = Period.of_days(first, first + timedelta(days))
    periods = split(season, step)
    assert (periods[0].start, periods[-1].stop) == (season.start, season.stop)
    assert all(one.start < one.stop == other.start for one, other in pairwise(periods))
