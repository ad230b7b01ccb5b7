"""Scenes on disk, in any of the layouts."""

import os
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from reconbench.data.names import escape_unprintable
from reconbench.data.scenes import nerfstudio_layout, tum_layout, xnerf_layout
from reconbench.data.scenes.consistency import check_consistency
from reconbench.data.scenes.frames import Frame, Listing, load_view
from reconbench.data.scenes.recipe import FEWEST_VIEWS, SceneRecipe
from reconbench.data.scenes.selection import (
    HELD_OUT_ROLES,
    assign_roles,
    has_test_frame,
    select_frames,
)
from reconbench.data.scenes.store import Scene
from reconbench.digests import digest, file_digest
from reconbench.errors import BadFileError
from reconbench.geometry.rgbd import View

READERS = {each.MARK: each.read for each in (xnerf_layout, tum_layout, nerfstudio_layout)}
MOST_SCENES = 100
MIN_DEPTH = 0.01  # metres
MAX_NAMES_SHOWN = 3


def scenes_in(path: Path) -> dict[str, Path]:
    """The file that describes each scene, by a name that is safe in paths, in natural order."""
    if path.name in READERS and path.is_file():
        marks = [path]
    elif path.is_dir():
        marks = _marks([path]) or _marks(sorted(path.glob("[!.]*/"), key=_natural))
    else:
        marks = []
    if not marks:
        raise BadFileError(
            path,
            "not an RGB-D scene or a folder of them. A scene's folder holds calib.npy (X-NeRF), "
            "rgb.txt (TUM RGB-D) or transforms.json (nerfstudio).",
        )
    if len(marks) > MOST_SCENES:
        raise BadFileError(path, f"holds {len(marks)} scenes, and the limit is {MOST_SCENES}")
    named = {re.sub(r"\W", "_", mark.parent.resolve().name)[:80]: mark for mark in marks}
    if len({name.casefold() for name in named}) < len(marks):
        raise BadFileError(
            path,
            "two scenes link to one directory, or their names differ only in case or punctuation",
        )
    return named


def content_digest(mark: Path, recipe: SceneRecipe, is_legacy: bool = False) -> str:
    """Return a digest of every file that `read_scene` uses, whatever the directory's path.

    With `is_legacy`, return the digest that version 0.1.0 stored in its models. That version read
    neither calibration.txt nor frames with interpolated poses, and held out the same views.
    """
    listing = _read_listing(mark, recipe, FEWEST_VIEWS)
    frames, paths = listing.frames, listing.described_in
    if is_legacy:
        frames = [frame for frame in frames if not frame.is_interpolated]
        paths = [path for path in paths if path.name != tum_layout.CALIBRATION]
    images = [path for frame in frames for path in (frame.colour, frame.depth)]
    for path in images:
        if not path.is_file():
            raise BadFileError(path, f"missing, though {mark.name} lists it")
    return digest([file_digest(path) for path in (*paths, *images)])


def open_scene(path: Path, recipe: SceneRecipe, min_view_count: int) -> Scene:
    """Read the one scene at `path`, which is a prepared .h5 file or a capture."""
    if is_prepared_scene(path):
        return Scene.open(path)
    mark, *other_marks = scenes_in(path).values()
    if other_marks:
        raise BadFileError(
            path, f"holds {1 + len(other_marks)} scenes; name one, such as {mark.parent}"
        )
    return read_scene(mark, recipe, min_view_count)


def is_prepared_scene(path: Path) -> bool:
    return path.suffix.lower() == ".h5" and not path.is_dir()


def read_scene(mark: Path, recipe: SceneRecipe, min_view_count: int = FEWEST_VIEWS) -> Scene:
    """Read the selected frames of a capture, skip the unusable ones, and check the rest."""
    listing = _read_listing(mark, recipe, min_view_count)
    frames, views, skipped = _load_usable_views(listing, recipe, mark.parent)
    warnings = _describe_skipped(listing.skipped | skipped)
    _check_view_count(frames, min_view_count, mark, warnings)
    if has_test_frame(listing.frames) and not has_test_frame(frames):
        raise BadFileError(mark, "; ".join(["no held-out frame is usable", *warnings]))
    for index in _check_views(views, listing, recipe):
        name = os.path.relpath(frames[index].colour, mark.parent)
        warnings.append(f"the depth of {name} disagrees with the other views; check its pose")
    return Scene(views, assign_roles(frames), tuple(map(escape_unprintable, warnings)))


