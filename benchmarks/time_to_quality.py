"""`curriculum` coming within 0.01 of the best validation IoU of `ifnet-published`.

The workflow trains both, and times them as it does for the convergence table.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.inputs import built
from benchmarks.timing import Case, Measured
from reconbench.csv_files import read_csv
from reconbench.files import read_json
from reconbench.planning.jobs import Job, with_ancestors
from reconbench.scoring.crossings import SHORTFALL

TARGET = 20


def cases() -> Iterator[Case]:
    (table,) = built(lambda plan: [plan.targets["convergence.csv"]["convergence.csv"].job])
    baseline, ours = (partial(_row, table, name) for name in ("ifnet-published", "curriculum"))
    compared = "how far our best IoU is below the baseline's"
    yield Case("32³ voxels at quick", baseline, ours, _shortfall, SHORTFALL, compared)


def _row(table: Job, name: str) -> Measured:
    line = read_csv(table.output, ("method",)).set_index("method").loc[name]
    training = (job for job in with_ancestors([table]) if job.stage == "train")
    folder: Path = next(job.folder for job in training if job.arguments["method"] == name)
    memory = read_json(folder / "cost.json")["peak_memory_mb"]
    return Measured(line["seconds_to_target"], memory, line["best_iou"])


def _shortfall(theirs: float, ours: float) -> float:
    return max(theirs - ours, 0)
