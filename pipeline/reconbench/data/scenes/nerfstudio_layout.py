"""nerfstudio's transforms.json, with a depth map in millimetres for each frame."""

from collections import defaultdict
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, PositiveFloat, PositiveInt

from reconbench.data.scenes.frames import (
    LOST_POSE,
    Frame,
    Listing,
    Rigid,
    checked,
    inside,
    is_lost_pose,
)
from reconbench.data.scenes.poses import PoseConvention
from reconbench.errors import BadFileError
from reconbench.files import read_users_json

MARK = "transforms.json"
CONVENTION = PoseConvention(axes="OpenGL")
CAMERA_KEYS = ("camera_model", "fl_x", "fl_y", "cx", "cy", "w", "h")
DISTORTION_KEYS = ("distortion_params", "k1", "k2", "k3", "k4", "p1", "p2")


class Transforms(BaseModel):
    frames: list[dict[str, Any]]
    train_filenames: list[str] | None = None
    val_filenames: list[str] = []
    test_filenames: list[str] = []


class Described(BaseModel):
    """One frame, with the camera that `_merge_camera` gives it."""

    model_config = ConfigDict(allow_inf_nan=False)

    file_path: str
    depth_file_path: str
    transform_matrix: Rigid
    camera_model: Literal["OPENCV", "PINHOLE", "SIMPLE_PINHOLE", "RADIAL", "SIMPLE_RADIAL"] = (
        "OPENCV"
    )
    fl_x: PositiveFloat
    fl_y: PositiveFloat
    cx: float
    cy: float
    w: PositiveInt
    h: PositiveInt
    k1: float = 0
    k2: float = 0
    k3: float = 0
    k4: float = 0
    p1: float = 0
    p2: float = 0
    distortion_params: tuple[float, float, float, float, float, float] | None = None  # overrides


def read(path: Path) -> Listing:
    stored = read_users_json(path)
    transforms = checked(Transforms, stored, path)
    # nerfstudio scores its validation frames, and often names them as the test frames too.
    tested = transforms.test_filenames or transforms.val_filenames
    roles = {inside(path, name): "train" for name in transforms.train_filenames or ()}
    roles |= {inside(path, name): "validation" for name in transforms.val_filenames}
    roles |= {inside(path, name): "test" for name in tested}
    frames, skipped = [], defaultdict[str, list[str]](list)
    for number, fields in enumerate(transforms.frames, 1):
        name = str(fields.get("file_path", f"frame {number}"))
        if not fields.get("depth_file_path"):
            skipped["there is no depth_file_path"].append(name)
        elif is_lost_pose(fields.get("transform_matrix")):
            skipped[LOST_POSE].append(name)
        else:
            frame = checked(Described, _merge_camera(stored, fields), path, f"frame {number}")
            colour = inside(path, frame.file_path)
            if transforms.train_filenames is None or colour in roles:
                frames.append(_frame(frame, path, roles.get(colour)))
    if not any(fields.get("depth_file_path") for fields in transforms.frames):
        raise BadFileError(path, "no frame has a depth_file_path, and these methods need depth")
    if tested and not any(frame.role == "test" for frame in frames):
        cause = f"no held-out frame, such as {tested[0]}, is listed with a depth and a pose"
        raise BadFileError(path, cause)
    frames.sort(key=lambda frame: (len(str(frame.colour)), frame.colour))
    return Listing(frames, [path], skipped, path, CONVENTION)


def _merge_camera(top_level: dict[str, Any], frame: dict[str, Any]) -> dict[str, Any]:
    """Return the fields of `frame`, overridden by the top level's as in nerfstudio's parser.

    The distortion comes whole from one of the two. A top-level k4 alone does not override.
    """
    top_distortion, frame_distortion = (
        {key: fields[key] for key in DISTORTION_KEYS if key in fields}
        for fields in (top_level, frame)
    )
    is_overridden = bool(top_distortion.keys() - {"k4"}) or not frame_distortion
    return (
        {key: value for key, value in frame.items() if key not in DISTORTION_KEYS}
        | {key: top_level[key] for key in CAMERA_KEYS if key in top_level}
        | (top_distortion if is_overridden else frame_distortion)
    )


def _frame(frame: Described, path: Path, role: Any) -> Frame:
    return Frame(
        colour=inside(path, frame.file_path),
        depth=inside(path, frame.depth_file_path),
        pose=CONVENTION.decode_poses(np.array(frame.transform_matrix)).tolist(),
        focal=(frame.fl_x, frame.fl_y),
        centre=(frame.cx - 0.5, frame.cy - 0.5),  # it puts the first pixel's centre at a half
        size=(frame.w, frame.h),
        distortion=frame.distortion_params
        or (frame.k1, frame.k2, frame.k3, frame.k4, frame.p1, frame.p2),
        depth_unit=0.001,
        role=role,
    )
