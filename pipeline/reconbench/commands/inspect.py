"""How a file is read."""

from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageStat

from reconbench.errors import BadFileError
from reconbench.geometry.any_file import Content, kind_of, read_any
from reconbench.geometry.mesh import Mesh
from reconbench.geometry.mesh_files import write_mesh
from reconbench.geometry.point_files import Cloud
from reconbench.geometry.specks import remove_specks
from reconbench.geometry.voxel_files import Voxels

TRUTH_RESOLUTION = 256


def inspect(
    file: str | PathLike[str],
    solid: str | PathLike[str] | None = None,
    depth_unit: float | None = None,
    check_consistency: bool = True,
) -> dict[str, Any]:
    """Describe what a file, or an RGB-D scene's directory, holds.

    With `solid`, also write a mesh's watertight truth, in its coordinates. `depth_unit` is the
    number of metres per stored depth value of a scene. Without `check_consistency`, a scene whose
    views disagree is accepted.
    """
    path, content = Path(file), None
    if path.is_dir() or path.suffix.lower() == ".h5":
        facts = _describe_scene(
            path, {"depth_unit": depth_unit, "check_consistency": check_consistency}
        )
    elif path.suffix.lower() == ".safetensors":
        facts = _describe_model(path)
    else:
        facts = _describe_content(content := read_any(path))
    if solid:
        if not isinstance(content, Mesh):
            raise BadFileError(
                file, f"its kind is {facts['kind']}, with no faces, and a solid needs a mesh"
            )
        if Path(solid).resolve() == path.resolve():
            raise BadFileError(solid, "the solid would replace its own source; choose another name")
        mesh = remove_specks(content)  # as for a data set
        write_mesh(Path(solid), _truth(mesh))
        facts["warnings"] = list(mesh.warnings)
    return facts


def _describe_scene(path: Path, settings: dict[str, Any]) -> dict[str, Any]:
    # Imported here, since h5py would slow the inspection of other files.
    from reconbench.data.scenes.folders import open_scene
    from reconbench.data.scenes.frames import checked
    from reconbench.data.scenes.recipe import FEWEST_VIEWS, SceneRecipe

    scene = open_scene(path, checked(SceneRecipe, settings, path), 1)
    clouds = (view.cloud()[0] for view in scene.views if view.depth.any())
    corners = np.concatenate([[points.min(axis=0), points.max(axis=0)] for points in clouds])
    warnings = list(scene.warnings)
    if len(scene.views) < FEWEST_VIEWS:
        warnings.append(f"training needs {FEWEST_VIEWS} views, and this has {len(scene.views)}")
    return {
        "kind": "scene",
        "bounds": [corners.min(axis=0).tolist(), corners.max(axis=0).tolist()],
        "view_count": len(scene.views),
        "size": list(scene.views[0].camera.size),
        "warnings": warnings,
    }


def _describe_model(path: Path) -> dict[str, Any]:
    from reconbench.training.model_cards import read_card

    return {"kind": "model", "metadata": read_card(path).model_dump(mode="json"), "warnings": []}


def _describe_content(content: Content) -> dict[str, Any]:
    facts: dict[str, Any] = {"kind": kind_of(content)}
    if isinstance(content, Mesh):
        textures = len(content.paint.textures) if content.paint else 0
        facts |= {"bounds": content.bounds.tolist(), "area": content.area}
        facts |= {"triangles": len(content.faces), "textures": textures}
        facts["mean_colour"] = content.mean_colour.tolist()
    elif isinstance(content, Cloud):
        points = content.points
        facts |= {
            "bounds": [points.min(axis=0).tolist(), points.max(axis=0).tolist()],
            "count": len(points),
        }
    elif isinstance(content, Voxels):
        facts |= {"bounds": content.bounds.tolist(), "count": int(content.filled.sum())}
        facts |= {"grid": list(content.filled.shape), "cell": content.cell}
    else:
        facts |= {
            "size": list(content.size),
            "transparent": bool(np.asarray(content.getchannel("A")).min() < 255),
            "mean_colour": _compute_mean_colour(content),
        }
    return facts | {"warnings": list(getattr(content, "warnings", ()))}


def _compute_mean_colour(image: Image.Image) -> list[float]:
    """Return RGB in 0..1, with each pixel weighted by its alpha."""
    *colour_sums, alpha_sum = ImageStat.Stat(image.convert("RGBa")).sum
    return [colour_sum / max(alpha_sum, 1) for colour_sum in colour_sums]


def _truth(mesh: Mesh) -> Mesh:
    from reconbench.geometry.solid import solidify  # Numba takes longer than all the rest

    truth, (low, high) = solidify(mesh.normalised(), TRUTH_RESOLUTION).mesh(), mesh.bounds
    return truth.with_vertices((low + high) / 2 + truth.vertices * (high - low).max())
