"""A TUM RGB-D sequence: rgb.txt, depth.txt and groundtruth.txt, each on its own clock."""

import math
import re
from bisect import bisect_left
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from reconbench.data.scenes.frames import LOST_POSE, Frame, Listing, checked, inside
from reconbench.data.scenes.poses import PoseConvention
from reconbench.errors import BadFileError
from reconbench.files import read_users_json, read_users_text
from reconbench.options import Options

MARK = "rgb.txt"
CALIBRATION = "calibration.txt"
CONVENTION = PoseConvention(quaternion_order="qx qy qz qw")
MAX_PAIRING_SECONDS = 0.02
MAX_INTERPOLATION_SECONDS = 0.25  # between the poses before and after an image
PINHOLE_FIELDS = ("fx", "fy", "cx", "cy")
# How C runtimes and data frames print a number that is missing or not finite.
NON_FINITE = re.compile(r"[+-]?(nan.*|inf|infinity|1\.#.*|null|none|na|n/a|#n/a)", re.IGNORECASE)
SEPARATORS = " \t,;"
ENTRY = re.compile(rf"([^{SEPARATORS}]+)[{SEPARATORS}]*(.*)")


class Intrinsics(Options):
    """The content of intrinsics.json. The defaults are those that TUM recommends for its Kinect."""

    width: PositiveInt = 640
    height: PositiveInt = 480
    fx: PositiveFloat = 525
    fy: PositiveFloat = 525
    cx: float = 319.5
    cy: float = 239.5
    depth_units_per_metre: PositiveFloat = 5000


@dataclass(frozen=True)
class TimedFile:
    """The lines of a file that each start with a timestamp, in order of time."""

    path: Path
    times: list[float]
    values: list[str]  # the rest of each line
    superseded: list[str]  # the values whose timestamp recurs later with another value

    def find_nearest(self, time: float) -> int | None:
        """Return the index of the nearest line, or None if it is too far from `time` to pair."""
        after = bisect_left(self.times, time)
        neighbours = range(max(after - 1, 0), min(after + 1, len(self.times)))
        index = min(neighbours, key=lambda index: abs(self.times[index] - time))
        return index if abs(self.times[index] - time) <= MAX_PAIRING_SECONDS else None


def read(path: Path) -> Listing:
    files = [path, path.with_name("depth.txt"), path.with_name("groundtruth.txt")]
    colours, depths, trajectory = map(_read_timed_file, files)
    camera, camera_files = _read_intrinsics(path.parent)
    has_default_camera = not camera.model_fields_set.issuperset(PINHOLE_FIELDS)
    has_size = bool(camera.model_fields_set & {"width", "height"})
    frames, skipped = [], defaultdict[str, list[str]](list)
    if colours.superseded:
        skipped["a later image has the same timestamp"] = colours.superseded
    for time, name in zip(colours.times, colours.values, strict=True):
        if (depth_index := depths.find_nearest(time)) is None:
            skipped[f"depth.txt lists no depth within {MAX_PAIRING_SECONDS} s"].append(name)
        elif not (pose_weights := _weigh_poses(trajectory, time)):
            skipped["groundtruth.txt has no pose near that time"].append(name)
        elif (pose := _blend_poses(trajectory, pose_weights)) is None:
            skipped[LOST_POSE].append(name)
        else:
            fields = {
                "colour": inside(path, name),
                "depth": inside(path, depths.values[depth_index]),
                "pose": pose.tolist(),
                "is_interpolated": len(pose_weights) > 1,
                "focal": (camera.fx, camera.fy),
                "centre": (camera.cx, camera.cy),
                "size": (camera.width, camera.height) if has_size else None,
                "has_default_camera": has_default_camera,
                "depth_unit": 1 / camera.depth_units_per_metre,
            }
            frames.append(checked(Frame, fields, trajectory.path, name))
    return Listing(frames, [*files, *camera_files], skipped, trajectory.path, CONVENTION)


