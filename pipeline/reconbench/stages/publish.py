"""`python -m reconbench.stages.publish LISTING.json` copies finished work into results/.

A manifest holds each file's source and checksum. Those, and not the files' dates, decide whether
a target is current: going back to an earlier preset brings back older files.

A job's subdirectory is published as a real directory with a hard link to each file, so that it
takes no more space, and whatever users save there stays in results/.
"""

import filecmp
import os
import re
import shutil
import sys
import time
from collections.abc import Iterable
from pathlib import Path

from filelock import FileLock
from pydantic import BaseModel, ValidationError

from reconbench.errors import BadFileError, InvalidJsonError, UserError
from reconbench.files import atomic, read_json, write_json, write_text
from reconbench.stages.job_files import (
    CHECKSUMS,
    FileChecksum,
    compute_checksum,
    delete_files,
    find_foreign_files,
    iterate_files,
    read_checksums,
    verify_checksums,
)

RESULTS = Path("results")
MANIFEST = RESULTS / ".manifest.json"
DIRECTORY_CHECKSUMS = RESULTS / ".checksums"  # <name>.json for each published directory
BACKUPS = RESULTS / "backups"
PUBLISH_LOCK = Path("work/publish.lock")
JOB_SUBDIRECTORY = re.compile(r"-[0-9a-f]{12}/(meshes|views|files)(/|$)")


class Manifest(BaseModel):
    """What results/ holds. Names are relative to it."""

    sources: dict[str, str] = {}  # name → path in work/
    targets: dict[str, list[str]] = {}  # target → the names that were published with it
    checksums: dict[str, FileChecksum] = {}  # name → the checksum of a copied file

    def is_unmodified(self, name: str) -> bool:
        """Whether results/`name` is the file that was published under that name."""
        if checksum := self.checksums.get(name):
            return checksum.matches(RESULTS / name)
        return name in self.sources and _has_same_content(RESULTS / name, Path(self.sources[name]))


def read_manifest() -> Manifest:
    """Return an empty manifest if the file is missing or damaged, which republishes everything."""
    try:
        return Manifest.model_validate_json(MANIFEST.read_bytes())
    except (FileNotFoundError, ValidationError):
        return Manifest()


def is_current(files: dict[str, str]) -> bool:
    """Whether results/ holds `files`, which maps names in results/ to their sources in work/."""
    manifest = read_manifest()

    def is_intact(name: str) -> bool:
        if name in manifest.checksums:
            return manifest.is_unmodified(name)
        checksums = _read_directory_checksums(name).items()
        return bool(checksums) and all(c.matches(RESULTS / name / file) for file, c in checksums)

    return all(manifest.sources.get(name) == files[name] and is_intact(name) for name in files)


def list_published_sources() -> list[str]:
    """Return the paths in work/ that the files in results/ came from."""
    sources = read_manifest().sources
    if MANIFEST.exists() and not sources:
        raise BadFileError(MANIFEST, "damaged; run the workflow, which writes it again")
    return [path for name, path in sources.items() if (RESULTS / name).exists()]


def verify_sources(sources: Iterable[str]) -> None:
    """Raise BadFileError if a file of the jobs behind `sources` is damaged."""
    for job_directory in dict.fromkeys(Path(source).parent for source in sources):
        verify_checksums(job_directory)


def back_up_modified_target(target: str, files: dict[str, str]) -> None:
    """Keep the user's changes to results/`target`, which Snakemake deletes before it publishes."""
    if (path := RESULTS / target).exists() and not (
        read_manifest().is_unmodified(target) or _has_same_content(path, Path(files[target]))
    ):
        _back_up(path)


