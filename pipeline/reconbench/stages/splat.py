"""Draw each scene's held-out views with no learning."""

from functools import partial
from pathlib import Path

from reconbench.data.scenes.store import Split
from reconbench.scoring.splats import SPLATS
from reconbench.stages.renders import write_renders
from reconbench.stages.runner import Running


def run(job: Running, scenes: dict[str, Path], split: Split, row: str) -> None:
    write_renders(job, scenes, split, lambda _, given: partial(SPLATS[row], given))
