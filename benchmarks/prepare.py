"""A mesh → its 128³ solid, labelled queries, voxels, and 24 views with front and back depth."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import igl
import numpy as np
import trimesh
from scipy.spatial import cKDTree
from skimage.measure import marching_cubes
from trimesh.ray.ray_pyembree import RayMeshIntersector

from benchmarks import inputs
from benchmarks.timing import Case, Work, timed
from reconbench.data.prepare import prepare_shape
from reconbench.data.recipe import Recipe
from reconbench.digests import random_stream
from reconbench.geometry.cameras import Camera, random_poses
from reconbench.geometry.mesh import Mesh

TARGET = 10
SIDE, PIECES = 128, 8
Arrays = dict[str, np.ndarray]


def cases() -> Iterator[Case]:
    sizes: dict[str, tuple[Callable[[], list[Mesh]], int]] = {
        f"{PIECES} pieces of furniture, 64² views": (partial(inputs.pieces, PIECES), 64),
        f"{PIECES} pieces of furniture, 256² views": (partial(inputs.pieces, PIECES), 256),
        "a box of 12 triangles, 64² views": (partial(_alone, inputs.box), 64),
        "a scan of 2,000,000 triangles, 64² views": (partial(_alone, inputs.scan), 64),
    }
    for title, (meshes, size) in sizes.items():
        recipe = Recipe(
            truth_resolution=SIDE, surface_samples=30_000, queries=8192, views=24, image_size=size
        )
        baseline, ours = (partial(timed, partial(_side, f, meshes, recipe)) for f in (_igl, _ours))
        compared = "share of the voxels, or of the depths by over 0.001, whichever is larger"
        yield Case(title, baseline, ours, _differ, 0.05, compared)


def _alone(mesh: Callable[[], Mesh]) -> list[Mesh]:
    return [mesh()]


def _side(prepare: Any, meshes: Callable[[], list[Mesh]], recipe: Recipe) -> Work:
    loaded = meshes()
    return lambda: [prepare(str(number), mesh, recipe) for number, mesh in enumerate(loaded)]


def _ours(name: str, mesh: Mesh, recipe: Recipe) -> Arrays:
    """It also shades and textures each view, with nine samples to a pixel."""
    return prepare_shape(name, mesh, recipe)[1]


def _igl(name: str, mesh: Mesh, recipe: Recipe) -> Arrays:
    random, centres = np.random.default_rng(0), (np.arange(SIDE) + 0.5) / SIDE - 0.5
    vertices, faces = np.ascontiguousarray(mesh.vertices), np.ascontiguousarray(mesh.faces)

    def winding(points: np.ndarray) -> np.ndarray:
        return np.abs(igl.fast_winding_number(vertices, faces, points))

    grid = np.stack(np.meshgrid(centres, centres, centres, indexing="ij"), axis=-1)
    low, high = mesh.bounds
    in_box = ((low - 2 / SIDE < grid) & (grid < high + 2 / SIDE)).all(axis=-1)
    field = np.zeros(in_box.shape)
    field[in_box] = winding(grid[in_box])
    corners, triangles, *_ = marching_cubes(np.pad(field, 1), min(0.5, field.max() / 2))
    solid = trimesh.Trimesh((corners - 0.5) / SIDE - 0.5, triangles, process=False)
    surface, on = trimesh.sample.sample_surface(solid, recipe.surface_samples)
    near = [random.normal(surface[: recipe.queries], sigma) for sigma in (0.01, 0.1)]
    queries = np.concatenate([*near, random.uniform(-0.55, 0.55, (2 * recipe.queries, 3))])
    voxels = field > 0.5
    return {
        "surface/normals": solid.face_normals[on],
        "queries/occupancy": winding(queries) > 0.5,
        "queries/distance": cKDTree(surface).query(queries)[0],
        "voxels/128": np.packbits(voxels),
        "voxels/32": voxels.reshape([SIDE // 4, 4] * 3).any(axis=(1, 3, 5)),
        **_embree_views(name, trimesh.Trimesh(vertices, faces, process=False), recipe),
    }


def _embree_views(name: str, mesh: trimesh.Trimesh, recipe: Recipe) -> Arrays:
    caster, camera = RayMeshIntersector(mesh), Camera(recipe.image_size)
    rays, reach = camera.rays().reshape(-1, 3), 2 * camera.distance

    def first_hits(origins: np.ndarray, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        points, hit, _ = caster.intersects_location(origins, directions, multiple_hits=False)
        return hit, np.linalg.norm(points - origins[hit], axis=1)

    front, back = np.zeros((2, recipe.views, len(rays)), np.float32)
    for n, pose in enumerate(random_poses(recipe.views, "2dof", random_stream("poses", name))):
        eye, directions = np.tile(camera.distance * pose[2], (len(rays), 1)), rays @ pose
        hit, front[n, hit] = first_hits(eye, directions)
        again, lengths = first_hits((eye + reach * directions)[hit], -directions[hit])
        back[n, hit[again]] = reach - lengths
    return {"views/front": front, "views/back": back}


def _differ(theirs: list[Arrays], ours: list[Arrays]) -> float:
    """Our solid is 0.75 cells thicker by design, and an open mesh has no one right inside."""
    voxels, depths = [], []
    for a, b in zip(theirs, ours, strict=True):
        voxels.append(np.mean(np.unpackbits(a["voxels/128"]) != np.unpackbits(b["voxels/128"])))
        for name in ("views/front", "views/back"):
            gaps = np.abs(a[name].ravel() - b[name].ravel())
            depths.append(np.mean(gaps[a[name].ravel() > 0] > 1e-3))
    return float(max(np.mean(voxels), np.mean(depths)))
