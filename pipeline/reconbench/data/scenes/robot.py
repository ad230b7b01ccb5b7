"""X-NeRF's ten scenes of a robot arm over a table, from its authors' repository."""

import csv
from collections import defaultdict
from pathlib import Path

from reconbench.data.downloads import (
    cache_folder,
    download,
    has_checksum,
    lock_cache_entry,
    make_cache_directory,
)
from reconbench.digests import digest
from reconbench.errors import UserError
from reconbench.files import atomic
from reconbench.options import Progress

CREDIT = "X-NeRF's RGB-D scenes (Zhu, Fang and Lu; MIT licence)"
COMMIT = "bc506e51f513f7f740b332e4cfbba835f6f0c4b8"
URL = f"https://raw.githubusercontent.com/HaoyiZhu/XNeRF/{COMMIT}/data"
CHECKSUMS = Path(__file__).with_name("robot.csv")


def folder() -> Path:
    return cache_folder() / f"xnerf-{COMMIT[:7]}"


def contents() -> dict[str, str]:
    """Each scene's `content_digest`, known before the download."""
    files = defaultdict(list)
    for name, checksum in _checksums().items():
        files[name.partition("/")[0]].append(checksum[:12])
    return {scene: digest(checksums) for scene, checksums in files.items()}


def fetch(progress: Progress) -> None:
    """Only a file with the right checksum reaches the cache, and none is fetched twice."""
    checksums = _checksums()
    for done, (name, checksum) in enumerate(checksums.items()):
        progress(done / len(checksums), name)
        if not has_checksum(path := folder() / name, checksum):
            with lock_cache_entry(folder()):
                if not has_checksum(path, checksum):
                    make_cache_directory(path.parent)
                    _download(name, path, checksum)


def _download(name: str, path: Path, checksum: str) -> None:
    try:
        with atomic(path) as partial:
            download(f"{URL}/{name}", partial, lambda *_: None)
            if not has_checksum(partial, checksum):
                raise UserError(f"{URL}/{name} has the wrong checksum")
    except UserError as error:
        raise UserError(
            f"could not download X-NeRF's scenes: {error}. Instead, set scenes=PATH to a copy of "
            "the data folder of github.com/HaoyiZhu/XNeRF, to a TUM RGB-D sequence or to a "
            "nerfstudio capture with depth; or set scenes=furnished, which are rendered here."
        ) from None


def _checksums() -> dict[str, str]:
    with CHECKSUMS.open(encoding="utf-8", newline="") as file:
        return {row["file"]: row["sha256"] for row in csv.DictReader(file)}
