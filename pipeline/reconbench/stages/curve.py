"""Score each snapshot of one training run on the validation shapes and the pool."""

from pathlib import Path

import numpy as np
import pandas as pd

from reconbench.csv_files import write_csv
from reconbench.data.store import Store
from reconbench.scoring.field_iou import Probes
from reconbench.stages.runner import Running
from reconbench.stages.trained import load_on_device
from reconbench.training.inference import field_for
from reconbench.training.snapshots import Snapshots


def run(job: Running, index: Path, model: Path, snapshots: int) -> None:
    network, _ = load_on_device(job, model)
    probes = {shape: Probes.of(shape) for shape in Store.open(index).sample("validation", "pool")}
    is_seen = [shape.role == "seen" for shape in probes]
    lines = []
    for done, (step, seconds) in enumerate(Snapshots(model.parent).replay(network)):
        job.progress(done / snapshots, f"step {step}")
        ious = np.array(
            [
                at.iou(field_for(network, shape)(at.points), network.levels)
                for shape, at in probes.items()
            ]
        )
        # Like a finished model, each snapshot gets the level that suits the seen classes best.
        ious = ious[:, ious[is_seen].mean(axis=0).argmax()]
        job.record.metrics(step, {"validation_iou": ious.mean(), "training_seconds": seconds})
        for shape, iou in zip(probes, ious, strict=True):
            lines.append(shape.labels() | {"step": step, "seconds": seconds, "iou": iou})
    write_csv(job.output, pd.DataFrame(lines))
