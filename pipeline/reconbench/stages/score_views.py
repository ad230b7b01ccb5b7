"""Score one row's pictures against the held-out views, scene by scene."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from reconbench.csv_files import write_csv
from reconbench.data.scenes.store import Scene, Split
from reconbench.geometry.rgbd import View
from reconbench.scoring.pictures import score_view
from reconbench.stages.renders import read_render
from reconbench.stages.runner import Running


def run(
    job: Running,
    scenes: dict[str, Path],
    split: Split,
    seen: list[str],
    renders: Path,
    lpips: Path | None,
) -> None:
    unlikeness, lines = _lpips(job, lpips) if lpips else lambda *_: np.nan, []
    for name in job.each(list(scenes), "scene"):
        scores = []
        for number, truth in Scene.open(scenes[name]).held_out(split).items():
            view = read_render(renders, name, number, truth.camera)
            scores.append(score_view(view, truth) | {"lpips": unlikeness(view, truth)})
        labels = dict.fromkeys(("shape", "category", "group"), name)
        labels["role"] = "seen" if name in seen else "novel"
        lines.append(labels | pd.DataFrame(scores).mean().to_dict())
    table = pd.DataFrame(lines)
    means = table.groupby("role").mean(numeric_only=True).stack().dropna()
    job.record.metrics(0, {f"{role}_{metric}": mean for (role, metric), mean in means.items()})
    write_csv(job.output, table)


def _lpips(job: Running, weights: Path) -> Callable[[View, View], float]:
    import torch  # only here, since it takes longer than the other scores

    from reconbench.data.batches import image_tensor
    from reconbench.layers.lpips import Lpips
    from reconbench.stages.trained import device_for

    device = device_for(job)
    job.device = f"{device.type} (float32)"
    job.to_save_memory = "lower prepare_scenes.longest_side"
    torch.backends.cudnn.allow_tf32 = False
    network = Lpips.load(weights).to(device)
    return lambda *views: network(*(image_tensor(v.colour[None]).to(device) for v in views)).item()
