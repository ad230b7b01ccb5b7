"""Turn per-scene scores into the table of RGB-D scenes, its twins and its breakdowns."""

from pathlib import Path

import numpy as np

from reconbench.csv_files import write_csv
from reconbench.options import Options
from reconbench.reporting import scene_tables
from reconbench.reporting.captions import Context
from reconbench.reporting.scores import Scored, read_scores
from reconbench.reporting.twins import write_table
from reconbench.stages.runner import Running
from reconbench.training.model_cards import read_card


class Line(Options):
    method: str
    setting: str
    scenes: list[str]
    runs: list[Scored]
    models: list[Path]  # of the first seed, one per scene


def run(job: Running, lines: list[Line], context: Context) -> None:
    rows, parameters = {}, {}
    for line in lines:
        scores, key = read_scores(line.runs), (line.method, line.setting)
        rows[key] = scores[scores["shape"].isin(line.scenes)]
        parameters[key] = round(np.mean([read_card(path).parameters for path in line.models] or 0))
    write_csv(job.folder / "per_scene.csv", scene_tables.per_scene(rows))
    write_csv(job.folder / "pairs.csv", scene_tables.pairs(rows))
    table = scene_tables.summary(rows, parameters)
    cells = scene_tables.summary_cells(table)
    write_table(job.output, table, cells, context.caption(table["seeds"].max()))