def _read_intrinsics(directory: Path) -> tuple[Intrinsics, list[Path]]:
    """Return intrinsics.json, completed from ETH3D's calibration.txt, and the files read."""
    camera, files = Intrinsics(), []
    if (path := directory / "intrinsics.json").exists():
        camera = checked(Intrinsics, read_users_json(path), path)
        files.append(path)
    path = directory / CALIBRATION
    if path.exists() and not camera.model_fields_set.issuperset(PINHOLE_FIELDS):
        fields = [field for _, line in _read_data_lines(path) for field in _split_fields(line)]
        if len(fields) != len(PINHOLE_FIELDS):
            raise BadFileError(
                path, f"expected the 4 numbers fx fy cx cy, got {len(fields)} values"
            )
        values = dict(zip(PINHOLE_FIELDS, fields, strict=True))
        camera = checked(Intrinsics, values | camera.model_dump(exclude_unset=True), path)
        files.append(path)
    return camera, files


def _read_data_lines(path: Path) -> list[tuple[int, str]]:
    """Return each line with its number, without comments and without a header that has no digit."""
    lines: list[tuple[int, str]] = []
    for number, text in enumerate(read_users_text(path).splitlines(), 1):
        line = re.sub(r"(^|\s)#(\s.*|$)", "", text.replace('"', "")).strip(SEPARATORS)
        is_header = not lines and not any(map(str.isdigit, line))
        if line and not line.startswith("#") and not is_header:
            lines.append((number, line))
    return lines


def _split_fields(line: str) -> list[str]:
    return re.findall(rf"[^{SEPARATORS}]+", line)


def _read_timed_file(path: Path) -> TimedFile:
    values, superseded = dict[float, str](), []
    for number, line in _read_data_lines(path):
        timestamp, value = ENTRY.findall(line)[0]
        try:
            time = float(timestamp)
        except ValueError:
            time = math.nan
        if not math.isfinite(time):
            raise BadFileError(path, f"line {number}: expected a timestamp, got {timestamp[:40]!r}")
        if values.get(time, value) != value:
            superseded.append(values[time])
        values[time] = value
    if not values:
        raise BadFileError(path, "lists nothing")
    times = sorted(values)
    return TimedFile(path, times, [values[time] for time in times], superseded)


def _weigh_poses(trajectory: TimedFile, time: float) -> dict[int, float]:
    """Return the weights, by index, of the poses that give the one at `time`. May be empty."""
    if (nearest := trajectory.find_nearest(time)) is not None:
        return {nearest: 1}
    after = bisect_left(trajectory.times, time)
    if not 0 < after < len(trajectory.times):
        return {}
    start, end = trajectory.times[after - 1 : after + 1]
    fraction = (time - start) / (end - start)
    is_near = end - start <= MAX_INTERPOLATION_SECONDS
    return {after - 1: 1 - fraction, after: fraction} if is_near else {}


def _blend_poses(trajectory: TimedFile, weights: dict[int, float]) -> np.ndarray | None:
    """Return [3, 4]: one pose, or the interpolation of two. None if tracking was lost in either."""
    from scipy.spatial.transform import Rotation, Slerp  # other layouts need not wait for it

    rows = np.array([_parse_pose(trajectory.values[index], trajectory.path) for index in weights])
    if not np.isfinite(rows).all() or np.abs(rows[:, 3:]).max(axis=1).min() < 1e-6:
        return None
    rotations, fractions = Rotation.from_quat(rows[:, 3:]), np.array(list(weights.values()))
    rotation = rotations[0] if len(rows) == 1 else Slerp([0, 1], rotations)(fractions[1])
    return np.c_[rotation.as_matrix(), fractions @ rows[:, :3]]


def _parse_pose(text: str, path: Path) -> np.ndarray:
    """Return tx ty tz qx qy qz qw, with NaN for missing values."""
    fields = ["nan" if NON_FINITE.fullmatch(field) else field for field in _split_fields(text)]
    try:
        return np.array(fields or ["nan"] * 7, float).reshape(7)
    except ValueError:
        raise BadFileError(path, f"{text[:200]!r} is not tx ty tz qx qy qz qw") from None
