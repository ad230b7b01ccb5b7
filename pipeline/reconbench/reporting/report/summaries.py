"""The report's own small tables."""

from collections.abc import Iterator

import pandas as pd

from reconbench.reporting.durations import duration
from reconbench.reporting.twins import Cells
from reconbench.scoring.protocols import METRIC_NAMES


def per_class(classes: pd.DataFrame, metric: str) -> Iterator[tuple[str, Cells]]:
    """A class to a line and a method to a column, for each size of input."""
    sizes = classes["input_size"] if "input_size" in classes else [0] * len(classes)
    for size, part in classes.groupby(pd.Series(sizes), sort=False):
        methods = list(dict.fromkeys(part["method"]))
        cells = [["Class", "Role", "Shapes", *methods]]
        ordered = part.sort_values(["role", "category"], ascending=[False, True], kind="stable")
        for (role, name), lines in ordered.groupby(["role", "category"], sort=False):
            scores = lines.set_index("method")[metric][methods]
            shown = ["" if pd.isna(score) else f"{score:.3f}" for score in scores]
            cells.append([name, role, str(lines["shapes"].max()), *shown])
        yield f"{METRIC_NAMES[metric]} by class" + f", input {size:,}" * bool(size), cells


def costs_by_stage(costs: pd.DataFrame) -> Cells:
    cells = [["Stage", "Jobs", "Time in jobs", "Peak memory", "Device"]]
    for stage, jobs in [*costs.groupby("stage", sort=False), ("all", costs)]:
        memory = f"{jobs['peak_memory_mb'].max():,.0f} MB"
        devices = ", ".join(sorted(set(jobs["device"].dropna())))
        cells.append([stage, str(len(jobs)), duration(jobs["seconds"].sum()), memory, devices])
    return cells


def machines(costs: pd.DataFrame) -> Cells:
    """What the jobs noted as they ran. A run that spans an upgrade has two versions."""
    versions = pd.DataFrame(costs["versions"].dropna().tolist())
    found = {"Processor": costs["processor"], "Devices": costs["device"], **dict(versions.items())}
    lines = [[name, "; ".join(sorted(set(each.dropna())))] for name, each in found.items()]
    return [["Part", "As used"], *lines]


def credit_lines(credits: pd.DataFrame) -> pd.Series:
    """For each line of a data set's credits, whom to name and under which licence."""
    parts = credits.reindex(columns=["creator", "credit", "licence"]).astype(object).fillna("")
    return parts.apply(lambda line: "; ".join(dict.fromkeys(filter(None, line))), axis=1)
