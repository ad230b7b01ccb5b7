"""The layout of X-NeRF's data: calib.npy, beside a folder of color.png and depth.png per view."""

from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, Field, PositiveFloat, RootModel

from reconbench.data.scenes.frames import (
    LOST_POSE,
    Frame,
    Listing,
    Rigid,
    checked,
    inside,
    is_lost_pose,
)
from reconbench.data.scenes.pickles import read_pickled
from reconbench.data.scenes.poses import PoseConvention

MARK = "calib.npy"
FARTHEST = 3
CONVENTION = PoseConvention(direction="world-to-camera")


class Calibration(BaseModel):
    extrinsic: tuple[Rigid] | Rigid  # from the world to the camera
    intrinsic: Annotated[list[Annotated[list[float], Field(min_length=3)]], Field(min_length=3)]
    depth_scale: PositiveFloat


def read(path: Path) -> Listing:
    views = checked(RootModel[dict[str, dict[str, Any]]], read_pickled(path), path).root
    frames, skipped = [], dict[str, list[str]]()
    for name in sorted(views, key=lambda name: (len(name), name)):
        if is_lost_pose(views[name].get("extrinsic")):
            skipped.setdefault(LOST_POSE, []).append(name)
            continue
        view = checked(Calibration, views[name], path, name)
        # A few views have off-diagonal terms, which the authors ignore.
        (fx, _, cx, *_), (_, fy, cy, *_) = view.intrinsic[:2]
        frame = {
            "colour": inside(path, f"{name}/color.png"),
            "depth": inside(path, f"{name}/depth.png"),
            "pose": CONVENTION.decode_poses(np.reshape(view.extrinsic, (4, 4))).tolist(),
            "focal": (fx, fy),
            "centre": (cx, cy),
            "depth_unit": 1 / view.depth_scale,
            "farthest": FARTHEST,
        }
        frames.append(checked(Frame, frame, path, name))
    return Listing(frames, [path], skipped, path, CONVENTION)
