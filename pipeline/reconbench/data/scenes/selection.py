"""Which frames of a capture become views, and which of those are held out."""

import numpy as np

from reconbench.data.scenes.frames import Frame
from reconbench.data.scenes.recipe import FEWEST_VIEWS
from reconbench.data.scenes.store import Role, usual_roles

HELD_OUT_ROLES = ("validation", "test")


def select_frames(frames: list[Frame], max_count: int) -> list[Frame]:
    """Select frames evenly along the sequence. Those held out by name come last.

    Each held-out role gets an eighth of `max_count` at most, or one frame. Frames with interpolated
    poses only fill the count that the others leave.
    """
    held_out = []
    for role in HELD_OUT_ROLES:
        indices = [index for index, frame in enumerate(frames) if frame.role == role]
        held_out += [frames[index] for index in _sample_evenly(indices, max(max_count // 8, 1))]
    others = [frame for frame in frames if frame.role not in HELD_OUT_ROLES]
    count = max_count - len(held_out)
    selected = _sample_evenly(_find_preferred_frames(others), count)
    remaining = sorted(set(range(len(others))).difference(selected))
    selected += _sample_evenly(remaining, count - len(selected))
    return [others[index] for index in sorted(selected)] + held_out


def assign_roles(frames: list[Frame]) -> list[Role]:
    """Return the role of each selected frame: the one that its layout names, or the usual one."""
    if not has_test_frame(frames):
        indices = _find_preferred_frames(frames)
        roles_by_index = dict(zip(indices, usual_roles(len(indices)), strict=True))
        return [roles_by_index.get(index, "train") for index in range(len(frames))]
    roles: list[Role] = [frame.role or "train" for frame in frames]
    if "validation" not in roles and "train" in roles:
        roles[roles.count("train") // 2] = "validation"
    return roles


def has_test_frame(frames: list[Frame]) -> bool:
    return any(frame.role == "test" for frame in frames)


def _find_preferred_frames(frames: list[Frame]) -> list[int]:
    """Return the indices of the frames with measured poses, or of all if those are too few."""
    measured = [index for index, frame in enumerate(frames) if not frame.is_interpolated]
    return measured if len(measured) >= FEWEST_VIEWS else list(range(len(frames)))


def _sample_evenly(indices: list[int], max_count: int) -> list[int]:
    positions = np.linspace(0, len(indices) - 1, min(max_count, len(indices)))
    return [indices[round(position)] for position in positions]