def publish(target: str, files: dict[str, str]) -> None:
    verify_sources(files.values())
    RESULTS.mkdir(exist_ok=True)
    with FileLock(PUBLISH_LOCK):
        manifest = read_manifest()
        # What came with this target before goes, unless another target lists it or it is a model.
        dropped = set(manifest.targets.pop(target, ())).difference(
            files, *manifest.targets.values()
        )
        dropped = {name for name in dropped if not name.startswith("models/")}
        # The target goes first and comes back last, so that a kill leaves it out of date.
        names = sorted(files, key=lambda name: name == target)
        for name in (*reversed(names), *sorted(dropped)):
            _withdraw(name, manifest, Path(files[name]) if name in files else None)
            manifest.sources.pop(name, None)
            manifest.checksums.pop(name, None)
        manifest.targets[target] = list(files)
        for name in names:
            if (source := Path(files[name])).is_dir():  # hundreds of megabytes of meshes
                _link_files(source, name)
            else:
                with atomic(RESULTS / name) as partial:
                    shutil.copyfile(source, partial)
                manifest.checksums[name] = compute_checksum(RESULTS / name)
        manifest.sources |= files
        write_text(MANIFEST, manifest.model_dump_json(indent=1))


def _withdraw(name: str, manifest: Manifest, new_source: Path | None) -> None:
    """Remove what was published as results/`name`, and keep what the user saved there."""
    path = RESULTS / name
    sources = [Path(source) for source in (manifest.sources.get(name), new_source) if source]
    if path.is_symlink() and _is_job_link(path):
        _replace_directory_link(path)
    elif path.is_dir():
        checksums = _read_directory_checksums(name)
        published_files = [
            file
            for file in iterate_files(path)
            if (
                file in checksums
                and (_is_job_link(path / file) or checksums[file].matches(path / file))
            )
            or any(_has_same_content(path / file, source / file) for source in sources)
        ]
        delete_files(path, published_files)
        if path.is_dir() and new_source and new_source.is_file():
            _back_up(path)
    elif manifest.is_unmodified(name) or any(_has_same_content(path, old) for old in sources):
        path.unlink()
    elif path.exists():
        _back_up(path)


def _replace_directory_link(link: Path) -> None:
    """Replace a link to a job's subdirectory with the files that users saved through it."""
    source = link.resolve()
    foreign_files = find_foreign_files(source.parent) if source.is_dir() else frozenset()
    link.unlink()
    for name in map(Path, foreign_files):
        if name.is_relative_to(source.name):
            destination = link / name.relative_to(source.name)
            destination.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(source.parent / name, destination)


def _link_files(source: Path, name: str) -> None:
    """Publish as results/`name` the files that a job made in its subdirectory `source`."""
    foreign_files = find_foreign_files(source.parent)
    job_checksums = read_checksums(source.parent / CHECKSUMS)
    checksums = {
        file: job_checksums.get(job_file) or compute_checksum(source / file)
        for file in iterate_files(source)
        if (job_file := f"{source.name}/{file}") not in foreign_files
    }
    write_json(DIRECTORY_CHECKSUMS / f"{name}.json", checksums)
    for file in checksums:
        (link := RESULTS / name / file).parent.mkdir(parents=True, exist_ok=True)
        if os.path.lexists(link):
            _back_up(link)
        try:
            link.hardlink_to(source / file)
        except OSError:  # work/ is on another file system, and a copy could take terabytes
            link.symlink_to(os.path.relpath((source / file).resolve(), link.parent.resolve()))


def _read_directory_checksums(name: str) -> dict[str, FileChecksum]:
    try:
        return read_checksums(DIRECTORY_CHECKSUMS / f"{name}.json")
    except InvalidJsonError:  # which republishes the directory
        return {}


def _is_job_link(path: Path) -> bool:
    """Whether `path` links into a job's directory, which may have been deleted since."""
    return path.is_symlink() and bool(JOB_SUBDIRECTORY.search(str(path.readlink())))


def _has_same_content(path: Path, other: Path) -> bool:
    return path.is_file() and other.is_file() and filecmp.cmp(path, other, shallow=False)


def _back_up(path: Path) -> None:
    backup = BACKUPS / time.strftime("%Y%m%d-%H%M%S") / path.relative_to(RESULTS)
    backup.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(path, backup)
    print(f"{path} is not the file that reconbench wrote; moved it to {backup}", file=sys.stderr)


if __name__ == "__main__":
    try:
        publish(**read_json(Path(sys.argv[1])))
    except (UserError, OSError) as error:
        sys.exit(f"publish failed: {error}")
    except KeyboardInterrupt:
        sys.exit(1)
