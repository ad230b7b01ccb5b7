"""The folder of meshes that `extract` and `reference` write, and later stages read."""

from collections.abc import Iterable
from itertools import takewhile
from pathlib import Path

from reconbench.data.store import Shape
from reconbench.files import write_json, write_text
from reconbench.geometry.mesh import Mesh
from reconbench.geometry.mesh_files import CloudError, NoSurfaceError, read_mesh, write_mesh
from reconbench.stages.runner import Running


def count_written(job: Running, shapes: list[Shape]) -> int:
    """By an attempt that was stopped."""
    return len(list(takewhile(Path.exists, (_path(job.output, shape) for shape in shapes))))


def write_predictions(
    job: Running, shapes: list[Shape], meshes: Iterable[Mesh], first: int = 0
) -> None:
    """An empty prediction gets a file too. The job's output lists the shapes."""
    for shape, mesh in zip(job.each(shapes[first:]), meshes, strict=True):
        write_mesh(_path(job.output, shape), mesh)
    lowered_count = sum(is_level_lowered(job.output, shape) for shape in shapes)
    job.record.metrics(0, {"levels_lowered": lowered_count})
    write_json(job.output, [shape.id for shape in shapes])


def record_level(listing: Path, shape: Shape, is_lowered: bool) -> None:
    """Record whether the level of `shape` was lowered. Call it before the mesh is written.

    Each shape has its own marker file, so that a resumed job keeps those of earlier attempts.
    """
    if is_lowered:
        write_text(_get_marker_path(listing, shape), "")
    else:
        _get_marker_path(listing, shape).unlink(missing_ok=True)


def is_level_lowered(listing: Path, shape: Shape) -> bool:
    """Return whether the field of `shape` was meshed at a lower level than its model's."""
    return _get_marker_path(listing, shape).exists()


def read_prediction(listing: Path, shape: Shape) -> Mesh:
    try:
        return read_mesh(_path(listing, shape))
    except CloudError as cloud:  # from other code
        return Mesh.empty().with_vertices(cloud.points)
    except NoSurfaceError:
        return Mesh.empty()


def _get_marker_path(listing: Path, shape: Shape) -> Path:
    return listing.with_name("levels_lowered") / f"{shape.id}.marker"


def _path(listing: Path, shape: Shape) -> Path:
    return listing.with_name("meshes") / f"{shape.id}.ply"
