"""Tables with one row per method and scores on seen and novel classes."""

from itertools import combinations, product
from typing import Any

import pandas as pd

from reconbench.reporting.scores import compute_group_means, estimate_columns, labels_of
from reconbench.reporting.twins import Cells, with_interval
from reconbench.scoring.intervals import Estimate, estimate, paired_difference
from reconbench.scoring.protocols import METRIC_NAMES, METRICS, ROLES, Protocol

Rows = dict[str, pd.DataFrame]


def summary(rows: Rows, details: dict[str, dict[str, Any]], protocol: Protocol) -> pd.DataFrame:
    """`details` has each row's `parameters`, and whether it is an `oracle` or `external`."""
    lines = []
    for key, scores in rows.items():
        line = labels_of(key) | estimate_columns(
            by_role(scores, protocol.headline, protocol.averaging)
        )
        line |= {
            f"{role}_shapes": scores[scores["role"] == role]["shape"].nunique() for role in ROLES
        }
        about = details[key]
        line |= {"parameters": None if about["external"] else about["parameters"]}
        line |= {"failures": scores["failed"].sum(), "seeds": scores["seed"].nunique()}
        line |= {"oracle": about["oracle"], "external": about["external"]}
        lines.append(line | {"levels_lowered": scores["level_lowered"].sum()})
    return pd.DataFrame(lines).astype({"parameters": "Int64"})


def by_role(scores: pd.DataFrame, metrics: tuple[str, ...], averaging: str) -> dict[str, Estimate]:
    return {
        f"{role}_{metric}": estimate(scores[scores["role"] == role], metric, averaging)
        for role, metric in product(ROLES, metrics)
    }


def summary_cells(table: pd.DataFrame, metrics: tuple[str, ...]) -> Cells:
    columns = [f"{role}_{metric}" for role, metric in product(ROLES, metrics)]
    names = [
        f"{role.capitalize()} {METRIC_NAMES[metric]}" for role, metric in product(ROLES, metrics)
    ]
    has_size = "input_size" in table
    cells = [["Method", *["Input"] * has_size, *names, "Parameters", "Failures", "Levels lowered"]]
    for line in table.to_dict("records"):
        scores = [with_interval(line[c], line[f"{c}_low"], line[f"{c}_high"]) for c in columns]
        labels = [line["method"] + " (oracle)" * line["oracle"] + " (external)" * line["external"]]
        labels += [str(line["input_size"])] if has_size else []
        parameters = "" if line["external"] else f"{line['parameters']:,}"
        counts = [str(line["failures"]), str(line["levels_lowered"])]
        cells.append([*labels, *scores, parameters, *counts])
    return cells


def per_shape(rows: Rows) -> pd.DataFrame:
    labelled = [pd.DataFrame(labels_of(key), each.index).join(each) for key, each in rows.items()]
    return pd.concat(labelled)


def per_class(rows: Rows) -> pd.DataFrame:
    labels = labels_of(next(iter(rows)))
    groups = per_shape(rows).groupby([*labels, "role", "category"], sort=False)
    counts = groups.agg(
        shapes=("shape", "nunique"),
        failures=("failed", "sum"),
        levels_lowered=("level_lowered", "sum"),
    )
    return compute_group_means(groups).join(counts).reset_index()


def pairs(rows: Rows, averaging: str) -> pd.DataFrame:
    """First less second, for every two rows."""
    lines = []
    roles = next(iter(rows.values()))["role"].unique()
    for (first, second), role in product(combinations(rows, 2), sorted(roles, reverse=True)):
        a, b = (rows[name][rows[name]["role"] == role] for name in (first, second))
        for metric in METRICS:
            lines.append((first, second, role, metric, *paired_difference(a, b, metric, averaging)))
    columns = ["first", "second", "role", "metric", "difference", "low", "high"]
    return pd.DataFrame(lines, columns=columns)
