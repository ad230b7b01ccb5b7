"""Take a folder of predictions from other code as a row's meshes."""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from reconbench.data.checksums import Checksums, verify_checksum
from reconbench.data.companions import compute_prediction_content
from reconbench.data.store import Store
from reconbench.digests import random_stream
from reconbench.errors import BadFileError
from reconbench.geometry.any_file import kind_of, read_any
from reconbench.geometry.mesh import Mesh
from reconbench.geometry.mesh_files import NoSurfaceError
from reconbench.geometry.point_files import Cloud
from reconbench.scoring.metrics import check_coordinate_range
from reconbench.stages.predictions import write_predictions
from reconbench.stages.runner import Running

PLAUSIBLE_REACH = 0.125, 2
REACH_QUANTILE, REACH_SAMPLE_COUNT = 0.95, 1000


def run(
    job: Running,
    index: Path,
    shapes: list[str],
    files: dict[str, str],
    contents: dict[str, str],
    folder: Path,
) -> None:
    """`files` and `contents` give each prediction's name in `folder` and planned digest, by id."""
    scored = Store.open(index).named(shapes)
    if missing := [shape.id for shape in scored if shape.id not in files]:
        names = ", ".join(missing[:5]) + ", …" * (len(missing) > 5)
        print(f"{folder} lacks {len(missing)} shapes, which fail: {names}", file=sys.stderr)
    meshes = (
        _read_verified(folder, files[s.id], contents[s.id]) if s.id in files else Mesh.empty()
        for s in scored
    )
    write_predictions(job, scored, _check_frame(meshes, folder))


def _check_frame(meshes: Iterable[Mesh], folder: Path) -> Iterator[Mesh]:
    """Yield `meshes`, then refuse them if their typical size is far from the truths'."""
    reaches = []
    for mesh in meshes:
        yield mesh
        reaches += [_measure_reach(mesh)] if len(mesh.vertices) else []
    if reaches and not PLAUSIBLE_REACH[0] < np.median(reaches) < PLAUSIBLE_REACH[1]:
        raise BadFileError(
            folder,
            f"its predictions reach {np.median(reaches):.3g} from the origin, but the truths "
            "about 0.5. They must be in the frame that the export's split.json gives.",
        )


def _measure_reach(mesh: Mesh) -> float:
    """Return half the side of the centred cube that holds a mesh or a cloud, less its outliers."""
    rng = random_stream("reach")
    points = mesh.sample(REACH_SAMPLE_COUNT, rng).points if mesh.area else mesh.vertices
    return float(np.quantile(np.abs(points).max(axis=1), REACH_QUANTILE))


def _read_verified(directory: Path, file: str, planned_content: str) -> Mesh:
    mesh = _read(directory / file)
    content = compute_prediction_content(file, Checksums(directory))
    verify_checksum(directory / file, content, planned_content)
    check_coordinate_range(directory / file, mesh.vertices)
    return mesh


def _read(path: Path) -> Mesh:
    """A cloud becomes a mesh with no faces."""
    try:
        content = read_any(path)
    except NoSurfaceError:
        return Mesh.empty()
    if isinstance(content, Cloud):
        return Mesh.empty().with_vertices(content.points)
    if not isinstance(content, Mesh):
        raise BadFileError(
            path, f"holds {kind_of(content)}, but a prediction is a mesh or a point cloud"
        )
    return Mesh(content.vertices, content.faces)
