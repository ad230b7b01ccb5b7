"""Ray-traced views of spheres and planes, and writers for each layout of a capture."""

import json
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation

WIDTH, HEIGHT, FOCAL, RADIUS = 64, 48, 70.0, 0.2
FLIP_Y_AND_Z = np.diag([1.0, -1, -1, 1])


@dataclass(frozen=True)
class Shot:
    """One frame: a camera-to-world `pose` with OpenCV's axes, and `depth` in metres."""

    pose: np.ndarray
    depth: np.ndarray
    colour: np.ndarray


def look_at(position, target=(0, 0, 0)):
    forward = np.subtract(target, position) / np.linalg.norm(np.subtract(target, position))
    right = np.cross(forward, (0, 0, 1)) / np.linalg.norm(forward[:2])
    return np.r_[np.c_[right, np.cross(forward, right), forward, position], [[0, 0, 0, 1]]]


def trace_shot(pose, spheres=(((0, 0, 0), RADIUS),), planes=(), size=(WIDTH, HEIGHT), focal=FOCAL):
    """`spheres` holds (centre, radius) pairs, and `planes` holds (axis, coordinate) pairs."""
    pixels = np.dstack(np.meshgrid(*(np.arange(side) - (side - 1) / 2 for side in size)))
    rays, position = pixels / focal @ pose[:3, :2].T + pose[:3, 2], pose[:3, 3]
    with np.errstate(invalid="ignore", divide="ignore"):
        hits = [(coordinate - position[axis]) / rays[..., axis] for axis, coordinate in planes]
        for centre, radius in spheres:
            offset = position - centre
            a, b, c = np.square(rays).sum(-1), rays @ offset, offset @ offset - radius**2
            hits.append((-b - np.sqrt(b * b - a * c)) / a)
    depth = np.min([np.where(hit > 0, hit, np.inf) for hit in hits], axis=0)
    depth[depth > 9] = 0
    colour = (127 + 100 * np.sin(20 * (position + depth[..., None] * rays))) * (depth > 0)[
        ..., None
    ]
    return Shot(pose, depth, colour.astype(np.uint8))


def make_orbit_pose(angle):
    return look_at((0.8 * np.cos(angle), 0.8 * np.sin(angle), 0.3))


def trace_orbit(count=7, step=0.5, **arguments):
    return [trace_shot(make_orbit_pose(step * index), **arguments) for index in range(count)]


def transform_poses(shots, function):
    return [replace(shot, pose=function(shot.pose)) for shot in shots]


def save_images(shot, colour_path, depth_path, units_per_metre):
    colour_path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(shot.colour).save(colour_path)
    Image.fromarray((shot.depth * units_per_metre).round().astype("u2")).save(depth_path)


def format_tum_pose(pose):
    is_valid = np.isfinite(pose).all() and pose.any()
    quaternion = Rotation.from_matrix(pose[:3, :3]).as_quat() if is_valid else pose[0]
    return " ".join(map(str, [*pose[:3, 3], *quaternion]))


def write_tum(directory, shots, units_per_metre=5000):
    """Write frame n at n seconds, and the intrinsics in calibration.txt."""
    for index, shot in enumerate(shots):
        save_images(shot, directory / f"c{index}.png", directory / f"z{index}.png", units_per_metre)
    for name, values in {
        "rgb": [f"c{index}.png" for index in range(len(shots))],
        "depth": [f"z{index}.png" for index in range(len(shots))],
        "groundtruth": [format_tum_pose(shot.pose) for shot in shots],
    }.items():
        lines = [f"{time}.0 {value}\n" for time, value in enumerate(values)]
        (directory / f"{name}.txt").write_text("".join(lines))
    (directory / "calibration.txt").write_text(f"{FOCAL} {FOCAL} 31.5 23.5\n")
    return directory


def write_nerfstudio(directory, shots, top_level=None, per_frame=None):
    """`top_level` and `per_frame` add fields. None as a value removes a top-level field."""
    frames = []
    for index, shot in enumerate(shots):
        names = {"file_path": f"c{index}.png", "depth_file_path": f"z{index}.png"}
        save_images(shot, *(directory / name for name in names.values()), 1000)
        matrix = shot.pose * FLIP_Y_AND_Z.diagonal()
        frames.append(names | {"transform_matrix": matrix.tolist()} | (per_frame or {}))
    camera = {"w": WIDTH, "h": HEIGHT, "fl_x": FOCAL, "fl_y": FOCAL, "cx": 32, "cy": 24}
    fields = camera | {"frames": frames} | (top_level or {})
    fields = {key: value for key, value in fields.items() if value is not None}
    (directory / "transforms.json").write_text(json.dumps(fields))
    return directory


def write_xnerf(directory, shots):
    calibration = {}
    for index, shot in enumerate(shots):
        view_directory = directory / f"view{index + 1}"
        save_images(shot, view_directory / "color.png", view_directory / "depth.png", 1000)
        is_valid = np.isfinite(shot.pose).all() and shot.pose.any()
        calibration[view_directory.name] = {
            "extrinsic": [np.linalg.inv(shot.pose) if is_valid else shot.pose],
            "intrinsic": np.array([[FOCAL, 0, 31.5, 0], [0, FOCAL, 23.5, 0], [0, 0, 1, 0]]),
            "depth_scale": 1000,
        }
    np.save(directory / "calib.npy", calibration)
    return directory


WRITERS = [write_tum, write_nerfstudio, write_xnerf]
