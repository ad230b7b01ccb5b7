"""The table of RGB-D scenes: one line per method and setting."""

from itertools import combinations

import pandas as pd

from reconbench.reporting.scores import estimate_columns
from reconbench.reporting.twins import Cells, with_interval
from reconbench.scoring.intervals import estimate, paired_difference

METRICS = {
    "psnr": ("PSNR", 2),
    "ssim": ("SSIM", 3),
    "lpips": ("LPIPS", 3),
    "depth_mse": ("Depth MSE", 4),
}
Rows = dict[tuple[str, str], pd.DataFrame]
"""The scores of each scene and seed, by method and setting."""


def summary(rows: Rows, parameters: dict[tuple[str, str], int]) -> pd.DataFrame:
    lines = []
    for (method, setting), scores in rows.items():
        line = {"method": method, "setting": setting}
        means = estimate_columns({metric: estimate(scores, metric) for metric in METRICS})
        counts = {"scenes": scores["shape"].nunique(), "parameters": parameters[method, setting]}
        lines.append(line | means | counts | {"seeds": scores["seed"].nunique()})
    return pd.DataFrame(lines)


def summary_cells(table: pd.DataFrame) -> Cells:
    cells = [["Method", "Setting", *(name for name, _ in METRICS.values()), "Scenes", "Parameters"]]
    for line in table.to_dict("records"):
        scores = [
            with_interval(line[each], line[f"{each}_low"], line[f"{each}_high"], digits)
            for each, (_, digits) in METRICS.items()
        ]
        counts = [f"{line[each]:,}" for each in ("scenes", "parameters")]
        cells.append([line["method"], line["setting"], *scores, *counts])
    return cells


def per_scene(rows: Rows) -> pd.DataFrame:
    table = pd.concat(rows, names=["method", "setting"]).reset_index(["method", "setting"])
    return table.rename(columns={"shape": "scene"})[
        ["method", "setting", "scene", "seed", *METRICS]
    ]


def pairs(rows: Rows) -> pd.DataFrame:
    """First less second, for every two rows of a setting."""
    lines = [
        (a[0], b[0], a[1], metric, *paired_difference(rows[a], rows[b], metric))
        for a, b in combinations(rows, 2)
        for metric in METRICS
        if a[1] == b[1]
    ]
    columns = ["first", "second", "setting", "metric", "difference", "low", "high"]
    return pd.DataFrame(lines, columns=columns)
