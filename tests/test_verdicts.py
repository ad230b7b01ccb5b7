"""A verdict is no firmer than its seeds allow, and follows the direction of its metric."""

from typing import get_args

import numpy as np
import pandas as pd
import pytest

from reconbench.csv_files import write_csv
from reconbench.records import RecordWriter
from reconbench.reporting import scene_tables
from reconbench.reporting.captions import Context
from reconbench.reporting.published import published_for
from reconbench.reporting.scores import Scored
from reconbench.scoring.claim import Claim
from reconbench.scoring.protocols import METRICS
from reconbench.scoring.scales import SCALES
from reconbench.stages import claims
from reconbench.stages.runner import Running

CONTEXT = Context(
    **dict.fromkeys(["title", "note", "data", "split", "split_digest", "preset"], ""),
    protocol="gin",
    changed=[],
    samples=100,
)


def judge_claim(directory, seed_counts, gap=0.1, metric="cd"):
    """Claim that the first row of `seed_counts` is better. Its scores are lower by `gap`."""
    rows = {}
    for index, (name, seed_count) in enumerate(seed_counts.items()):
        labels = {"shape": list("abcd"), "group": list("abcd"), "category": "a", "role": "seen"}
        scores = pd.DataFrame(labels | {metric: np.linspace(0.3, 0.5, 4) + index * gap})
        write_csv(path := directory / f"{index}.csv", scores)
        rows[name] = [Scored(seed=seed, scores=path) for seed in range(seed_count)]
    better, worse = rows
    claim = Claim(paper="p", text="t", better=better, worse=worse, role="seen", metric=metric)
    job = Running(directory / "table.csv", RecordWriter(directory / "record.jsonl"))
    claims.run(job, [claim], rows, "", CONTEXT)
    return pd.read_csv(job.output).iloc[0]


@pytest.mark.parametrize(
    ("seed_count", "gap", "expected"),
    [
        (1, 0.1, "provisionally holds"),
        (2, -0.1, "provisionally fails"),
        (3, 0.1, "holds"),
        (3, -0.1, "fails"),
        (1, 0, "undecided"),
    ],
)
def test_a_firm_verdict_needs_three_seeds(tmp_path, seed_count, gap, expected):
    assert judge_claim(tmp_path, {"gin": seed_count, "onet": seed_count}, gap).verdict == expected
    assert f"| {expected} |" in (tmp_path / "table.md").read_text()


def test_a_pinned_row_keeps_a_verdict_provisional(tmp_path):
    claim = judge_claim(tmp_path, {"gin": 3, "onet": 1})
    assert (claim.verdict, claim.seeds) == ("provisionally holds", 1)


@pytest.mark.parametrize("reference", ["splat-blurred cross", "voxels32/input", "retrieval"])
def test_a_row_with_no_training_needs_no_seeds(tmp_path, reference):
    claim = judge_claim(tmp_path, {"mine": 3, reference: 1})
    assert (claim.verdict, claim.seeds) == ("holds", 3)


@pytest.mark.parametrize(
    ("metric", "expected"),
    [("lpips", "holds"), ("depth_mse", "holds"), ("fs", "fails"), ("ssim", "fails")],
)
def test_a_lower_score_is_judged_by_its_metrics_direction(tmp_path, metric, expected):
    assert judge_claim(tmp_path, {"a": 3, "b": 3}, metric=metric).verdict == expected


def test_every_metric_has_a_direction():
    claimable = set(get_args(Claim.model_fields["metric"].annotation)) - {"speedup"}
    assert set(SCALES) == claimable == {*METRICS, *scene_tables.METRICS}


def test_a_new_table_has_no_published_figures():
    assert published_for("width") is None


def test_the_caption_counts_each_scored_shape_once(tmp_path):
    judge_claim(tmp_path, {"gin": 3, "onet": 3})
    assert "4 seen and 0 novel shapes are scored." in (tmp_path / "table.md").read_text()
