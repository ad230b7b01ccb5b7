"""Times to a target, on curves whose crossings are known."""

import time

import numpy as np
import pandas as pd
import pytest
import torch

from helpers import model_of, trainer_of
from reconbench.methods.base import LoopSettings
from reconbench.reporting.convergence import summary, summary_cells
from reconbench.scoring.claim import Claim
from reconbench.scoring.intervals import Estimate
from reconbench.scoring.verdicts import effect_of, verdict
from reconbench.training.checkpoints import Checkpoints
from reconbench.training.snapshots import Snapshots

EASE = np.random.default_rng(0).normal(0, 0.1, 100)  # how shapes differ, alike for every row


def curve(seconds, ious, noise=0.0):
    random, names = np.random.default_rng(seconds), [f"shape{n}" for n in range(100)]
    lines = [
        {
            "step": 10 * n,
            "seconds": at,
            "iou": iou + EASE - EASE.mean() + random.normal(0, noise, 100),
        }
        for n, (at, iou) in enumerate(zip(seconds, ious, strict=True), 1)
    ]
    labels = {"shape": names, "group": names, "category": "a", "seed": 0}
    return pd.concat(pd.DataFrame(labels | line) for line in lines)


SLOW = curve([100, 200, 300, 400], [0.5, 0.6, 0.71, 0.69])  # at 0.7 after 290.9 s


def test_the_table_has_the_first_crossing_of_the_best_less_a_hundredth():
    rows = {"slow": SLOW, "fast": curve([5, 10, 20], [0.6, 0.8, 0.65])}
    rows |= {"at once": curve([2, 4], [0.75, 0.8]), "never": curve([5, 10], [0.5, 0.6])}
    table = summary(rows)
    assert table.columns[:5].tolist() == [
        "method",
        "target_iou",
        "seconds_to_target",
        "speedup",
        "best_iou",
    ]
    seconds = np.array([3200 / 11, 7.5, 2, np.nan])
    np.testing.assert_allclose(table["target_iou"], 0.7)
    np.testing.assert_allclose(table["seconds_to_target"], seconds)
    np.testing.assert_allclose(table["speedup"], seconds[0] / seconds)
    np.testing.assert_allclose(table["steps_to_target"], [29, 15, 10, np.nan])
    # Every row is judged on the same shapes, so their differences cancel.
    np.testing.assert_allclose(table["speedup_low"][:3], table["speedup_high"][:3])
    assert summary_cells(table)[-1][:2] == ["never", "not reached"]


def test_noise_widens_the_interval_around_the_true_crossing():
    line = summary({"slow": SLOW, "fast": curve([5, 10], [0.6, 0.8], noise=0.1)}).iloc[1]
    assert 7 < line["seconds_to_target_low"] < 7.5 < line["seconds_to_target_high"] < 8


@pytest.mark.parametrize(
    ("ours", "theirs", "expected"),
    [
        (curve([1, 2], [0.6, 0.8]), curve([20, 40], [0.6, 0.8]), "holds"),
        (curve([1, 2], [0.6, 0.8]), curve([2, 4], [0.6, 0.8]), "fails"),
        (curve([1, 2], [0.6, 0.8]), curve([2, 4], [0.5, 0.6]), "undecided"),  # it stopped too soon
        (curve([1, 2], [0.6, 0.8]), curve([20, 40], [0.5, 0.6]), "holds"),
        (curve([1, 2], [0.5, 0.6]), curve([2, 4], [0.6, 0.8]), "fails"),
    ],
)
def test_a_tenfold_claim_counts_only_what_the_runs_show(ours, theirs, expected):
    claim = Claim(paper="", text="", better="ours", worse="theirs", metric="speedup", threshold=10)
    effect = effect_of(claim, {"ours": ours, "theirs": theirs, "slow": SLOW}, "slow")
    assert verdict(effect, claim.threshold) == expected


@pytest.mark.parametrize(("metric", "effect"), [("iou", 0.2), ("cd", -0.2)])
def test_a_higher_iou_and_a_lower_distance_are_better(metric, effect):
    rows = {"high": curve([1], [0.8]), "low": curve([1], [0.6])}
    rows = {name: each.assign(role="seen", cd=each["iou"]) for name, each in rows.items()}
    claim = Claim(paper="", text="", better="high", worse="low", metric=metric, role="seen")
    assert effect_of(claim, rows, "") == pytest.approx((effect,) * 3)


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [(0.1, 0.2, "holds"), (-0.2, -0.1, "fails"), (-0.1, 0.9, "undecided")],
)
def test_a_verdict_needs_the_whole_interval(low, high, expected):
    assert verdict(Estimate((low + high) / 2, low, high)) == expected


def test_snapshots_count_training_alone_and_survive_a_kill(store, tmp_path, monkeypatch):
    now = [0]
    monkeypatch.setattr(time, "thread_time", lambda: now[0])

    def train(killed_at):
        model = model_of("voxels32/ifnet", schedule={"steps": 16})

        def tick(module, inputs):
            now[0] += 1 if module.training else 100

        def progress(share, note):
            if share * 16 == killed_at:
                raise KeyboardInterrupt

        model.decoder.register_forward_pre_hook(tick)
        options = {"snapshots": Snapshots(tmp_path, 4), "progress": progress}
        options |= {"checkpoints": Checkpoints(tmp_path / "checkpoint.pt", interval_seconds=0)}
        settings = LoopSettings(validations=4, validation_views=2)
        trainer_of(model, store, tmp_path, settings=settings, **options).train()

    with pytest.raises(KeyboardInterrupt):
        train(killed_at=6)
    train(killed_at=None)
    model, seen = model_of("voxels32/ifnet"), {}
    for step, seconds in Snapshots(tmp_path).replay(model):
        seen[step] = seconds
        assert model.encoder.levels[0][-1].num_batches_tracked == torch.tensor(step)
    assert seen == {2: 1, 4: 3, 9: 7, 16: 14}  # less the first step of each process
