"""Train one method on one RGB-D scene or on several, with one seed."""

from functools import partial
from pathlib import Path
from typing import Any, cast

import torch

from reconbench.data.scenes.patches import Patches
from reconbench.data.scenes.store import Scene, Split
from reconbench.layers.lpips import Lpips
from reconbench.methods.base import LoopSettings
from reconbench.methods.scene import SceneMethod
from reconbench.stages.learning import train_and_save
from reconbench.stages.runner import Running
from reconbench.stages.trained import device_for
from reconbench.training.model_files import build


def run(
    job: Running,
    scenes: list[Path],
    split: Split,
    split_digest: str,
    method: str,
    settings: dict[str, Any],
    budget: float,
    seed: int,
    engine: str = "torch",
    lpips: Path | None = None,
    prepare_scenes: dict[str, Any] | None = None,
) -> None:
    """The last weights are kept: no view is spent on choosing among them."""
    given = [Scene.open(path).recentre().given(split) for path in scenes]
    device = device_for(job, engine)
    torch.manual_seed(seed)
    model = cast(SceneMethod, build(method, settings, None))
    model.engine = engine
    model.lpips = Lpips.load(lpips).to(device).forward if lpips else None
    model.meet(given[0])
    job.to_save_memory = f"raise method_settings.{method}.voxel"
    train_and_save(
        job,
        model,
        {
            "method": method,
            "settings": settings,
            "split_digest": split_digest,
            "prepare_scenes": prepare_scenes,
        },
        training=partial(Patches, given),
        validation=partial(Patches, []),
        settings=LoopSettings(augment=model.settings.augment, validations=0),
        budget=budget * len(scenes),
        seed=seed,
        device=device,
    )
