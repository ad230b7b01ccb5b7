"""A frame as a layout describes it, and how its files become a view."""

import os
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeVar

import numpy as np
from PIL import Image
from pydantic import AfterValidator, BaseModel, PositiveFloat, ValidationError

from reconbench.data.scenes.poses import PoseConvention
from reconbench.data.scenes.recipe import SceneRecipe
from reconbench.data.scenes.store import Role
from reconbench.errors import BadFileError
from reconbench.geometry.image_files import as_rgba, decoded
from reconbench.geometry.limits import MOST_PIXELS, read_limited
from reconbench.geometry.rgbd import Pinhole, View
from reconbench.options import Options

MAX_TRANSLATION = 1e12  # metres; float64 resolves 0.1 mm there
DEFAULT_CAMERA_SIZE = (640, 480)
MIN_CENTRE_MARGIN = 0.1  # between the principal point and the image's edge, as a fraction
SATURATED_DEPTH = 2**16 - 1  # which some sensors store where they measured nothing
LOST_POSE = "the pose is missing, zero or not finite"
Model = TypeVar("Model", bound=BaseModel)


def _rigid(matrix: list[list[float]]) -> list[list[float]]:
    if len(matrix) not in (3, 4) or {len(line) for line in matrix} != {4}:
        raise ValueError("is not a 4×4 matrix")
    turn, last = np.array(matrix)[:3, :3], [0.0, 0.0, 0.0, 1.0]
    is_turn = np.allclose(turn @ turn.T, np.eye(3), atol=0.01) and np.linalg.det(turn) > 0
    if not is_turn or not np.allclose(matrix[3:] or last, last, atol=1e-6):
        raise ValueError("is not a rotation with a shift in its last column")
    if not np.abs(matrix).max() < MAX_TRANSLATION:
        raise ValueError(f"has a translation beyond the limit of {MAX_TRANSLATION:g}")
    return [*matrix[:3], last]


def is_lost_pose(matrix: object) -> bool:
    """Return whether a stored `matrix` marks lost tracking: it is null, zero or not finite."""
    try:
        values = np.array(matrix, float)  # None becomes NaN
    except (TypeError, ValueError, OverflowError):
        return False  # malformed, which validation reports
    return not np.isfinite(values).all() or not values.ravel()[:12].any()


Rigid = Annotated[list[list[float]], AfterValidator(_rigid)]


class Frame(Options):
    colour: Path
    depth: Path
    pose: Rigid  # as in `geometry.rgbd`, like the next two
    focal: tuple[PositiveFloat, PositiveFloat]
    centre: tuple[float, float]
    size: tuple[int, int] | None = None  # that those are for, if the layout says
    has_default_camera: bool = False  # TUM's, which is valid only at DEFAULT_CAMERA_SIZE
    is_interpolated: bool = False  # whether the pose was interpolated in time
    distortion: tuple[float, ...] = ()  # k1, k2, k3, k4, p1, p2
    depth_unit: PositiveFloat
    farthest: float = 10
    role: Role | None = None  # if the layout says


class Listing(NamedTuple):
    frames: list[Frame]  # in the order in which they were taken
    described_in: list[Path]
    skipped: dict[str, list[str]]  # the names of unusable frames, by cause
    pose_file: Path
    convention: PoseConvention  # in which `pose_file` is read


def checked(kind: type[Model], values: Any, path: Path, where: str = "") -> Model:
    try:
        return kind.model_validate(values)
    except ValidationError as failure:
        error = failure.errors()[0]
        place = " ".join(filter(None, [where, ".".join(map(str, error["loc"]))]))
        cause = error["msg"].removeprefix("Value error, ")
        raise BadFileError(path, f"{place}: {cause}".removeprefix(": ")) from None


def inside(listing: Path, name: str) -> Path:
    """The file that a listing names, which must lie in the listing's own folder."""
    folder = Path(os.path.normpath(listing.absolute().parent))
    path = Path(os.path.normpath(folder / name.replace("\\", "/")))
    if not path.is_relative_to(folder):
        raise BadFileError(listing, f"{name} lies outside the scene's folder")
    return path


