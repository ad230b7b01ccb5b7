"""Where the meshes of `reconstruct` go."""

import sys
from collections import Counter
from pathlib import Path

from reconbench.data.checksums import files_in
from reconbench.errors import BadFileError, UserError
from reconbench.geometry.any_file import SUFFIXES
from reconbench.geometry.image_files import UNSUPPORTED_IMAGE_SUFFIXES
from reconbench.geometry.mesh_files import WRITTEN_SUFFIXES


def destinations(sources: list[Path], output: Path, suffix: str = ".ply") -> dict[Path, Path]:
    """Each input's mesh file. A folder stands for the files in it, and `output` for many is one."""
    names = {path: name for source in sources for path, name in _files(source, output).items()}
    is_mesh = output.suffix.lower() in WRITTEN_SUFFIXES
    is_file = not output.is_dir() and (is_mesh or (bool(output.suffix) and len(names) == 1))
    if is_file and len(names) > 1:
        raise UserError(f"{output}: there are {len(names)} inputs, so name a folder")
    if is_file and not is_mesh:
        raise BadFileError(output, f"a mesh can be written as {', '.join(WRITTEN_SUFFIXES)}")

    targets, taken = {}, {path.resolve() for path in names}
    for path, name in names.items():
        target = targets[path] = output if is_file else output / name.with_suffix(suffix)
        # A mesh that is named after an input, and lies beside it, may well be its truth.
        is_beside = not is_file and target.exists() and target.parent.samefile(path.parent)
        if is_beside or target.resolve() in taken:
            raise UserError(f"the mesh of {path} would replace {target}; choose another output")
        taken.add(target.resolve())
    return targets


def _files(source: Path, output: Path) -> dict[Path, Path]:
    """Map each input file of `source` to its name within the output directory.

    A file of an unknown format is reported on standard error and left out.
    """
    if not source.is_dir():
        return {source: Path(source.name)}
    paths = [source / name for name in files_in(source)]
    if not source.resolve().is_relative_to(output.resolve()):
        # The meshes of an earlier run are no inputs.
        paths = [path for path in paths if not path.resolve().is_relative_to(output.resolve())]
    names = {}
    for path in paths:
        if path.suffix.lower() in (*SUFFIXES, *UNSUPPORTED_IMAGE_SUFFIXES):
            names[path] = path.relative_to(source)
        else:
            print(f"warning: {path}: skipped, as its format is not supported", file=sys.stderr)
    if not names:
        raise BadFileError(source, "holds no images, voxels or points")
    # IMG_1.HEIC and IMG_1.JPG keep their suffixes, so that their meshes have different names.
    stem_counts = Counter(name.with_suffix("") for name in names.values())
    return {
        path: Path(f"{name}{name.suffix}") if stem_counts[name.with_suffix("")] > 1 else name
        for path, name in names.items()
    }
