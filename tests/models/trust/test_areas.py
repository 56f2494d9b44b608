import json

import numpy as np
import pandas as pd
import pytest

from benchmarks.trust import checked_map, interval_coverage, simulated_set
from zonewise.core.errors import InputError, ZonewiseWarning
from zonewise.models.trust import assess, draw_sample

NAMES = ["deforestation", "forest gain", "stable forest", "stable non-forest"]


def olofsson_sample():
    counts = np.array([[66, 0, 5, 4], [0, 55, 8, 12], [1, 0, 153, 11], [2, 1, 9, 313]])
    pixels = np.array([200_000, 150_000, 3_200_000, 6_450_000])
    mapped, true = np.divmod(np.repeat(np.arange(16), counts.ravel()), 4)
    return pd.DataFrame(
        {
            "stratum": np.array(NAMES)[mapped],
            "reference": np.array(NAMES)[true],
            "stratum_area": 0.09 * pixels[mapped],
            "zone_area": 0.09,
            "chance": (counts.sum(axis=1) / pixels)[mapped],
        }
    )


def test_the_papers_worked_example():
    result = assess(olofsson_sample())
    found = result.classes.loc[NAMES]
    np.testing.assert_allclose(found["area"], [21_158, 11_686, 285_770, 581_386], atol=0.5)
    np.testing.assert_allclose(found["area_margin"], [6158, 3756, 15_510, 16_282], rtol=3e-4)
    np.testing.assert_allclose(found["users_accuracy"], [0.88, 0.73, 0.93, 0.96], atol=0.005)
    np.testing.assert_allclose(found["users_accuracy_margin"], [0.07, 0.1, 0.04, 0.02], atol=0.005)
    np.testing.assert_allclose(found["producers_accuracy"], [0.75, 0.85, 0.93, 0.96], atol=0.005)
    assert found["producers_accuracy_margin"].iloc[0] == pytest.approx(0.21, abs=0.005)
    assert result.overall[["accuracy", "accuracy_margin"]].round(2).tolist() == [0.95, 0.02]


def test_intervals_cover_with_zones_of_unequal_area():
    for (name, kind), held in interval_coverage(checked_map(4000), 300, 120).items():
        if kind == "interval":
            assert held.mean() > 0.9 and held.min() > 0.87, name


def test_each_zone_is_drawn_with_its_stated_chance():
    zones = checked_map(30).assign(predicted="one")
    samples = pd.concat([draw_sample(zones, 10, seed=seed) for seed in range(300)])
    seen = samples.groupby(level=0)["chance"].agg(["first", "size"])
    assert (seen["first"] == 1).any()
    np.testing.assert_allclose(seen["size"] / 300, seen["first"], atol=0.09)


def test_rare_classes_get_their_share_and_unmapped_zones_count():
    zones, _, _ = simulated_set(3000)
    zones["predicted"] = zones["label"].mask(zones.index < 20)
    sample = draw_sample(zones.to_crs(4326), 400)
    counts = sample["stratum"].value_counts()
    assert len(sample) == 400 and sample.index.is_unique and sample.crs == 4326
    assert counts["flax"] == 50 and counts["(not mapped)"] == 20
    result = assess(sample.assign(reference=zones["label"]))
    assert result.classes["area"].sum() == pytest.approx(3000 * 2.25, rel=0.002)


def test_checking_every_zone_gives_the_truth():
    zones = checked_map(200)
    found = assess(draw_sample(zones, 999).assign(reference=zones["truth"])).classes
    for column in ("area", "area_low", "area_high"):
        np.testing.assert_allclose(found[column], zones.groupby("truth")["area_ha"].sum())


def test_a_simple_random_sample_from_elsewhere_is_weighted_by_area():
    zones = checked_map(20_000)
    sample = zones.groupby("predicted").sample(frac=0.3, random_state=0)
    found = assess(sample, zones, reference="truth").overall
    right = zones["predicted"] == zones["truth"]
    assert (
        found["accuracy_low"] < np.average(right, weights=zones["area_ha"]) < found["accuracy_high"]
    )
    assert right.mean() < found["accuracy_low"]


def test_typed_references_survive_case_blanks_and_new_classes():
    sample = olofsson_sample()
    sample.loc[:3, "reference"] = [" Deforestation", "", None, "water"]
    with pytest.warns(ZonewiseWarning):
        result = assess(sample)
    assert list(result.classes.index) == [*NAMES, "water"]
    assert result.classes["area"].sum() == pytest.approx(900_000)
    assert "'water'" in result.notes[0] and result.notes[1].startswith("2 of the 640")
    json.dumps(result.to_dict(), allow_nan=False)


def test_a_sample_retyped_in_a_spreadsheet_gives_the_same_areas():
    sample = olofsson_sample()
    sample.loc[0, "reference"] = None
    retyped = sample.assign(reference=sample["reference"].str.replace(" ", "\xa0") + ".")
    retyped = retyped.fillna("n/a").rename(columns=lambda name: name.replace("_", " ").title())
    with pytest.warns(ZonewiseWarning, match="1 of the 640"):
        pd.testing.assert_frame_equal(assess(retyped).classes, assess(sample).classes)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda s: s[:0], "no rows"),
        (lambda s: s.assign(zone_area=np.inf), "have been changed"),
        (lambda s: s.assign(reference=""), "is empty"),
        (lambda s: s.drop(columns="chance"), "how it was drawn"),
        (lambda s: s.assign(chance=-1), "have been changed"),
        (lambda s: s.iloc[74:], "at least two"),
        (lambda s: s.assign(map_area=900_000).iloc[75:], "whole class"),
    ],
)
def test_unusable_samples_are_refused(change, message):
    with pytest.raises(InputError, match=message):
        assess(change(olofsson_sample()))


def test_unusable_maps_are_refused():
    with pytest.raises(InputError, match="at least 10"):
        draw_sample(checked_map(500), 9)
    with pytest.raises(InputError, match="not classes"):
        draw_sample(checked_map(500), column="area_ha")
