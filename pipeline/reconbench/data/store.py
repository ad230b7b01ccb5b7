"""A prepared data set: an index of shapes, each of which reads itself from its shard."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import numpy as np

from reconbench.data.recipe import Recipe
from reconbench.data.shards import open_shard
from reconbench.data.tasks import Task
from reconbench.digests import digest
from reconbench.errors import UserError, check_version
from reconbench.files import read_json, write_json
from reconbench.geometry.mesh import Surface

INDEX_VERSION = 1
SAMPLE = 200
TEST_VIEW = 0  # poses are random and seeded by the shape, so the first is as good as any


@dataclass(frozen=True, slots=True)
class Shape:
    id: str
    category: str
    group: str
    role: str
    split: str
    shard: str
    row: int

    def labels(self) -> dict[str, str]:
        """The first columns of its line in a table of scores."""
        return {"shape": self.id, "category": self.category, "group": self.group, "role": self.role}

    def read(self, name: str, *index: int | slice) -> np.ndarray:
        return open_shard(self.shard).read(name, self.row, *index)

    def pose(self, view: int = TEST_VIEW) -> np.ndarray:
        return self.read("views/pose", view)

    def frame(self, task: Task) -> np.ndarray:
        """The turn from the shape's own frame into the one in which `task` is scored."""
        return self.pose() if task.is_posed else np.eye(3, dtype=np.float32)

    def surface(self, task: Task = Task.IMAGE) -> Surface:
        """The truth's samples, in the frame of a task."""
        pose = self.frame(task)
        return Surface(self.read("surface/points") @ pose.T, self.read("surface/normals") @ pose.T)

    def voxels(self, side: int) -> np.ndarray:
        return unpacked(self.read(f"voxels/{side}"), side)

    def labelled(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The data set's own points for IoU and whether each is inside, if it has them."""
        if "labelled" not in open_shard(self.shard).file:
            return None
        return self.read("labelled/points").astype(float), self.read("labelled/inside")

    def lattice(self) -> dict:
        """The fields of the truth's `Solid`."""
        return open_shard(self.shard).lattice(self.row)


def unpacked(bits: np.ndarray, side: int) -> np.ndarray:
    return np.unpackbits(bits).view(bool).reshape(side, side, side)


@dataclass(frozen=True)
class Store:
    shapes: list[Shape]
    recipe: Recipe
    split_digest: str

    @classmethod
    def open(cls, index: Path) -> Self:
        stored = read_json(index)
        check_version(index, "index", stored.get("reconbench_index"), INDEX_VERSION)
        shapes = [Shape(**shape) for shape in stored["shapes"]]
        return cls(shapes, Recipe(**stored["recipe"]), stored["split_digest"])

    def save(self, index: Path) -> None:
        stored = {
            "reconbench_index": INDEX_VERSION,
            "recipe": self.recipe.model_dump(),
            "split_digest": self.split_digest,
            "shapes": [asdict(shape) for shape in self.shapes],
        }
        write_json(index, stored)

    def split(self, *names: str) -> list[Shape]:
        shapes = [shape for shape in self.shapes if shape.split in names]
        if not shapes:
            raise UserError(f"the data set has no usable {' or '.join(names)} shapes")
        return shapes

    def sample(self, *splits: str) -> list[Shape]:
        """Enough shapes of each split to choose settings by, however large the data set."""
        drawn = sorted(self.split(*splits), key=lambda shape: digest(shape.id))
        return [each for name in splits for each in [s for s in drawn if s.split == name][:SAMPLE]]

    def select_examples(self, draws: list[list[str]], shot_count: int) -> list[Shape]:
        """Return the first `shot_count` shapes that were not skipped from each class's draw."""
        usable_ids, selected_ids = {shape.id for shape in self.shapes}, []
        for draw in draws:
            usable = [shape_id for shape_id in draw if shape_id in usable_ids]
            if len(usable) < shot_count:
                raise UserError(
                    f"setting few_shot.shots: the class of {draw[0]} has {len(usable)} examples, "
                    f"not {shot_count}, as its others were skipped (see results/data/skipped.csv)"
                )
            selected_ids += usable[:shot_count]
        return self.named(selected_ids)

    def named(self, ids: list[str]) -> list[Shape]:
        """Those of `ids` that were not skipped."""
        wanted = set(ids)
        return [shape for shape in self.shapes if shape.id in wanted]