def _read_listing(mark: Path, recipe: SceneRecipe, min_view_count: int) -> Listing:
    """Return the capture's listing, reduced to the selected frames."""
    listing = READERS[mark.name](mark)
    frames = select_frames(listing.frames, recipe.views)
    _check_view_count(frames, min_view_count, mark, _describe_skipped(listing.skipped))
    return listing._replace(frames=frames)


def _load_usable_views(
    listing: Listing, recipe: SceneRecipe, directory: Path
) -> tuple[list[Frame], list[View], dict[str, list[str]]]:
    """Return the frames that have depths in range, their views, and the others' names by cause."""
    frames, views, skipped = [], [], dict[str, list[str]]()
    out_of_range_views, range_errors, has_too_near_view = [], [], False
    for frame in listing.frames:
        view, max_depth = load_view(frame, recipe), recipe.farthest or frame.farthest
        in_range = (view.depth > MIN_DEPTH) & (view.depth < max_depth)
        if in_range.sum() >= max(0.01 * np.count_nonzero(view.depth), 1):
            frames.append(frame)
            views.append(replace(view, depth=np.where(in_range, view.depth, 0).astype(np.float32)))
            continue
        cause = "the depth map holds no depth"
        if view.depth.any():
            median_depth = float(np.median(view.depth[view.depth > 0]))
            cause = (
                f"at {recipe.depth_unit or frame.depth_unit:g} m per value its median depth is "
                f"{median_depth:.2g} m, outside {MIN_DEPTH} to {max_depth:g} m; "
                "set depth_unit or farthest in prepare_scenes"
            )
            out_of_range_views.append(view)
            range_errors.append(BadFileError(frame.depth, cause))
            has_too_near_view |= median_depth <= MIN_DEPTH
        skipped.setdefault(cause, []).append(os.path.relpath(frame.depth, directory))
    # A few frames may see only distant surfaces. Anything else means a wrong unit or range.
    if has_too_near_view or len(out_of_range_views) > len(views):
        _check_views([*views, *out_of_range_views], listing, recipe)  # which may name the unit
        raise range_errors[0]
    return frames, views, skipped


def _check_views(views: list[View], listing: Listing, recipe: SceneRecipe) -> list[int]:
    if not recipe.check_consistency:
        return []
    depth_unit = recipe.depth_unit or listing.frames[0].depth_unit
    return check_consistency(views, listing.pose_file, listing.convention, depth_unit)


def _check_view_count(
    frames: list[Frame], min_view_count: int, mark: Path, warnings: list[str]
) -> None:
    roles = [frame.role for frame in frames]
    held_out_count = sum(role in roles for role in HELD_OUT_ROLES)
    other_count = sum(role not in HELD_OUT_ROLES for role in roles)
    if other_count + held_out_count < min_view_count:
        required = min_view_count - held_out_count
        noun = "view" if required == 1 else "views"
        cause = f"a scene needs {required} usable {noun}, and this has {other_count}"
        raise BadFileError(mark, "; ".join([cause, *warnings]))


def _describe_skipped(skipped: dict[str, list[str]]) -> list[str]:
    """Return one warning for each cause in `skipped`."""
    warnings = []
    for cause, names in skipped.items():
        shown = ", ".join(names[:MAX_NAMES_SHOWN]) + (", …" if names[MAX_NAMES_SHOWN:] else "")
        warnings.append(f"skipped {len(names)} frame{'s' * (len(names) > 1)} ({shown}): {cause}")
    return warnings


def _marks(folders: Iterable[Path]) -> list[Path]:
    found = ([each / name for name in READERS if (each / name).is_file()] for each in folders)
    return [marks[0] for marks in found if marks]


def _natural(path: Path) -> list[str | int]:
    return [int(part) if n % 2 else part for n, part in enumerate(re.split(r"(\d+)", path.name))]
