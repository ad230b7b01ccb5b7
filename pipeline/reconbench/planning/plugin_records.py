"""The key of a plugin, and the records of the files that its jobs were seen to read and write.

Planning cannot find a file whose name is computed during training. So a job records each such
file, with its checksum, under the plugin's key. If a recorded file differs at the next planning,
the digest of that difference replaces the key, and the records under it are checked in turn.
Restoring the file thus restores the earlier key.

Writes are recorded under the digest of the plugin's code, so that its logs and caches never change
its key.
"""

import contextlib
import json
import os
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from reconbench.data.checksums import Checksums
from reconbench.digests import digest, file_digest
from reconbench.errors import BadFileError
from reconbench.file_access import FileWatcher, Resource
from reconbench.planning.plugin_inputs import PluginInputs, find_inputs, read_source

RECORDS_DIRECTORY = Path("work/plugin_files")
MISSING = "missing"
MIN_CACHED_BYTES = 2**24  # the checksum of a smaller file is computed every time


@dataclass(frozen=True)
class PluginKey:
    digest: str
    code_digest: str
    inputs: PluginInputs
    checksums: dict[Resource, str]  # of the data that `inputs` has

    def to_spec(self) -> dict[str, Any]:
        """Return what `watch_plugin` needs, as JSON values."""
        data = sorted(self.checksums.items())
        return {
            "digest": self.digest,
            "code_digest": self.code_digest,
            "package": self.inputs.package,
            "package_paths": list(map(str, self.inputs.package_paths)),
            "directory": str(self.inputs.directory),
            "sources": sorted(map(str, self.inputs.sources)),
            "data": [[str(path), pattern, checksum] for (path, pattern), checksum in data],
        }


class _WrittenFiles:
    """The files that jobs with the same plugin code have written."""

    def __init__(self, records_directory: Path, plugin_directory: Path) -> None:
        self.created: set[Path] = set()  # an edit counts, as that of a default configuration does
        self.overwritten: set[Path] = set()  # logs and state, whose content never counts
        self.planned_checksums: dict[str, str] = {}  # by path from the plugin's directory
        for record in _read_records(records_directory):
            paths = self.overwritten if record["is_overwritten"] else self.created
            paths.update(_list_locations(record, plugin_directory))
            if record["checksum"] != MISSING:
                self.planned_checksums[record["from_plugin"]] = record["checksum"]

    def __contains__(self, path: Path) -> bool:
        return path in self.created or path in self.overwritten


@cache
def compute_plugin_key(root: str) -> PluginKey:
    """Compute the key of `root`, which is a plugin's absolute path or a module's dotted name."""
    inputs = find_inputs(root)
    # Directories are left out, so that moving the project changes nothing.
    sources = sorted((path.name, path, source.code) for path, source in inputs.sources.items())
    code_digest = digest([(name, code) for name, _, code in sources])
    written = _WrittenFiles(RECORDS_DIRECTORY / f"{code_digest}-writes", inputs.directory)
    checksums = {
        data: _compute_checksum(data, written.created)
        for data in inputs.data
        if data.pattern or data.path not in written
    }
    contents = [
        (pattern or path.name, path, checksum) for (path, pattern), checksum in checksums.items()
    ]
    # A written file keeps the checksum with which it was planned, so the job's key stays valid.
    for name, checksum in written.planned_checksums.items():
        path = Path(os.path.normpath(inputs.directory / name))
        contents.append((path.name, path, checksum))
    key = digest(code_digest, [(name, checksum) for name, _, checksum in sorted(contents)])
    while changes := _find_changes(key, inputs.directory, written):
        key = digest(key, changes)
    return PluginKey(key, code_digest, inputs, checksums)


def clear_plugin_keys() -> None:
    compute_plugin_key.cache_clear()
    read_source.cache_clear()


def _find_changes(
    key: str, plugin_directory: Path, written: _WrittenFiles
) -> list[tuple[str, ...]]:
    """Return the names and present checksums of the recorded files of `key` that have changed."""
    changes = set()
    for record in _read_records(RECORDS_DIRECTORY / key):
        paths, pattern = _list_locations(record, plugin_directory), record["pattern"]
        if paths & written.overwritten:
            continue
        checksums = {_compute_checksum(Resource(path, pattern), written.created) for path in paths}
        checksums = checksums - {MISSING} or {MISSING}
        if paths & written.created and MISSING in {record["checksum"], *checksums}:
            continue  # a cache that has been filled or deleted
        if changed := checksums - {record["checksum"]}:
            changes.add((record["from_plugin"], pattern, *sorted(changed)))
    return sorted(changes)


def _list_locations(record: dict[str, Any], plugin_directory: Path) -> set[Path]:
    """Return the paths at which the plugin may reach a recorded file after a move or a copy."""
    return {
        Path(record["path"]),
        Path(os.path.normpath(plugin_directory / record["from_plugin"])),
        Path(os.path.normpath(Path.cwd() / record["from_project"])),
    }


