"""A folder of meshes: flat, with a subfolder per class, or with train and test folders too."""

from collections import Counter
from pathlib import Path, PurePosixPath

from reconbench.data.checksums import Checksums, files_in
from reconbench.data.companions import compute_companion_checksums
from reconbench.data.names import escape_unprintable
from reconbench.data.selection import SPLIT_NAMES, safe_names
from reconbench.data.source import Entry, Item, Selection, SplitName
from reconbench.digests import digest
from reconbench.errors import BadFileError
from reconbench.geometry.cameras import Up
from reconbench.geometry.limits import MOST_BYTES
from reconbench.geometry.mesh import Mesh
from reconbench.geometry.mesh_files import MESH_SUFFIXES, read_mesh
from reconbench.options import Progress

CREDIT = "the meshes in {place}"
NO_CLASS = "unlabelled"
NOVEL_EVERY = 4  # unless the user names the novel classes


def catalogue(place: Path, selection: Selection) -> list[Entry]:
    files = [
        PurePosixPath(name) for name in files_in(place) if name.lower().endswith(MESH_SUFFIXES)
    ]
    if not files:
        raise BadFileError(
            place,
            f"holds no meshes ({', '.join(MESH_SUFFIXES)}), and is neither ShapeNetCore nor in "
            "ONet's layout. Unpack any archive of meshes first.",
        )
    return _entries(files, selection.up)


def fetch(place: Path, progress: Progress) -> list[dict[str, str]]:
    return [{"credit": CREDIT.format(place=escape_unprintable(place.name))}]


def load(item: Item, place: Path) -> Mesh:
    path = place / item.file
    if path.is_symlink() and not path.exists():  # its `content` changes once the target exists
        raise BadFileError(path, f"a link to {path.readlink()}, which does not exist")
    return read_mesh(path, place)


def add_contents(entries: list[Entry], checksums: Checksums) -> list[Entry]:
    """Files with the same bytes, or with the same name but for the suffix, share a group."""
    groups: dict[str, str] = {}
    result = []
    for entry in entries:
        if not (content := compute_content(entry, checksums)):  # preparing it will say why
            result.append(entry.model_copy(update={"group": entry.id}))
            continue
        own = checksums.of(entry.file)
        group = groups.get(own) or groups.get(entry.group) or entry.id
        groups[own] = groups[entry.group] = group
        update = {"group": group, "content": content}
        if entry.file.lower().endswith(".ply"):  # whose textures were not read
            update["legacy_content"] = digest(own, [])
        result.append(entry.model_copy(update=update))
    return result


def compute_content(item: Item, checksums: Checksums) -> str:
    """Digest the mesh file and the files that it names. Empty if it is missing or too large."""
    path = checksums.root / item.file
    if not (path.is_file() and path.stat().st_size <= MOST_BYTES):
        return ""
    companion_checksums = compute_companion_checksums(item.file, checksums, checksums.root)
    return digest(checksums.of(item.file), companion_checksums)


def _entries(files: list[PurePosixPath], up: Up | None) -> list[Entry]:
    stems = Counter(file.with_suffix("") for file in files)
    names = (file if stems[file.with_suffix("")] > 1 else file.with_suffix("") for file in files)
    split_directories = _find_split_directories(files)
    labels = [_parse_directories(file, split_directories) for file in files]
    classes = {category for category, _ in labels}
    has_classes = len(classes) < len(stems)  # and not a folder per model
    novel = sorted(classes - {NO_CLASS}, reverse=True)[::NOVEL_EVERY] if len(classes) > 1 else []
    is_modelnet = all(split for _, split in labels) and all(f.suffix == ".off" for f in files)
    ids = safe_names(map(str, names))
    return [
        Entry(
            id=shape_id,
            file=str(file),
            listed_name=file.stem,
            up=up or ("z" if is_modelnet else "y"),
            category=escape_unprintable(category) if has_classes else NO_CLASS,
            group=str(file.with_suffix("")),
            role="novel" if has_classes and category in novel else "seen",
            split=split,
        )
        for shape_id, file, (category, split) in zip(ids, files, labels, strict=True)
    ]


def _find_split_directories(files: list[PurePosixPath]) -> set[str]:
    """Return the top-level directories that are splits, as opposed to classes.

    A lone split name beside other directories is a class, as `train` is beside `bus` and `car`,
    unless it holds some of those classes itself.
    """
    top_names = {file.parts[0] for file in files if len(file.parts) > 1}
    candidates = {name for name in top_names if name.lower() in SPLIT_NAMES}
    class_names = top_names - candidates
    if not class_names or len({SPLIT_NAMES[name.lower()] for name in candidates}) > 1:
        return candidates
    return candidates & {
        file.parts[0] for file in files if len(file.parts) > 2 and file.parts[1] in class_names
    }


def _parse_directories(
    file: PurePosixPath, split_directories: set[str]
) -> tuple[str, SplitName | None]:
    """Return the class and the split that `file` has as split/class/… or as class/split/…."""
    first, second, *_ = *file.parts[:-1], NO_CLASS, NO_CLASS
    if first in split_directories:
        return second, SPLIT_NAMES[first.lower()]
    return first, SPLIT_NAMES.get(second.lower())
