"""The few-shot table and its two plots."""

from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from reconbench.reporting.plots import save_plot
from reconbench.reporting.scores import estimate_columns
from reconbench.reporting.twins import Cells, with_interval
from reconbench.scoring.intervals import estimate, paired_difference
from reconbench.scoring.protocols import PROTOCOLS

Arms = dict[tuple[str, str, int], pd.DataFrame]
"""Per-shape scores by tuning, supervision and shots."""

HEADLINE = PROTOCOLS["gin"].headline
AXIS_LABELS = {"cd": "Chamfer distance (lower is better)", "fs": "F-score (higher is better)"}


def summary(arms: Arms, averaging: str) -> pd.DataFrame:
    """`<score>_change` is the paired difference from 0 shots, which is far less noisy."""
    lines = []
    for (tuning, supervision, shots), scores in arms.items():
        untuned = arms[tuning, supervision, 0]
        estimates = {metric: estimate(scores, metric, averaging) for metric in HEADLINE}
        for metric in HEADLINE:
            estimates[f"{metric}_change"] = paired_difference(scores, untuned, metric, averaging)
        line: dict[str, Any] = {"tuning": tuning, "supervision": supervision, "shots": shots}
        line |= estimate_columns(estimates)
        line |= {"shapes": scores["shape"].nunique(), "failures": scores["failed"].sum()}
        lines.append(
            line
            | {"seeds": scores["seed"].nunique(), "levels_lowered": scores["level_lowered"].sum()}
        )
    return pd.DataFrame(lines)


def summary_cells(table: pd.DataFrame) -> Cells:
    score_names = ["CD", "NC", "FS", "Change in CD"]
    cells = [["Tuning", "Supervision", "Shots", *score_names, "Failures", "Levels lowered"]]
    for line in table.to_dict("records"):
        columns = (*HEADLINE, "cd_change")
        scores = [with_interval(line[c], line[f"{c}_low"], line[f"{c}_high"]) for c in columns]
        labels = [line["tuning"], line["supervision"], str(line["shots"])]
        cells.append([*labels, *scores, str(line["failures"]), str(line["levels_lowered"])])
    return cells


def draw_curves(path: Path, table: pd.DataFrame, by: str, title: str) -> None:
    """One curve per value of the column `by`. Bands are intervals of the change from 0 shots."""
    figure = Figure(figsize=(8, 3.4), layout="constrained")
    for axes, (metric, label) in zip(figure.subplots(1, 2), AXIS_LABELS.items(), strict=True):
        for name, curve in table.groupby(by, sort=False):
            untuned = curve[metric] - curve[f"{metric}_change"]
            low, high = (untuned + curve[f"{metric}_change_{end}"] for end in ("low", "high"))
            axes.plot(curve["shots"], curve[metric], marker="o", label=name)
            axes.fill_between(curve["shots"], low, high, alpha=0.15)
        axes.set(xlabel="Shapes per novel class", ylabel=label, xticks=table["shots"].unique())
    axes.legend(title=by.capitalize(), frameon=False)
    save_plot(figure, path, f"{title}\nBands: 95% interval of the change from 0 shots")
