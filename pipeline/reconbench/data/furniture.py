"""The default data set: 586 models from Sweet Home 3D's furniture libraries, version 1.8.

The classes and groups in furniture.csv are model-labelled, from names, icons and voxel overlap.
"""

import csv
import lzma
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import IO

from reconbench.data.downloads import (
    apt_download,
    cache_folder,
    download,
    files_in_deb,
    lock_cache_entry,
    make_cache_directory,
)
from reconbench.data.sh3f import Library
from reconbench.data.source import Entry, Item, Selection
from reconbench.errors import BadFileError, UserError
from reconbench.files import PARTIAL
from reconbench.geometry.mesh import Mesh
from reconbench.options import Progress

CREDIT = "Sweet Home 3D furniture 1.8 (CC0 and CC BY 3.0; model-labelled classes)"
LABELS = Path(__file__).with_name("furniture.csv")
PACKAGE, PACKAGE_BYTES = "sweethome3d-furniture", 119_782_356
MAKERS_URL = (
    "https://sourceforge.net/projects/sweethome3d/files/SweetHome3D-models/"
    "3DModels-1.8/3DModels-{library}-1.8.zip/download"
)
LICENCES = {  # and whom the library asks to be credited, beside each model's creator
    "BlendSwap-CC-0": ("CC0", ""),
    "BlendSwap-CC-BY": ("CC BY 3.0", ""),
    "KatorLegaz": ("CC BY 3.0 US", "Andrew Kator & Jennifer Legaz"),
    "Reallusion": ("CC BY 3.0 US", "Reallusion"),
    "Scopia": ("CC BY 3.0", "Emmanuel Puybaret / eTeks and Scopia Visual Interfaces Systems"),
}
LARGEST_LIBRARY_BYTES = 10**9
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, lzma.LZMAError, zlib.error, EOFError, ValueError)


def catalogue(place: Path | None = None, selection: Selection | None = None) -> list[Entry]:
    return [
        Entry.model_validate({field: row[field] for field in Entry.model_fields if field in row})
        for row in _labels().values()
    ]


def fetch(archive: Path | None, progress: Progress) -> list[dict[str, str]]:
    """Fill the cache from the user's copy if one is named, else from apt, else from the makers."""
    if not _is_cached():
        with lock_cache_entry(_folder()):
            if _is_cached():
                pass  # by the previous holder of the lock
            elif archive:
                _install(lambda scratch: archive, progress)
            else:
                _install_from_network(progress)
    return [_credit(row) for row in _labels().values()]


def load(item: Item, place: Path | None = None) -> Mesh:
    row = _labels()[item.id]
    try:
        library = _library(_cached(row))
        _verify(library, row)
    except (*_DAMAGE, OSError, UserError) as error:
        # Not a BadFileError: skipping the shape would quietly change the benchmark.
        raise UserError(
            f"the cached {_cached(row)} is damaged ({error}); delete it and run again"
        ) from None
    return library.load(row["model"])


def _install_from_network(progress: Progress) -> None:
    def from_makers(scratch: Path) -> Path:
        for library in dict.fromkeys(row["library"] for row in _labels().values()):
            download(MAKERS_URL.format(library=library), scratch / f"{library}.zip", progress)
        return scratch

    def from_apt(scratch: Path) -> Path:
        return apt_download(PACKAGE, PACKAGE_BYTES, scratch, progress)

    failures = []
    for get in (from_apt, from_makers):
        try:
            return _install(get, progress)
        except UserError as error:
            failures.append(f"  {error}\n")
    raise UserError(
        f"could not download the furniture:\n{''.join(failures)}"
        f"Name your own copy with archive=PATH (the {PACKAGE} .deb, or a folder of the "
        "libraries' .zip or .sh3f files), or use dataset=synthetic."
    )


def _install(get: Callable[[Path], Path], progress: Progress) -> None:
    """Nothing reaches the cache until every model has been verified."""
    with tempfile.TemporaryDirectory(dir=_folder().parent, prefix=PARTIAL) as name:
        downloads, unpacked = Path(name, "downloads"), Path(name, "unpacked")
        downloads.mkdir()
        unpacked.mkdir()
        archive = get(downloads)
        try:
            found = _unpack(archive, unpacked, progress)
            for done, row in enumerate(_labels().values()):
                progress(done / len(_labels()), "verifying")
                if row["model"] not in found:
                    raise BadFileError(archive, f"{row['model']} of {row['library']} is missing")
                _verify(found[row["model"]], row)
        except (*_DAMAGE, KeyError) as error:
            raise BadFileError(archive, f"damaged or incomplete ({error})") from None
        make_cache_directory(_folder())
        sources = {_cached(row): found[row["model"]].zip.filename for row in _labels().values()}
        for cached, source in sources.items():
            Path(str(source)).replace(cached)
    _library.cache_clear()


def _unpack(archive: Path, folder: Path, progress: Progress) -> dict[str, Library]:
    """Each model's library. Files get our own names, so no archive chooses where they land."""
    found: dict[str, Library] = {}
    for number, content in enumerate(_libraries_in(archive)):
        progress(min(number / len(LICENCES), 1), "unpacking")
        path = folder / f"{number}.sh3f"
        with path.open("wb") as file:
            while block := content.read(2**20):
                if file.tell() > LARGEST_LIBRARY_BYTES:
                    raise BadFileError(archive, "holds a library larger than the limit of 1 GB")
                file.write(block)
        library = Library(path)
        found |= dict.fromkeys(library.models, library)
    return found


def _libraries_in(path: Path) -> Iterator[IO[bytes]]:
    if path.is_dir():
        for inner in sorted(path.rglob("[!.]*")):
            if inner.is_file():
                yield from _libraries_in(inner)
    elif path.suffix.lower() == ".sh3f":
        with path.open("rb") as file:
            yield file
    elif path.suffix.lower() == ".deb":
        yield from (file for name, file in files_in_deb(path) if name.endswith(".sh3f"))
    elif path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive:
            for name in archive.namelist():
                if Path(name).match("[!.]*.sh3f"):
                    yield archive.open(name)


def _verify(library: Library, row: dict[str, str]) -> None:
    if library.content_digest(row["model"]) != row["content"]:
        raise UserError(f"{row['model']} has the wrong checksum: it differs from version 1.8")


def _credit(row: dict[str, str]) -> dict[str, str]:
    model = _library(_cached(row)).models[row["model"]]
    licence, credit = LICENCES[row["library"]]
    return {
        "shape": row["id"],
        "name": model.get("name", ""),
        "creator": model.get("creator", ""),
        "library": row["library"],
        "licence": licence,
        "credit": credit,
    }


def _is_cached() -> bool:
    return all(path.exists() for path in set(map(_cached, _labels().values())))


def _folder() -> Path:
    return cache_folder() / "furniture-1.8"


def _cached(row: dict[str, str]) -> Path:
    return _folder() / f"{row['library']}.sh3f"


@cache
def _labels() -> dict[str, dict[str, str]]:
    with LABELS.open(encoding="utf-8", newline="") as file:
        return {row["id"]: row for row in csv.DictReader(file)}


_library = cache(Library)
