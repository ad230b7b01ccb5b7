"""From a source mesh to everything that is stored about it."""

from dataclasses import replace

import numpy as np

from reconbench.data.backgrounds import Backgrounds
from reconbench.data.fingerprints import compute_fingerprint, compute_signature
from reconbench.data.recipe import QUERY_KINDS, Recipe
from reconbench.digests import random_stream
from reconbench.errors import BadFileError
from reconbench.geometry.cameras import REACH, Camera, random_poses
from reconbench.geometry.mesh import Mesh, Surface
from reconbench.geometry.nearest import distance_to_surface
from reconbench.geometry.render import random_light, render
from reconbench.geometry.samples import Samples
from reconbench.geometry.samples_to_solid import solid_of
from reconbench.geometry.solid import Solid, solidify

ERROR_PROBES = 2000
LABELLED = 100_000  # as in ONet's own files


def prepare_shape(
    name: str, source: Mesh, recipe: Recipe, photos: Backgrounds | None = None
) -> tuple[Solid, dict[str, np.ndarray]]:
    """The truth of a shape, and its arrays by their names in a shard."""
    random = random_stream("prepare", name)
    mesh = source.normalised()
    solid = solidify(mesh, recipe.truth_resolution)
    truth = solid.mesh()
    area = truth.area
    surface = truth.sample(recipe.surface_samples, random)
    arrays = _labels(solid, surface, area, _queries(surface, recipe.queries, random))
    error = _truth_error(mesh.sample(len(surface.points), random), mesh.area, surface, area)
    arrays |= {"source_bounds": source.bounds, "truth_error": error}
    arrays |= {"fingerprint": compute_fingerprint(mesh), "signature": compute_signature(mesh)}
    return solid, arrays | _views(name, mesh, recipe, photos)


def prepare_samples(
    name: str, source: Samples, recipe: Recipe
) -> tuple[Solid, dict[str, np.ndarray]]:
    """As for a mesh, but with no views. What the data set holds itself is used as it is."""
    random = random_stream("prepare", name)
    try:
        solid = solid_of(source, recipe.truth_resolution)
    except ValueError as error:
        raise BadFileError(name, str(error)) from None
    truth = solid.mesh()
    drawn = np.resize(random.permutation(len(source.surface.points)), recipe.surface_samples)
    surface = Surface(*(each[drawn] for each in source.surface))
    queries, cube = _queries(surface, recipe.queries, random), QUERY_KINDS.index("cube")
    drawn = np.resize(random.permutation(len(source.points)), recipe.queries)
    queries[cube] = source.points[drawn]
    arrays = _labels(solid, surface, truth.area, queries)
    arrays["queries/occupancy"][cube] = source.inside[drawn]
    arrays["queries/distance"][cube] = np.copysign(
        arrays["queries/distance"][cube], 0.5 - source.inside[drawn]
    )
    if source.voxels is not None:
        arrays["voxels/32"] = np.packbits(source.voxels)
    ours = truth.sample(recipe.surface_samples, random)
    point_mesh = _make_point_mesh(source.surface.points)
    return solid, arrays | {
        "source_bounds": np.stack([surface.points.min(axis=0), surface.points.max(axis=0)]),
        "truth_error": _truth_error(surface, truth.area, ours, truth.area),
        "fingerprint": compute_fingerprint(point_mesh),
        "signature": compute_signature(point_mesh),
        "labelled/points": np.resize(source.points, (LABELLED, 3)).astype(np.float16),
        "labelled/inside": np.resize(source.inside, LABELLED),
    }


def _make_point_mesh(points: np.ndarray) -> Mesh:
    """Return a normalised mesh with a face of no extent at each of `points` [N, 3]."""
    return Mesh(points.astype(float), np.arange(len(points)).repeat(3).reshape(-1, 3)).normalised()


def _labels(
    solid: Solid, surface: Surface, area: float, queries: np.ndarray
) -> dict[str, np.ndarray]:
    """`queries` is [kinds, Q, 3]."""
    flat, voxels = queries.reshape(-1, 3), solid.voxels(128)
    inside = solid.contains(flat)
    distance = np.maximum(distance_to_surface(flat, surface, area), 1e-6)
    return {
        "surface/points": surface.points,
        "surface/normals": surface.normals.astype(np.float16),
        "queries/points": queries,
        "queries/occupancy": inside.reshape(queries.shape[:2]),
        "queries/distance": np.where(inside, -distance, distance).reshape(queries.shape[:2]),
        "voxels/128": np.packbits(voxels),
        "voxels/32": np.packbits(coarsened(coarsened(voxels))),
    }


def coarsened(voxels: np.ndarray) -> np.ndarray:
    """Half the resolution. A cell is filled if any part of it is, so that thin parts survive."""
    for _ in range(3):
        voxels = np.moveaxis(voxels[::2] | voxels[1::2], 0, 2)
    return voxels


def _queries(surface: Surface, count: int, random: np.random.Generator) -> np.ndarray:
    def around_surface(sigma: float) -> np.ndarray:
        return random.normal(random.choice(surface.points, count), sigma)

    directions = random.normal(size=(count, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    kinds = {
        "near": around_surface(0.01),
        "wide": around_surface(0.1),
        "cube": random.uniform(-0.55, 0.55, (count, 3)),
        "ball": directions * REACH * np.cbrt(random.random((count, 1))),
    }
    return np.array([kinds[kind] for kind in QUERY_KINDS], np.float32)


def _truth_error(
    source: Surface, source_area: float, truth: Surface, truth_area: float
) -> np.ndarray:
    """The mean and the 99th percentile of the distance from truth to source, then in reverse."""
    added = distance_to_surface(truth.points[:ERROR_PROBES], source, source_area)
    hidden = distance_to_surface(source.points[:ERROR_PROBES], truth, truth_area)
    return np.ravel([(gaps.mean(), np.quantile(gaps, 0.99)) for gaps in (added, hidden)])


def _views(
    name: str, mesh: Mesh, recipe: Recipe, photos: Backgrounds | None
) -> dict[str, np.ndarray]:
    # Separate streams, so that other settings leave the poses and the lights as they were.
    poses = random_poses(recipe.views, recipe.poses, random_stream("poses", name))
    lights, scenery = random_stream("lights", name), random_stream("photos", name)
    camera, mesh = Camera(recipe.image_size), replace(mesh, paint=mesh.any_paint)
    views = [
        render(
            mesh.rotated(pose),
            camera,
            random_light(lights),
            photos.sample_crop(scenery) if photos else None,
        )
        for pose in poses
    ]
    image, mask, normals, front, back = map(np.stack, zip(*views, strict=True))
    return {
        "views/pose": poses.astype(np.float32),
        "views/image": image,
        "views/mask": mask,
        "views/normals": np.round(normals * 127).astype(np.int8),
        "views/front": front,
        "views/back": back,
    }
