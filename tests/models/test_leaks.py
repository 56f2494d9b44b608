"""The reported score covers the whole procedure."""

from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier

from zonewise.models import ModelSettings, train

PAPER = {"learners": ["random_forest", "knn"], "trials": 1, "rounds": 1, "trees": 3}


def settings_for(effort, **more):
    options = PAPER if effort == "paper" else {"trees": 8}
    return ModelSettings(effort=effort, baselines=False, **options | more)


@pytest.mark.parametrize(
    ("effort", "balance"), [("quick", "smote"), ("default", "auto"), ("paper", "smote")]
)
def test_noise_scores_kappa_near_zero(effort, balance):
    """The class counts of the villages paper, whose own protocol gives noise a kappa of 0.8."""
    random = np.random.default_rng(0)
    labels = pd.Series(random.permutation(np.repeat(list("abcd"), [422, 170, 52, 21])))
    noise = pd.DataFrame(random.normal(size=(665, 30)))
    training = train(noise, labels, folds=3, settings=settings_for(effort, balance=balance))
    assert abs(training.metrics["kappa"]) < 0.08


def test_near_duplicates_fool_random_folds_but_not_ours():
    random = np.random.default_rng(0)
    cluster = np.repeat(np.arange(150), 5)
    features = pd.DataFrame(
        random.normal(size=(150, 10))[cluster] + random.normal(0, 0.01, (750, 10))
    )
    labels = pd.Series(random.integers(0, 3, 150)[cluster])
    xy = random.uniform(0, 50_000, (150, 2))[cluster] + random.normal(0, 40, (750, 2))
    settings = settings_for("default", learners=["lightgbm", "kernel_ridge"])
    assert train(features, labels, settings=settings).metrics["kappa"] > 0.9
    assert abs(train(features, labels, xy=xy, settings=settings).metrics["kappa"]) < 0.15


@pytest.mark.parametrize(("effort", "count"), [("default", 5), ("default", 2), ("paper", 2)])
def test_a_folds_predictions_ignore_its_own_labels(effort, count, fields):
    table, crop, _ = fields
    fold = np.arange(len(crop)) % count
    scrambled = crop.where(fold != 0, crop.to_numpy()[::-1])
    learners = ["lightgbm", "kernel_ridge"] if effort == "default" else ["knn", "decision_tree"]
    options = {"folds": fold, "settings": settings_for(effort, learners=learners)}
    options["ablations"] = {"no radar": ["雷达"]}
    first = train(table, crop, workers=1, **options)
    second = train(table, scrambled, workers=2, **options)
    for name, outputs in first.learner_predictions.items():
        assert outputs[fold == 0].equals(second.learner_predictions[name][fold == 0])
    assert not first.probabilities[fold == 1].equals(second.probabilities[fold == 1])
    if effort == "default":
        assert first.nested[0].equals(second.nested[0])


class Spy(DummyClassifier):
    """Records the clusters that it is asked about after training on some of their rows."""

    overlaps: ClassVar[list] = []

    def fit(self, X, y, groups=None):
        assert len(groups) == len(y)
        assert (X.index // 4 == X["cluster"]).all()
        self.seen_ = set(X["cluster"])
        return super().fit(X, y)

    def predict_proba(self, X):
        self.overlaps.append(self.seen_ & set(X["cluster"]))
        return super().predict_proba(X)


@pytest.mark.parametrize(("effort", "count"), [("default", 5), ("default", 3), ("paper", 2)])
def test_inner_folds_keep_blocks_whole(effort, count):
    random = np.random.default_rng(0)
    cluster = np.repeat(np.arange(30), 4)
    xy = random.uniform(0, 50_000, (30, 2))[cluster] + random.normal(0, 10, (120, 2))
    Spy.overlaps.clear()
    train(
        pd.DataFrame({"cluster": cluster}),
        cluster % 2,
        xy=xy,
        folds=count,
        settings=settings_for(effort, learners=["knn"]),
        members={"spy": Spy()},
    )
    assert len(Spy.overlaps) > 2 * count
    assert not any(Spy.overlaps)


def test_labels_and_folds_are_never_features(fields):
    table, crop, _ = fields
    table = table.assign(crop=crop, fold=np.arange(len(crop)) % 2)
    training = train(table, table["crop"], folds=table["fold"], settings=settings_for("quick"))
    assert not {"crop", "fold"} & set(training.model.columns)
