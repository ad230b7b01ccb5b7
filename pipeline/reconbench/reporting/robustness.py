"""The table and the plot of IoU on faulty scans."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from reconbench.reporting.plots import save_plot
from reconbench.reporting.scores import estimate_columns, labels_of
from reconbench.reporting.shape_tables import Rows, by_role
from reconbench.reporting.twins import Cells, with_interval

AXIS_LABELS = {
    "noise": "Noise, σ",
    "outliers": "Share of points that are outliers",
    "missing": "Share of the surface that is missing",
}


def summary(rows: Rows, averaging: str) -> pd.DataFrame:
    lines = []
    for key, scores in rows.items():
        for (fault, amount), part in scores.groupby(["fault", "amount"], sort=False):
            line = labels_of(key) | {"fault": fault, "amount": amount}
            line |= estimate_columns(by_role(part, ("iou",), averaging))
            lines.append(
                line | {"shapes": part["shape"].nunique(), "seeds": part["seed"].nunique()}
            )
    return pd.DataFrame(lines)


def summary_cells(table: pd.DataFrame) -> Cells:
    cells = [["Method", "Points", "Fault", "Seen IoU", "Novel IoU"]]
    for line in table.to_dict("records"):
        fault = "none" if line["fault"] == "none" else f"{line['fault']} {line['amount']:g}"
        columns = ("seen_iou", "novel_iou")
        scores = [with_interval(line[c], line[f"{c}_low"], line[f"{c}_high"]) for c in columns]
        cells.append([line["method"], str(line["input_size"]), fault, *scores])
    return cells


def draw_sweeps(path: Path, table: pd.DataFrame, usual: dict[str, float]) -> None:
    """Each curve starts from the `usual` amount of its fault."""
    sizes = table.groupby("input_size")
    figure = Figure(figsize=(10, 0.6 + 2.6 * len(sizes)), layout="constrained")
    grid = figure.subplots(len(sizes), len(AXIS_LABELS), sharey=True, sharex="col", squeeze=False)
    for axes_of_line, (size, of_size) in zip(grid, sizes, strict=True):
        axes_of_line[0].set_ylabel(f"IoU from {size:,} points")
        for axes, (fault, label) in zip(axes_of_line, AXIS_LABELS.items(), strict=True):
            sweeps = of_size[of_size["fault"].isin(["none", fault])]
            for name, sweep in sweeps.groupby("method", sort=False):
                amounts = sweep["amount"].where(sweep["fault"] == fault, usual[fault])
                axes.plot(amounts, sweep["novel_iou"], marker="o", label=name)
                axes.fill_between(
                    amounts, sweep["novel_iou_low"], sweep["novel_iou_high"], alpha=0.12
                )
            axes.set_xlabel(label)
            axes.label_outer()
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center", frameon=False)
    save_plot(figure, path, "Novel classes on faulty scans. Bands: 95% intervals")
