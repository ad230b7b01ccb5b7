"""95% intervals contain the true value about 95% of the time, however few the units are."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from reconbench.scoring import intervals
from reconbench.scoring.intervals import estimate, paired_difference, simulate_means

TRIAL_COUNT = 200
MIN_COVERAGE = 0.92  # two standard errors below 0.95, for that many trials


def make_scores(values, categories=None):
    """`values` is [shapes, seeds]."""
    shapes, seeds = np.indices(np.shape(values)).reshape(2, -1)
    category = 0 if categories is None else np.array(categories)[shapes]
    columns = {"shape": shapes, "group": shapes, "category": category, "seed": seeds}
    return pd.DataFrame(columns | {"psnr": np.ravel(values)})


@pytest.mark.parametrize("scene_count", [2, 4, 6])
def test_a_few_scenes_get_students_interval(scene_count):
    first, second = np.random.default_rng(0).normal(20, 1, (2, scene_count, 1))
    actual = estimate(make_scores(first), "psnr")
    assert actual[1:] == pytest.approx(stats.ttest_1samp(first.ravel(), 0).confidence_interval())
    actual = paired_difference(make_scores(first), make_scores(second), "psnr")
    expected = stats.ttest_rel(first.ravel(), second.ravel()).confidence_interval()
    assert actual[1:] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("categories", "seed_count", "seed_std"),
    [("aaaa", 1, 0), ("aabbbcccccc", 1, 0), ("abcc", 1, 0), ("a" * 30, 3, 1), ("aaaaa", 2, 0.5)],
    ids=["4 scenes", "3 classes", "single shapes", "3 seeds", "5 scenes and 2 seeds"],
)
def test_intervals_cover_the_true_mean(categories, seed_count, seed_std):
    rng, shape_count, covered_count = np.random.default_rng(0), len(categories), 0
    scores = make_scores(np.zeros((shape_count, seed_count)), list(map(ord, categories)))
    for _ in range(TRIAL_COUNT):
        values = 20 + rng.normal(size=(shape_count, 1)) + rng.normal(0, seed_std, seed_count)
        scores["psnr"] = (values + rng.normal(0, 0.3, values.shape)).ravel()
        _, low, high = estimate(scores, "psnr", "classes")
        covered_count += low < 20 < high
    assert covered_count >= MIN_COVERAGE * TRIAL_COUNT


def test_a_row_with_one_run_adds_no_error_over_seeds():
    seed_effects = np.array([0.0, 1.0, 3.0])
    trained, reference = make_scores(np.tile(seed_effects, (5, 1))), make_scores(np.zeros((5, 1)))
    expected = stats.ttest_1samp(seed_effects, 0).confidence_interval()
    assert paired_difference(trained, reference, "psnr")[1:] == pytest.approx(expected)


def test_an_interval_stays_within_its_metrics_range():
    scores = make_scores([[0.1], [0.9], [1.0]]).rename(columns={"psnr": "fs"})
    assert estimate(scores, "fs")[1:] == (0, 1)


def test_simulated_means_of_a_few_seeds_span_students_interval():
    seed_effects = np.array([0.0, 1.0, 3.0])
    draws = simulate_means(make_scores(np.tile(seed_effects, (5, 1))), "psnr")[1:]
    expected = stats.ttest_1samp(seed_effects, 0).confidence_interval()
    assert np.quantile(draws, intervals.QUANTILES) == pytest.approx(expected, abs=0.3)
