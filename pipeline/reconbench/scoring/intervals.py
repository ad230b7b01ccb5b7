"""Means with 95% intervals over groups of shapes and over training seeds.

A percentile bootstrap follows the skew of the scores, but is far too narrow for a few scenes,
groups or seeds. Student's t interval on the jackknife's standard error stays valid for those, but
is symmetric. Each end of an interval is therefore the wider of the two.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from reconbench.digests import random_stream
from reconbench.scoring.scales import SCALES

RESAMPLES = 2000
QUANTILES = (0.025, 0.975)


class Estimate(NamedTuple):
    mean: float
    low: float
    high: float


class _Totals(NamedTuple):
    """One column of scores by group and seed. Near-duplicates share a group."""

    sums: np.ndarray  # [G, S]
    counts: np.ndarray  # [G, S]
    strata: np.ndarray  # [G, K], one-hot: the classes, or one stratum for a mean over shapes


class _Variation(NamedTuple):
    """A mean and how it varies."""

    mean: float
    resamples: np.ndarray  # [RESAMPLES]
    group_errors: np.ndarray  # [G]; their norm is the jackknife's standard error over groups
    seed_errors: np.ndarray  # [S]; the same over seeds
    group_quantile: float  # of Student's t, for `group_errors`


def estimate(scores: pd.DataFrame, column: str, averaging: str = "shapes") -> Estimate:
    """`scores` has one line per shape and seed, with `shape`, `group`, `category` and `seed`."""
    if scores.empty:
        return Estimate(np.nan, np.nan, np.nan)
    variation = _measure_variation(scores, column, averaging)
    mean, low, high = _make_interval(variation, _compute_seed_margin(variation.seed_errors))
    scale = SCALES[column]
    if scores[column].between(scale.low, scale.high).all():
        low, high = np.clip([low, high], scale.low, scale.high).tolist()
    return Estimate(mean, low, high)


def paired_difference(
    first: pd.DataFrame, second: pd.DataFrame, column: str, averaging: str = "shapes"
) -> Estimate:
    """First less second, paired by shape and, if both have the same seeds, by seed.

    Runs with one seed are related: they may share a sketch network or a starting model.
    """
    if set(first["shape"]) != set(second["shape"]):
        raise ValueError("paired rows must be scored on the same shapes")
    if first.empty:
        return Estimate(np.nan, np.nan, np.nan)
    a, b = (_measure_variation(scores, column, averaging) for scores in (first, second))
    if set(first["seed"]) == set(second["seed"]):
        seed_margin = _compute_seed_margin(a.seed_errors - b.seed_errors)
    else:
        seed_margin = np.hypot(
            _compute_seed_margin(a.seed_errors), _compute_seed_margin(b.seed_errors)
        )
    difference = a._replace(
        mean=a.mean - b.mean,
        resamples=a.resamples - b.resamples,
        group_errors=a.group_errors - b.group_errors,
    )
    return _make_interval(difference, seed_margin)


def simulate_means(scores: pd.DataFrame, column: str) -> np.ndarray:
    """Return the mean over shapes and then `RESAMPLES` draws whose middle 95% is its t interval.

    Each group and seed gets the same random multipliers in every call, so that draws are paired
    and any function of several means has an interval. One group gives no draws.
    """
    mean, _, group_errors, seed_errors, quantile = _measure_variation(scores, column, "shapes")
    if len(group_errors) < 2:
        return np.array([mean])
    errors = _draw_multipliers(len(group_errors), "groups") @ group_errors * quantile
    seed_quantile = _get_t_quantile(len(seed_errors) - 1)
    errors += _draw_multipliers(len(seed_errors), "seeds") @ seed_errors * seed_quantile
    return np.r_[mean, mean + errors / ndtri(QUANTILES[1])]


def _make_interval(variation: _Variation, seed_margin: float) -> Estimate:
    mean = float(variation.mean)
    if len(variation.group_errors) < 2:  # one group says nothing about how groups vary
        return Estimate(mean, np.nan, np.nan)
    # Banerjee's sum of two t margins, which is valid whichever source of error is the larger.
    group_margin = variation.group_quantile * np.linalg.norm(variation.group_errors)
    margin = np.hypot(group_margin, seed_margin)
    low, high = np.quantile(variation.resamples, QUANTILES)
    return Estimate(mean, float(min(low, mean - margin)), float(max(high, mean + margin)))


def _compute_seed_margin(seed_errors: np.ndarray) -> float:
    return float(_get_t_quantile(len(seed_errors) - 1) * np.linalg.norm(seed_errors))


def _get_t_quantile(degrees_of_freedom: float) -> float:
    return float(stdtrit(max(degrees_of_freedom, 1), QUANTILES[1]))


def _measure_variation(scores: pd.DataFrame, column: str, averaging: str) -> _Variation:
    totals = _sum_by_group_and_seed(scores, column, averaging)
    group_count, seed_count = totals.sums.shape
    group_weights, seed_weights = _weights(group_count, "groups"), _weights(seed_count, "seeds")
    sums, counts = (
        (group_weights * (seed_weights @ table.T)) @ totals.strata for table in totals[:2]
    )
    means = _average_strata(sums, counts)
    by_group = (table.sum(axis=1)[:, None] * totals.strata for table in totals[:2])
    by_seed = (table.T @ totals.strata for table in totals[:2])

    # Satterthwaite's degrees of freedom, for strata that weigh alike and whose groups vary alike.
    sizes = totals.strata.sum(axis=0)
    freedom = np.sum(1 / sizes) ** 2 / np.sum(1 / sizes**2 / np.maximum(sizes - 1, 1))
    quantile = _get_t_quantile(min(freedom, group_count - 1))
    group_errors, seed_errors = _run_jackknife(*by_group), _run_jackknife(*by_seed)
    return _Variation(means[0], means[1:], group_errors, seed_errors, quantile)


def _sum_by_group_and_seed(scores: pd.DataFrame, column: str, averaging: str) -> _Totals:
    group = pd.factorize(scores["group"], sort=True)[0]
    seed = pd.factorize(scores["seed"], sort=True)[0]
    sums, counts = np.zeros((2, group.max() + 1, seed.max() + 1))
    np.add.at(sums, (group, seed), scores[column].to_numpy(float))
    np.add.at(counts, (group, seed), 1)
    stratum = np.zeros(len(sums), int)
    if averaging == "classes":
        stratum[group] = pd.factorize(scores["category"], sort=True)[0]
    # A class has no stratum of its own if all its groups span other classes too.
    stratum = np.unique(stratum, return_inverse=True)[1]
    return _Totals(sums, counts, np.eye(stratum.max() + 1)[stratum])


def _run_jackknife(sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Compute each unit's error [N] by leaving it out, from its `sums` and `counts` [N, K]."""
    if (unit_count := len(sums)) < 2:
        return np.zeros(unit_count)
    means = _average_strata(sums.sum(axis=0) - sums, counts.sum(axis=0) - counts)
    return (means.mean() - means) * np.sqrt((unit_count - 1) / unit_count)


def _average_strata(sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Average the means of the non-empty strata: [N, K] → [N]."""
    return (sums / np.maximum(counts, 1)).sum(axis=1) / (counts > 0).sum(axis=1)


@cache
def _draw_multipliers(count: int, name: str) -> np.ndarray:
    """Draw standard normal values [RESAMPLES, count]."""
    return random_stream("multipliers", name).standard_normal((RESAMPLES, count))


@cache
def _weights(count: int, name: str) -> np.ndarray:
    """[1 + RESAMPLES, count]: how often each item is drawn. The first line is the sample itself."""
    draws = random_stream("bootstrap", name).multinomial(count, [1 / count] * count, RESAMPLES)
    return np.vstack([np.ones(count), draws])
