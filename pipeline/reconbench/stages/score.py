"""Score one row's meshes against the truth, shape by shape."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from reconbench.csv_files import write_csv
from reconbench.data.store import Shape, Store
from reconbench.data.tasks import Task
from reconbench.digests import random_stream
from reconbench.files import read_json
from reconbench.geometry.solid import Solid
from reconbench.reporting.scores import compute_group_means
from reconbench.scoring.metrics import score_mesh, score_points
from reconbench.scoring.protocols import PROTOCOLS, Protocol
from reconbench.stages.predictions import is_level_lowered, read_prediction
from reconbench.stages.runner import Running


def run(job: Running, index: Path, predictions: Path, protocol: str, task: Task) -> None:
    def score(shape: Shape) -> dict[str, float]:
        mesh = read_prediction(predictions, shape)
        if len(mesh.vertices) and not len(mesh.faces):
            return score_cloud(mesh.vertices, shape, task, PROTOCOLS[protocol])
        solid, frame = Solid(**shape.lattice()), shape.frame(task)
        return score_mesh(
            mesh,
            shape.surface(task),
            lambda points: solid.contains(points @ frame),
            PROTOCOLS[protocol],
            random_stream("score", shape.id),
            labelled=shape.labelled(),
        ) | {"level_lowered": int(is_level_lowered(predictions, shape))}

    write_scores(job, Store.open(index).named(read_json(predictions)), score)


def score_cloud(
    points: np.ndarray, shape: Shape, task: Task, protocol: Protocol
) -> dict[str, float]:
    """Against fresh samples: input clouds were drawn from the stored ones, which would flatter."""
    random, count = random_stream("score", shape.id), len(shape.read("surface/points"))
    truth = Solid(**shape.lattice()).mesh().rotated(shape.frame(task)).sample(count, random)
    return score_points(random.permutation(points)[:count].astype(np.float32), truth, protocol)


def write_scores(
    job: Running, shapes: list[Shape], score: Callable[[Shape], dict[str, float]]
) -> None:
    records = [shape.labels() | score(shape) for shape in job.each(shapes)]
    table = pd.DataFrame(records)
    table["level_lowered"] = [record.get("level_lowered", 0) for record in records]
    means = compute_group_means(table.groupby("role")).stack().dropna()
    summary = {f"{role}_{metric}": mean for (role, metric), mean in means.items()}
    job.record.metrics(0, summary | {"failures": int(table["failed"].sum())})
    write_csv(job.output, table)
