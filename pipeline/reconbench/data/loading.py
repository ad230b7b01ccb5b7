"""Loading one planned shape for a job."""

from pathlib import Path

from reconbench.data.checksums import Checksums, verify_checksum
from reconbench.data.source import FileSource, Item, Source
from reconbench.errors import BadFileError, UnreadableFileError, UserError
from reconbench.geometry.cameras import UPRIGHT
from reconbench.geometry.mesh import Mesh
from reconbench.geometry.samples import Samples
from reconbench.geometry.specks import check_coverage, remove_specks


def load_shape(source: Source, item: Item, dataset_path: Path | None) -> Mesh | Samples:
    """Load `item` from the files that were planned. A mesh is upright, and has no stray specks.

    Raises BadFileError if their content is unusable, so that the shape can be skipped. An I/O error
    or a changed file raises a plain UserError: a skip would outlast it under the job's key.
    """
    try:
        try:
            shape = source.load(item, dataset_path)
        except UnreadableFileError:
            raise
        except BadFileError:
            _verify_content(source, item, dataset_path)
            raise
        _verify_content(source, item, dataset_path)
    except UnreadableFileError as error:
        raise UserError(str(error)) from None
    if not isinstance(shape, Mesh):
        return shape
    mesh = remove_specks(shape)
    try:
        check_coverage(mesh)
    except ValueError as error:
        raise BadFileError(item.file or item.id, str(error)) from None
    return mesh.rotated(UPRIGHT[item.up])


def _verify_content(source: Source, item: Item, dataset_path: Path | None) -> None:
    if dataset_path and isinstance(source, FileSource):
        content = source.compute_content(item, Checksums(dataset_path))
        verify_checksum(dataset_path / item.archive / item.file, content, item.content)
