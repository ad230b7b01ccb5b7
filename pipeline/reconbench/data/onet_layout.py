"""ONet's and ConvONet's preprocessed data: points.npz and pointcloud.npz for each model."""

import io
import zipfile
import zlib
from pathlib import Path, PurePosixPath

import numpy as np

from reconbench.data.checksums import Checksums
from reconbench.data.names import escape_unprintable
from reconbench.data.selection import SPLIT_NAMES, safe_names
from reconbench.data.source import Entry, Item, Selection, SplitName
from reconbench.data.synsets import CLASSES, NOVEL
from reconbench.digests import digest
from reconbench.errors import BadFileError, UserError
from reconbench.files import read_users_text
from reconbench.geometry.any_file import read_any
from reconbench.geometry.limits import check_bytes, read_limited
from reconbench.geometry.mesh import Surface
from reconbench.geometry.samples import Samples
from reconbench.geometry.voxel_files import Voxels
from reconbench.options import Progress

CREDIT = "the preprocessed shapes in {place}, in ONet's layout"
LABELS, SURFACE, VOXELS = "points.npz", "pointcloud.npz", "model.binvox"
FEWEST_POINTS = 1000


def is_in(place: Path) -> bool:
    return any(next(place.glob(f"*/*/{name}"), None) for name in (LABELS, SURFACE))


def catalogue(place: Path, selection: Selection) -> list[Entry]:
    if selection.up not in (None, "y"):
        raise UserError("setting up: shapes in ONet's layout are used as they are; leave it out")
    found = [
        (folder.name, model, split)
        for folder in sorted(place.glob("[!.]*/"))
        for model, split in _listed(folder).items()
    ]
    ids = safe_names(f"{CLASSES.get(synset, synset)}/{model}" for synset, model, _ in found)
    return [
        Entry(
            id=id,
            file=f"{synset}/{model}",
            listed_name=model,
            category=CLASSES.get(synset) or escape_unprintable(synset),
            group=id,
            role="novel" if synset in NOVEL else "seen",
            split=split,
        )
        for id, (synset, model, split) in zip(ids, found, strict=True)
    ]


def add_contents(entries: list[Entry], checksums: Checksums) -> list[Entry]:
    result = []
    for entry in entries:
        # ShapeNet lists some models under two classes, with one long id.
        is_shapenet_model = entry.category in CLASSES.values() and len(entry.listed_name) > 20
        group = escape_unprintable(entry.listed_name) if is_shapenet_model else entry.id
        content = compute_content(entry, checksums)
        result.append(entry.model_copy(update={"content": content, "group": group}))
    return result


def compute_content(item: Item, checksums: Checksums) -> str:
    names = (f"{item.file}/{name}" for name in (LABELS, SURFACE, VOXELS))
    return digest([checksums.of(n) if (checksums.root / n).is_file() else None for n in names])


def fetch(place: Path, progress: Progress) -> list[dict[str, str]]:
    return [{"credit": CREDIT.format(place=escape_unprintable(place.name))}]


def load(item: Item, place: Path) -> Samples:
    folder = place / item.file
    points, labels = _arrays(folder / LABELS, "occupancies")
    if labels.shape != (len(points),):
        if labels.dtype != np.uint8 or labels.shape != (-(-len(points) // 8),):
            cause = f"occupancies is {labels.dtype} {list(labels.shape)}, for {len(points)} points"
            raise BadFileError(folder / LABELS, cause)
        labels = np.unpackbits(labels, count=len(points))
    surface, normals = _arrays(folder / SURFACE, "normals")
    if normals.shape != surface.shape:
        raise BadFileError(folder / SURFACE, "normals and points differ in shape")
    if np.abs(surface).max() > 0.6 or np.ptp(surface, axis=0).max() < 0.5:
        raise BadFileError(
            folder / SURFACE, "its points do not fill the cube ±0.5, as this layout's do"
        )
    normals = np.nan_to_num(normals.astype(np.float32))
    normals /= np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-12)
    return Samples(Surface(surface, normals), points, labels > 0.5, _voxels(folder / VOXELS))


def _listed(folder: Path) -> dict[str, SplitName | None]:
    """The models of a class that its lists name, or all of them if it has none."""
    listed: dict[str, SplitName | None] = {}
    for name, split in SPLIT_NAMES.items():
        if (path := folder / f"{name}.lst").exists():
            for model in filter(None, map(str.strip, read_users_text(path).splitlines())):
                if PurePosixPath(model).name != model or model == "..":
                    raise BadFileError(path, f"{model!r} is not the name of a folder beside it")
                if listed.setdefault(model, split) != split:
                    raise BadFileError(path, f"{model} is in another list too")
    return dict(sorted(listed.items())) or dict.fromkeys(
        sorted(p.name for p in folder.glob("[!.]*/"))
    )


def _arrays(path: Path, other: str) -> tuple[np.ndarray, np.ndarray]:
    if not path.is_file():  # the shape's `content` changes once it exists
        raise BadFileError(path, "missing")
    content = read_limited(path)
    try:
        with np.load(io.BytesIO(content)) as file:
            for key in ("points", other):
                if key not in file:
                    raise BadFileError(path, f"has no key {key!r}, only {', '.join(file)}")
                check_bytes(f"{path}/{key}.npy", file.zip.getinfo(f"{key}.npy").file_size)
            points, second = file["points"].astype(np.float32), file[other]
    except (
        OSError,
        ValueError,
        TypeError,
        EOFError,
        MemoryError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise BadFileError(path, f"not a readable .npz file ({error})") from None
    if points.shape[1:] != (3,) or len(points) < FEWEST_POINTS or not np.isfinite(points).all():
        raise BadFileError(path, f"points must be finite, and [N, 3] with N from {FEWEST_POINTS:,}")
    return points, second


def _voxels(path: Path) -> np.ndarray | None:
    """The layout's loaders ignore the header's transform."""
    if not path.exists():
        return None
    if not isinstance(voxels := read_any(path), Voxels) or voxels.filled.shape != (32,) * 3:
        raise BadFileError(path, "not 32³ voxels")
    return voxels.filled
