"""Weights saved along the way, from which a convergence curve is scored afterwards."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from torch import nn

from reconbench.training.model_files import read_weights, write_weights
from reconbench.training.safetensors_files import read_metadata


@dataclass(frozen=True)
class Snapshots:
    folder: Path
    count: int = 0

    def steps(self, total: int) -> set[int]:
        """Closer together early on, where a curve is steep. The last step is always one."""
        steps = {round(total * (n / self.count) ** 2) for n in range(1, self.count + 1)}
        return {min(max(step, 2), total) for step in steps}  # the first step is not timed

    def save(self, model: nn.Module, step: int, seconds: float) -> None:
        write_weights(self.folder / f"step{step}.safetensors", model, {"seconds": seconds})

    def replay(self, model: nn.Module) -> Iterator[tuple[int, float]]:
        """Load each into `model` in turn, and give its step and its training seconds."""
        paths = {int(path.stem[4:]): path for path in self.folder.glob("step*.safetensors")}
        for step, path in sorted(paths.items()):
            model.load_state_dict(read_weights(path))
            yield step, read_metadata(path)["seconds"]
