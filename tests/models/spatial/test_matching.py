import numpy as np
import pytest
from scipy.spatial.distance import cdist

from zonewise.core.errors import InputError
from zonewise.models.spatial import matched_folds

CELLS = np.indices((40, 40)).reshape(2, -1).T * 250.0 + 125


def held_out_m(samples, fold):
    return np.where(fold[:, None] == fold, np.inf, cdist(samples, samples)).min(axis=1)


def test_even_samples_get_random_folds():
    draws = np.random.default_rng(0).uniform(0, 10_000, (10, 200, 2))
    found = [matched_folds(samples, CELLS) for samples in draws]
    # The test for clusters errs one time in twenty, and then only joins the closest pairs.
    assert sum(each.clusters is None for each in found) >= 8
    assert all((each.clusters or 200) > 150 for each in found)


def test_clustered_samples_are_held_out_as_far_away_as_the_map_is():
    random = np.random.default_rng(0)
    samples = np.repeat(random.uniform(0, 10_000, (20, 2)), 15, axis=0) + random.normal(
        0, 80, (300, 2)
    )
    wanted = np.median(cdist(CELLS, samples).min(axis=1))
    found = matched_folds(samples, CELLS)
    assert np.median(held_out_m(samples, found.fold)) == pytest.approx(wanted, rel=0.35)
    assert np.median(held_out_m(samples, random.integers(5, size=300))) < wanted / 10
    np.testing.assert_allclose(np.sort(found.held_out_m), np.sort(held_out_m(samples, found.fold)))


def test_repeats_share_a_fold_and_do_not_count_as_clusters():
    samples = np.tile(np.random.default_rng(0).uniform(0, 10_000, (200, 2)), (3, 1))
    found = matched_folds(samples, CELLS)
    np.testing.assert_array_equal(found.fold, np.tile(matched_folds(samples[:200], CELLS).fold, 3))
    with pytest.raises(InputError, match="at 2 places"):
        matched_folds(np.tile(samples[:2], (5, 1)), CELLS)
