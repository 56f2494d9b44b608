"""Tables that break other tools, from the file to the report."""

import html

import numpy as np
import pandas as pd

import zonewise
from zonewise.models.settings import LEARNERS

COLUMNS = ["面积", "area, km2", "b[1]", "a<b"]
QUICK = {"effort": "quick", "trees": 10, "baselines": False}


def fit(folder, labels, **settings):
    """Fit a table in which every column tells the class; return the result and its report."""
    codes = pd.factorize(pd.Series(labels).str.strip().str.lower())[0]
    values = codes[:, None] + np.random.default_rng(0).normal(0, 0.3, (len(labels), 4))
    pd.DataFrame(values, columns=COLUMNS).assign(crop=labels).to_csv(folder / "t.csv", index=False)
    result = zonewise.fit(folder / "t.csv", "crop", folder / "out", **QUICK | settings)
    return result, (folder / "out" / "report.html").read_text(encoding="utf-8")


def test_every_learner_takes_odd_column_names_and_the_report_shows_them_as_text(tmp_path):
    result, page = fit(tmp_path, ["wheat", "maize"] * 40, learners=LEARNERS, folds=2, trees=25)
    members = [row for row in result.metrics["comparison"] if row["role"] == "member"]
    assert {row["name"] for row in members} == set(LEARNERS)
    assert min(row["accuracy"] for row in members) > 0.8
    assert all(html.escape(name) in page for name in COLUMNS)
    assert "a<b" not in page


def test_smote_in_five_folds_runs_with_a_class_of_three_and_names_it(tmp_path):
    labels = ["wheat"] * 50 + ["maize"] * 50 + ["hops"] * 3
    result, page = fit(tmp_path, labels, balance="smote", folds=5)
    assert result.zones["predicted"].notna().all() and result.zones["fold"].nunique() == 5
    assert "hops (3)" in page


def test_the_report_says_which_spellings_are_one_class(tmp_path):
    result, page = fit(tmp_path, ["Wheat", "Wheat", "wheat ", "maize"] * 10)
    assert set(result.zones["label"]) == {"Wheat", "maize"}
    assert "are one class, 'Wheat'" in html.unescape(page)
