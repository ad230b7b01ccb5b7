"""The per-shape scores of a row, over all its seeds."""

from pathlib import Path
from typing import Any

import pandas as pd
from pandas.api.typing import DataFrameGroupBy

from reconbench.csv_files import read_csv
from reconbench.data.tasks import Task
from reconbench.options import Options
from reconbench.scoring.intervals import Estimate
from reconbench.scoring.protocols import METRICS


class Scored(Options):
    seed: int
    scores: Path
    model: Path | None = None


def read_scores(runs: list[Scored]) -> pd.DataFrame:
    text = ("shape", "category", "group", "role")
    tables = [read_csv(run.scores, text).assign(seed=run.seed) for run in runs]
    return pd.concat(tables, ignore_index=True)


def compute_group_means(groups: DataFrameGroupBy) -> pd.DataFrame:
    """Compute each metric's mean in each group. It is blank if any shape there lacks the metric."""
    metrics = groups[list(METRICS)]
    return metrics.mean().where(metrics.count().eq(groups.size(), axis=0))


def labels_of(key: str) -> dict[str, Any]:
    """The columns that name a row: `voxels32/onet` is the method onet with an input of size 32."""
    task, _, name = key.rpartition("/")
    return (
        {"method": name, "input_size": Task(task).size} if task in list(Task) else {"method": key}
    )


def estimate_columns(estimates: dict[str, Estimate]) -> dict[str, float]:
    """All the means first, and then `<column>_low` and `<column>_high` for each."""
    columns = {column: each.mean for column, each in estimates.items()}
    for column, each in estimates.items():
        columns |= {f"{column}_low": each.low, f"{column}_high": each.high}
    return columns