def _compute_checksum(resource: Resource, created_files: set[Path]) -> str:
    """Return the checksum of a file, or that of a listing without `created_files`."""
    path = resource.path
    try:
        if resource.pattern:
            names = [name for name in resource.list_matches() if path / name not in created_files]
            return digest(names) if names else MISSING
        if not path.is_file():
            return MISSING
        if path.stat().st_size < MIN_CACHED_BYTES:
            return file_digest(path)
        with Checksums(path.parent) as checksums:
            return checksums.of(path.name)
    except PermissionError:  # the plugin cannot read it either
        return MISSING


def _read_records(directory: Path) -> Iterator[Any]:
    for path in sorted(directory.glob("*.jsonl")):
        try:
            # A line with no newline was cut off before its file was accessed.
            yield from map(json.loads, path.read_bytes().split(b"\n")[:-1])
        except ValueError:
            raise BadFileError(
                path, "damaged; delete it, and the jobs of the plugin's methods in work/"
            ) from None


class _FileChanged(BaseException):
    """Passes through the plugin's own `except Exception` clauses."""


class _JobRecorder:
    """Verifies the reads that the key covers, and records the other reads and the writes."""

    def __init__(self, spec: dict[str, Any]) -> None:
        self.plugin_directory = Path(spec["directory"])
        self.project_directory = Path.cwd()  # a plugin may change directory
        self.reads_directory = RECORDS_DIRECTORY.absolute() / spec["digest"]
        self.writes_directory = RECORDS_DIRECTORY.absolute() / f"{spec['code_digest']}-writes"
        self.identifier = uuid.uuid4().hex[:12]
        self.written = _WrittenFiles(self.writes_directory, self.plugin_directory)
        self.seen_stamps: dict[Resource, object] = {}
        self.planned = {
            Resource(Path(path), pattern): value for path, pattern, value in spec["data"]
        }
        # The runner verifies the sources as the job starts, but one may be imported later.
        sources = [Resource(Path(path)) for path in spec["sources"]]
        self.expected = {source: _compute_checksum(source, set()) for source in sources}
        for record in _read_records(self.reads_directory):
            self.expected.setdefault(
                Resource(Path(record["path"]), record["pattern"]), record["checksum"]
            )
        self.expected |= self.planned

    def record_read(self, resource: Resource) -> None:
        stamp, (path, pattern) = resource.get_stamp(), resource
        if resource in self.seen_stamps and self.seen_stamps[resource] == stamp:
            return
        checksum = _compute_checksum(resource, self.written.created)
        if pattern or checksum != self.expected.get(resource, checksum):
            # A concurrent job may have written files since this one started.
            self.written = _WrittenFiles(self.writes_directory, self.plugin_directory)
            checksum = _compute_checksum(resource, self.written.created)
        if checksum != self.expected.get(resource) and path not in self.written.overwritten:
            if resource in self.expected and not pattern and path not in self.written:
                raise _FileChanged(path)
            self._append_record(self.reads_directory, path, pattern=pattern, checksum=checksum)
        self.expected[resource], self.seen_stamps[resource] = checksum, stamp

    def record_write(self, path: Path) -> None:
        is_overwritten = os.path.lexists(path)
        if path not in (
            paths := self.written.overwritten if is_overwritten else self.written.created
        ):
            paths.add(path)
            checksum = self.planned.get(Resource(path), MISSING)
            self._append_record(
                self.writes_directory, path, is_overwritten=is_overwritten, checksum=checksum
            )

    def _append_record(self, directory: Path, path: Path, **fields: object) -> None:
        """Each process has its own file, since appending is not atomic on network file systems."""
        locations = {
            "path": str(path),
            "from_plugin": os.path.relpath(path, self.plugin_directory),
            "from_project": os.path.relpath(path, self.project_directory),
        }
        directory.mkdir(parents=True, exist_ok=True)
        with (directory / f"{self.identifier}-{os.getpid()}.jsonl").open("a") as file:
            file.write(json.dumps(locations | fields) + "\n")


@contextlib.contextmanager
def watch_plugin(spec: dict[str, Any]) -> Iterator[None]:
    """Record the plugin's reads within the block. `spec` is from `PluginKey.to_spec`."""
    recorder = _JobRecorder(spec)
    own_paths = tuple(map(Path, spec["package_paths"]))
    watcher = FileWatcher(
        spec["package"], recorder.record_read, recorder.record_write, own_paths=own_paths
    )
    try:
        with watcher.activate():
            yield
    except _FileChanged as error:
        raise BadFileError(
            error.args[0],
            "the plugin reads it, and it was edited after this job was planned; "
            "run the workflow again",
        ) from None
