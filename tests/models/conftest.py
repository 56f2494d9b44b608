import numpy as np
import pandas as pd
import pytest


def simulate_fields(rows=120, seed=0):
    """Simulated fields whose crop follows two columns, in a table with everything awkward."""
    random = np.random.default_rng(seed)
    crop = random.choice(["小麦", "maize", '<b>&"=1+1'], rows, p=[0.5, 0.3, 0.2])
    table = pd.DataFrame(
        {
            'NDVI {"peak"}, [0:1]': (crop == "maize") + random.normal(0, 0.2, rows),
            "雷达": 1000 * ((crop == "小麦") + random.normal(0, 0.2, rows)),
            7: random.normal(size=rows),
            "soil": random.choice(["clay", "sand", None], rows),
            "sown": pd.Timestamp("2023-03-01") + pd.to_timedelta(random.integers(0, 60, rows), "D"),
            "irrigated": pd.array(random.choice([True, False, None], rows), "boolean"),
        },
        index=pd.Index([f"f{number}" for number in range(rows)], name="field"),
    )
    table.iloc[::9, 2] = np.nan
    table.iloc[1, 2] = np.inf
    return table, pd.Series(crop, table.index, name="crop"), random.uniform(0, 9000, (rows, 2))


@pytest.fixture(scope="session")
def make_fields():
    return simulate_fields


@pytest.fixture
def fields():
    return simulate_fields()
