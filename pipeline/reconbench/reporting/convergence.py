"""The table and the plot of how soon each row reaches a target IoU."""

from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from reconbench.reporting.plots import save_plot
from reconbench.reporting.scores import estimate_columns
from reconbench.reporting.twins import Cells, with_interval
from reconbench.scoring.crossings import Race, mean_curve

Curves = dict[str, pd.DataFrame]
"""By row. The first sets the target."""


def summary(curves: Curves) -> pd.DataFrame:
    pacemaker = next(iter(curves.values()))
    race, lines = Race(pacemaker), []
    for name, curve in curves.items():
        means = mean_curve(curve)
        estimates = {
            "seconds_to_target": race.time(curve),
            "speedup": race.speedup(curve, pacemaker),
        }
        columns = estimate_columns(estimates)
        line: dict[str, Any] = {"method": name, "target_iou": race.targets[0]}
        line |= {column: columns[column] for column in estimates}
        line |= {"best_iou": means["iou"].max(), "steps_to_target": race.time(curve, "step").mean}
        line |= columns | {"seconds": means["seconds"].max(), "steps": means["step"].max()}
        lines.append(line | {"shapes": curve["shape"].nunique(), "seeds": curve["seed"].nunique()})
    return pd.DataFrame(lines).round({"steps_to_target": 0})


def summary_cells(table: pd.DataFrame) -> Cells:
    to_target = ["Seconds to target", "Steps to target", "Speed-up"]
    cells = [["Method", *to_target, "Best IoU", "Seconds", "Steps"]]
    for line in table.to_dict("records"):
        seconds, speedup = (
            with_interval(line[c], line[f"{c}_low"], line[f"{c}_high"], digits=1)
            for c in ("seconds_to_target", "speedup")
        )
        steps = f"{line['steps_to_target']:,.0f}" if seconds else ""
        run = [f"{line['best_iou']:.3f}", f"{line['seconds']:.1f}", f"{line['steps']:,}"]
        cells.append([line["method"], seconds or "not reached", steps, speedup, *run])
    return cells


def draw_curves(path: Path, curves: Curves, target: float) -> None:
    figure = Figure(figsize=(9, 4.2), layout="constrained")
    axes = figure.subplots()
    for name, curve in curves.items():
        means, style = mean_curve(curve), "--" if name.startswith("curriculum-") else "-"
        axes.plot(means["seconds"], means["iou"], style, marker=".", label=name)
    axes.axhline(target, color="black", linestyle=":", label=f"target, {target:.3f}")
    axes.set(xscale="log", xlabel="Training seconds, without evaluation", ylabel="Validation IoU")
    axes.set_ylim(bottom=max(axes.get_ylim()[0], target - 0.3))
    figure.legend(loc="outside right center", frameon=False)
    save_plot(figure, path, "Learning to reconstruct from 32³ voxels")
