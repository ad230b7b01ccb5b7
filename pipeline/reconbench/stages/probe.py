"""The IoU of a model's field on each scored shape, with and without faults in the scan."""

from pathlib import Path

import pandas as pd

from reconbench.csv_files import write_csv
from reconbench.data.clouds import USUAL_SCANNER, Scanner
from reconbench.data.store import Store
from reconbench.scoring.field_iou import Probes
from reconbench.stages.runner import Running
from reconbench.stages.trained import load_on_device
from reconbench.training.inference import field_for


def run(
    job: Running, index: Path, shapes: list[str], model: Path, faults: dict[str, list[float]]
) -> None:
    network, card = load_on_device(job, model)
    scanners = {("none", 0.0): USUAL_SCANNER}
    for fault, amounts in faults.items():
        scanners |= {(fault, amount): Scanner(**{fault: amount}) for amount in amounts}
    lines = []
    for shape in job.each(Store.open(index).named(shapes)):
        probes = Probes.of(shape)
        for (fault, amount), scanner in scanners.items():
            (iou,) = probes.iou(
                field_for(network, shape, scanner)(probes.points), (card.level or 0,)
            )
            lines.append(shape.labels() | {"fault": fault, "amount": amount, "iou": iou})
    write_csv(job.output, pd.DataFrame(lines))
