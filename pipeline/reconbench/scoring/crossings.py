"""When a training curve first reaches a target IoU.

A curve has one line per snapshot, seed and shape, with `step`, `seconds` and `iou`.
"""

import numpy as np
import pandas as pd

from reconbench.scoring.intervals import QUANTILES, Estimate, simulate_means

SHORTFALL = 0.01  # of the target, below the pacemaker's best


class Race:
    """Arrays here hold the sample itself and then each resample, which has its own target."""

    def __init__(self, pacemaker: pd.DataFrame) -> None:
        self.targets = _ious(pacemaker).max(axis=0) - SHORTFALL

    def crossings(self, curve: pd.DataFrame, unit: str = "seconds") -> np.ndarray:
        """Interpolated between snapshots, and infinite where the target is never reached."""
        ious, clock = _ious(curve), mean_curve(curve)[unit].to_numpy(float)
        reached, draws = ious >= self.targets, np.arange(len(self.targets))
        after = reached.argmax(axis=0)
        before = np.maximum(after - 1, 0)
        rise = np.maximum(ious[after, draws] - ious[before, draws], 1e-12)
        share = np.clip((self.targets - ious[before, draws]) / rise, 0, 1)
        crossed = clock[before] + share * (clock[after] - clock[before])
        return np.where(reached.any(axis=0), crossed, np.inf)

    def time(self, curve: pd.DataFrame, unit: str = "seconds") -> Estimate:
        crossings = self.crossings(curve, unit)
        return _estimate(crossings[0], crossings[1:], crossings[1:])

    def speedup(self, fast: pd.DataFrame, slow: pd.DataFrame) -> Estimate:
        """Of a run that stops short, all that is known is that it needs longer than it had."""
        ours, theirs = self.crossings(fast), self.crossings(slow)
        our_run, their_run = (mean_curve(each)["seconds"].max() for each in (fast, slow))
        at_least = np.minimum(theirs, their_run) / ours
        at_most = theirs / np.minimum(ours, our_run)
        mean = at_least[0] if np.isfinite([ours[0], theirs[0]]).all() else np.nan
        return _estimate(mean, at_least[1:], at_most[1:])


def mean_curve(curve: pd.DataFrame) -> pd.DataFrame:
    return curve.groupby("step")[["seconds", "iou"]].mean().reset_index()


def _ious(curve: pd.DataFrame) -> np.ndarray:
    """[snapshots, 1 + resamples]. Every curve gets the same draws of shapes."""
    return np.array([simulate_means(snapshot, "iou") for _, snapshot in curve.groupby("step")])


def _estimate(mean: float, lows: np.ndarray, highs: np.ndarray) -> Estimate:
    """What is unbounded is left blank."""
    ends = (
        np.quantile(draws, share, method="nearest") if len(draws) else np.nan
        for draws, share in zip((lows, highs), QUANTILES, strict=True)
    )
    return Estimate(*(float(each) if np.isfinite(each) else np.nan for each in (mean, *ends)))
