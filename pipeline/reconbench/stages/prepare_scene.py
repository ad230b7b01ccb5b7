"""Turn one RGB-D scene's files into HDF5."""

import sys
from pathlib import Path

from reconbench.data.checksums import verify_checksum
from reconbench.data.scenes import robot
from reconbench.data.scenes.folders import content_digest, read_scene
from reconbench.data.scenes.recipe import SceneRecipe
from reconbench.stages.runner import Running


def run(
    job: Running,
    recipe: SceneRecipe,
    mark: Path,
    expected_digest: str | None,
    check_consistency: bool,
) -> None:
    """Store the scene, if its files still have the `expected_digest` of the job's key."""
    if mark.is_relative_to(robot.folder()):
        robot.fetch(job.progress)  # does nothing, unless the cache has been emptied or damaged
    scene = read_scene(mark, recipe.model_copy(update={"check_consistency": check_consistency}))
    if expected_digest:
        verify_checksum(mark.parent, content_digest(mark, recipe), expected_digest)
    for warning in scene.warnings:
        print(f"warning: {mark.parent}: {warning}", file=sys.stderr)
    job.record.metrics(0, {"views": len(scene.views)})
    scene.save(job.output)
