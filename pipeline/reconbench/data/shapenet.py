"""ShapeNetCore v1 and v2, unpacked or in zips."""

import posixpath
import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from reconbench.data.checksums import Checksums, checksum, files_in
from reconbench.data.names import escape_unprintable
from reconbench.data.selection import safe_names
from reconbench.data.source import Entry, Item, Selection
from reconbench.data.synsets import CLASSES, SEEN
from reconbench.digests import digest
from reconbench.errors import BadFileError, UnreadableFileError, UserError
from reconbench.geometry.cameras import turn
from reconbench.geometry.limits import check_bytes
from reconbench.geometry.mesh import Mesh
from reconbench.geometry.mesh_files import parse_mesh, read_mesh
from reconbench.options import Progress

CREDIT = "ShapeNetCore (Chang et al., 2015)"
FACING = {"model.obj": -90, "models/model_normalized.obj": 180}  # v1 and v2: the turn to face +z
_PART = re.compile(
    r"((?:.*/)?(\d{8})/(?!\d{8}/)([^/]+)/)((?!screenshots/).*\.(?:obj|mtl|jpe?g|png))", re.I
)


class _Archive(NamedTuple):
    zip_file: zipfile.ZipFile
    part_checksums: dict[str, dict[str, str]]  # by model directory, then by name within it


def is_in(place: Path) -> bool:
    if place.is_file():
        return place.suffix.lower() == ".zip"
    patterns = [
        f"{'[0-9]' * 8}/{level}*/{mesh}" for level in ("", f"{'[0-9]' * 8}/") for mesh in FACING
    ]
    return any(next(place.glob(each), None) for each in (f"{'[0-9]' * 8}.zip", *patterns))


def catalogue(place: Path, selection: Selection) -> list[Entry]:
    if selection.up not in (None, "y"):
        raise UserError(f"setting up: ShapeNetCore's up axis is y, not {selection.up}; omit it")
    models: dict[tuple[str, str], tuple[str, str]] = {}  # the zip and the mesh, by class and id
    for archive, name in _list_files(place):
        if (match := _PART.fullmatch(name)) and match[2] in CLASSES and match[4] in FACING:
            models.setdefault((match[2], match[3]), (archive, name))
    if not models:
        raise BadFileError(
            place, "holds no ShapeNetCore models; unpack any other archive of meshes first"
        )
    keys = sorted(models)
    ids = safe_names(f"{CLASSES[synset]}/{model}" for synset, model in keys)
    return [
        Entry(
            id=shape_id,
            archive=models[synset, model][0],
            file=models[synset, model][1],
            listed_name=model,
            category=CLASSES[synset],
            group=escape_unprintable(model),
            role="seen" if synset in SEEN else "novel",
        )
        for shape_id, (synset, model) in zip(ids, keys, strict=True)
    ]


def add_contents(entries: list[Entry], checksums: Checksums) -> list[Entry]:
    """Models whose mesh files have the same bytes share a group."""
    groups: dict[str, str] = {}
    result = []
    for entry in entries:
        parts = _compute_part_checksums(entry, checksums)
        group = groups.setdefault(parts[_folder_and_mesh(entry.file)[1]], entry.group)
        result.append(entry.model_copy(update={"group": group, "content": digest(parts)}))
    return result


def compute_content(item: Item, checksums: Checksums) -> str:
    return digest(_compute_part_checksums(item, checksums))


def fetch(place: Path, progress: Progress) -> list[dict[str, str]]:
    return [{"credit": CREDIT, "licence": "ShapeNet's terms of use"}]


def load(item: Item, place: Path) -> Mesh:
    folder, name = _folder_and_mesh(item.file)
    if item.archive:
        path = _get_archive_path(place, item.archive)

        def beside(other: str) -> bytes | None:
            inner = posixpath.normpath(posixpath.join(posixpath.dirname(item.file), other))
            return _member(path, inner) if inner.startswith(folder) else None

        mesh = parse_mesh(f"{path}/{item.file}", _member(path, item.file) or b"", beside)
    else:
        mesh = read_mesh(place / item.file, place / folder)
    return mesh.rotated(turn(FACING[name], 0).round())


def _list_files(dataset_path: Path) -> Iterator[tuple[str, str]]:
    """Yield the zip and the name of each file. Unpacked files come first, with "" as their zip."""
    names = [dataset_path.name] if dataset_path.is_file() else list(files_in(dataset_path))
    yield from (("", name) for name in names)
    for name in names:
        if name.lower().endswith(".zip") and "/" not in name:
            archive = _get_archive(_get_archive_path(dataset_path, name))
            yield from ((name, member_name) for member_name in archive.zip_file.namelist())


def _compute_part_checksums(item: Item, checksums: Checksums) -> dict[str, str]:
    """Return the checksums of a model's mesh, materials and textures, by name in its directory."""
    directory, _ = _folder_and_mesh(item.file)
    if item.archive:
        archive = _get_archive(_get_archive_path(checksums.root, item.archive))
        return archive.part_checksums.get(directory, {})
    names = (
        name for name in files_in(checksums.root / directory) if _PART.fullmatch(directory + name)
    )
    return {name: checksums.of(directory + name) for name in names}


def _folder_and_mesh(file: str) -> tuple[str, str]:
    name = next(each for each in FACING if file.endswith(f"/{each}"))
    return file.removesuffix(name), name


def _member(path: Path, name: str) -> bytes | None:
    zip_file = _get_archive(path).zip_file
    if not (member := zip_file.NameToInfo.get(name)):
        return None
    check_bytes(f"{path}/{name}", member.file_size)
    try:
        return zip_file.read(member)
    except OSError as error:
        raise UnreadableFileError(path, error.strerror or str(error)) from None
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        # Not a BadFileError: skipping the shape would quietly change the benchmark.
        raise UserError(f"{path}: damaged ({error}); download it again") from None


def _get_archive_path(dataset_path: Path, name: str) -> Path:
    return dataset_path if dataset_path.is_file() else dataset_path / name


def _get_archive(path: Path) -> _Archive:
    """Return the zip at `path`, which stays open until its size or date changes."""
    try:
        status = path.stat()
        return _open_archive(path, (status.st_size, status.st_ctime_ns))
    except OSError as error:
        raise UnreadableFileError(path, error.strerror or str(error)) from None
    except zipfile.BadZipFile as error:
        raise UserError(f"{path}: incomplete or damaged ({error}); download it again") from None


@lru_cache(len(CLASSES))
def _open_archive(path: Path, stamp: tuple[int, int]) -> _Archive:
    zip_file = zipfile.ZipFile(path)
    part_checksums: dict[str, dict[str, str]] = defaultdict(dict)
    for member in zip_file.infolist():
        if match := _PART.fullmatch(member.filename):
            part_checksums[match[1]][match[4]] = checksum(member.file_size, member.CRC)
    return _Archive(zip_file, part_checksums)
