"""What a method is given to reconstruct from."""

from enum import StrEnum
from string import digits


class Task(StrEnum):
    IMAGE = "image"
    VOXELS32 = "voxels32"
    VOXELS128 = "voxels128"
    POINTS300 = "points300"
    POINTS3000 = "points3000"
    SCENES = "scenes"

    @property
    def kind(self) -> str:
        return self.rstrip(digits)

    @property
    def size(self) -> int:
        """The side of the voxel grid, or the number of points."""
        return int(self.removeprefix(self.kind))

    @property
    def is_posed(self) -> bool:
        """An image is answered in the viewer's frame; voxels and points in the shape's own."""
        return self is Task.IMAGE
