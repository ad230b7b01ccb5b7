"""Detect copies of a capture, including trimmed ones and those converted to another layout."""

from pathlib import Path

import numpy as np

from reconbench.data.scenes.folders import READERS
from reconbench.data.scenes.frames import Frame, load_view
from reconbench.data.scenes.recipe import SceneRecipe
from reconbench.data.scenes.selection import select_frames
from reconbench.errors import BadFileError
from reconbench.geometry.rgbd import View

THUMBNAIL_SIDE = 128
POSE_TOLERANCE = 0.001  # in each element of the matrix
DEPTH_TOLERANCE = 0.0015  # metres; a conversion may round to millimetres
COLOUR_TOLERANCE = 10  # mean error out of 255, which allows for JPEG compression


def find_duplicates(
    marks: dict[str, Path], reference_marks: dict[str, Path], recipe: SceneRecipe
) -> dict[str, str]:
    """Map each scene of `marks` that duplicates one of `reference_marks` to that scene's name."""
    if not marks:
        return {}
    references = {name: _FrameIndex(mark, recipe) for name, mark in reference_marks.items()}
    duplicates: dict[str, str] = {}
    for name, mark in marks.items():
        index = _FrameIndex(mark, recipe)
        for reference_name, reference in references.items():
            if index.is_contained_in(reference) or reference.is_contained_in(index):
                duplicates[name] = reference_name
                break
    return duplicates


class _FrameIndex:
    """A capture's frames, indexed by pose and by file size so that few images are decoded."""

    def __init__(self, mark: Path, recipe: SceneRecipe) -> None:
        self.frames = READERS[mark.name](mark).frames
        self.selected_frames = select_frames(self.frames, recipe.views)
        self.poses = np.array([frame.pose for frame in self.frames])  # [N, 4, 4]
        self.frames_by_size = {
            frame.colour.stat().st_size: frame for frame in self.frames if frame.colour.is_file()
        }
        self.recipe = recipe.model_copy(update={"longest_side": THUMBNAIL_SIDE})
        self.thumbnails: dict[Path, View | None] = {}

    def is_contained_in(self, other: "_FrameIndex") -> bool:
        """Return whether `other` has the middle one of the selected frames, and half of them."""
        frames = self.selected_frames
        if not self._is_frame_in(frames[len(frames) // 2], other):
            return False
        return 2 * sum(self._is_frame_in(frame, other) for frame in frames) >= len(frames)

    def _is_frame_in(self, frame: Frame, other: "_FrameIndex") -> bool:
        return any(
            _is_same_view(self._load_thumbnail(frame), other._load_thumbnail(candidate))
            for candidate in other._list_candidates(frame)
        )

    def _list_candidates(self, frame: Frame) -> list[Frame]:
        """Return a frame with the pose of `frame`, and one with an image file of the same size."""
        errors = np.abs(self.poses - frame.pose).max(axis=(1, 2))
        candidates = [self.frames[errors.argmin()]] if errors.min() <= POSE_TOLERANCE else []
        same_size_frame = self.frames_by_size.get(frame.colour.stat().st_size)
        return [*candidates, same_size_frame] if same_size_frame else candidates

    def _load_thumbnail(self, frame: Frame) -> View | None:
        """Return None for an unreadable frame, which preparation reports if it is selected."""
        if frame.colour not in self.thumbnails:
            try:
                self.thumbnails[frame.colour] = load_view(frame, self.recipe)
            except BadFileError:
                self.thumbnails[frame.colour] = None
        return self.thumbnails[frame.colour]


def _is_same_view(first: View | None, second: View | None) -> bool:
    """Depth maps are lossless, so they distinguish even two similar scenes of one fixed rig."""
    if first is None or second is None or first.depth.shape != second.depth.shape:
        return False
    if not first.depth.any() or np.abs(first.depth - second.depth).max() > DEPTH_TOLERANCE:
        return False
    colour_errors = np.abs(first.colour.astype(int) - second.colour)[first.depth > 0]
    return bool(colour_errors.mean() <= COLOUR_TOLERANCE)