def load_view(frame: Frame, recipe: SceneRecipe) -> View:
    """Read the files of `frame`. The depths are in metres, and not yet limited to a range."""
    image, stored_depth = _image(frame.colour), _depths(frame.depth)
    calibrated_size = _get_calibrated_size(frame, image.size)
    for path, (width, height) in ((frame.colour, image.size), (frame.depth, stored_depth.size)):
        if abs(width / height * calibrated_size[1] / calibrated_size[0] - 1) > 0.02:
            sizes = f"{width}×{height}, but its camera is {_format_size(calibrated_size)}"
            raise BadFileError(path, f"has other proportions than its camera: it is {sizes}")

    scale = min(recipe.longest_side / max(image.size), 1)
    size = round(image.width * scale), round(image.height * scale)
    camera = Pinhole(calibrated_size, frame.focal, frame.centre, np.array(frame.pose)).resized(size)
    colour = np.array(_composite_over_black(image).resize(size, Image.Resampling.BOX))
    values = np.array(stored_depth.resize(size, Image.Resampling.NEAREST), float)
    is_measured = np.isfinite(values) & (values > 0) & (values != SATURATED_DEPTH)
    depth = np.where(is_measured, values, 0) * (recipe.depth_unit or frame.depth_unit)
    view = View(camera, colour, depth)
    return _undistort_view(view, frame.distortion) if any(frame.distortion) else view


def _get_calibrated_size(frame: Frame, image_size: tuple[int, int]) -> tuple[int, int]:
    """Return the image size to which the intrinsics of `frame` refer."""
    size = frame.size or image_size
    if frame.has_default_camera and not size == image_size == DEFAULT_CAMERA_SIZE:
        raise BadFileError(
            frame.colour,
            f"is {_format_size(image_size)}, but TUM's default intrinsics are for "
            f"{_format_size(DEFAULT_CAMERA_SIZE)} images; put the camera's fx fy cx cy in "
            "calibration.txt or intrinsics.json, beside rgb.txt",
        )
    if (
        not frame.size
        and np.abs(np.divide(frame.centre, size) - 0.5).max() > 0.5 - MIN_CENTRE_MARGIN
    ):
        raise BadFileError(
            frame.colour,
            f"is {_format_size(size)}, but its principal point is at cx={frame.centre[0]:g}, "
            f"cy={frame.centre[1]:g}, so the intrinsics are not in pixels of this image; rescale "
            "them, or give their width and height in intrinsics.json",
        )
    return size


def _format_size(size: tuple[int, int]) -> str:
    return f"{size[0]}×{size[1]}"


def _composite_over_black(image: Image.Image) -> Image.Image:
    """Convert to RGB on the background that the scene methods render."""
    rgba = as_rgba(image)
    # Some camera drivers leave an unused fourth channel at 0.
    if rgba.getchannel("A").getextrema() not in ((0, 0), (255, 255)):
        rgba = Image.alpha_composite(Image.new("RGBA", rgba.size, "black"), rgba)
    return rgba.convert("RGB")


def _image(path: Path) -> Image.Image:
    """As stored: a calibration knows nothing of an EXIF rotation."""
    try:
        return decoded(read_limited(path))
    except ValueError as error:
        raise BadFileError(path, str(error)) from None


def _depths(path: Path) -> Image.Image:
    if path.suffix.lower() != ".npy":
        if (image := _image(path)).mode[0] not in "IF":
            raise BadFileError(path, f"depth needs one channel of 16 bits, not mode {image.mode}")
        return Image.fromarray(np.asarray(image, np.float32))
    try:
        array = np.load(path, mmap_mode="r").squeeze()
    except (OSError, ValueError, EOFError) as error:
        raise BadFileError(path, f"not a readable array of numbers ({error})") from None
    if array.ndim != 2 or array.dtype.kind not in "uif" or not 0 < array.size <= MOST_PIXELS:
        raise BadFileError(path, f"holds {array.dtype} {list(array.shape)}, not one depth map")
    return Image.fromarray(array.astype(np.float32))


def _undistort_view(view: View, distortion: tuple[float, ...]) -> View:
    """Undo Brown-Conrady distortion. Pixels that the lens did not see get no depth."""
    from scipy.ndimage import map_coordinates

    camera, (k1, k2, k3, k4, p1, p2) = view.camera, distortion
    x, y = np.moveaxis((camera.pixels() - camera.centre) / camera.focal, -1, 0)
    r2 = x**2 + y**2
    radial = 1 + r2 * (k1 + r2 * (k2 + r2 * (k3 + r2 * k4)))
    columns = (x * radial + 2 * p1 * x * y + p2 * (r2 + 2 * x**2)) * camera.focal[0]
    rows = (y * radial + 2 * p2 * x * y + p1 * (r2 + 2 * y**2)) * camera.focal[1]
    at = [rows + camera.centre[1], columns + camera.centre[0]]
    channels = [map_coordinates(view.colour[..., c], at, order=1, mode="nearest") for c in range(3)]
    return View(camera, np.stack(channels, axis=-1), map_coordinates(view.depth, at, order=0))
