"""Draw each scene's held-out views with its model."""

from pathlib import Path

from reconbench.data.scenes.store import Split
from reconbench.geometry.rgbd import View
from reconbench.stages.renders import Viewer, write_renders
from reconbench.stages.runner import Running
from reconbench.stages.trained import device_for
from reconbench.training.new_views import load_scene_model, viewer


def run(
    job: Running,
    scenes: dict[str, Path],
    split: Split,
    models: dict[str, Path],
    engine: str = "torch",
) -> None:
    device = device_for(job, engine)
    job.to_save_memory = "raise the method's `voxel` in method_settings"

    def viewer_of(scene: str, given: list[View]) -> Viewer:
        return viewer(load_scene_model(models[scene], device, engine), given)

    write_renders(job, scenes, split, viewer_of)
