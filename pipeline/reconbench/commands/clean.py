"""What work/ holds, and deleting what the current settings no longer use."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from rich.filesize import decimal
from snakemake.cli import parse_config

from reconbench.commands.run import BUNDLED, CONFIG, find_default_config
from reconbench.errors import BadFileError, UserError
from reconbench.files import check_file_locks, read_json
from reconbench.planning.checking import merged
from reconbench.planning.command_line import validate_assignments
from reconbench.planning.config import read_settings
from reconbench.planning.config_files import read_config_files
from reconbench.planning.demands import TRAINING
from reconbench.planning.jobs import OUTPUTS
from reconbench.planning.plan import Plan
from reconbench.planning.report import add_report
from reconbench.records import RUN_LOCK
from reconbench.reporting.twins import plain_text
from reconbench.stages.job_files import (
    BOOKKEEPING_FILES,
    FOREIGN_FILES,
    LOCK,
    OUTPUT_LINK,
    SPEC,
    delete_files,
    find_foreign_files,
    iterate_files,
    record_foreign_files,
)
from reconbench.stages.publish import MANIFEST, list_published_sources

WORK = Path("work")


@dataclass(frozen=True)
class StoredJob:
    """A directory that a job made in this project's own work/."""

    directory: Path
    files: list[str]  # relative to `directory`, without those that the job did not make
    is_used: bool
    size: int

    @property
    def stage(self) -> str:
        return self.directory.parent.name


@dataclass(frozen=True)
class Inventory:
    """The contents of work/."""

    jobs: list[StoredJob]
    foreign_paths: list[Path]  # links, and directories and files that no job made


def read_user_config(config_file: Path | None, assignments: list[str]) -> dict[str, Any]:
    """Merge the packaged settings, the user's file and `assignments`, as the workflow does."""
    validate_assignments(assignments)
    user_files = [config_file] if config_file else find_default_config()
    return merged(read_config_files([BUNDLED / CONFIG, *user_files]), parse_config(assignments))


@contextlib.contextmanager
def take_inventory(config: dict[str, Any], directory: Path) -> Iterator[Inventory]:
    """List work/ and keep runs from starting. All that is behind results/ counts as used."""
    settings = read_settings(config, Path.cwd())
    if not (directory / WORK).is_dir():
        raise UserError(f"{directory.resolve()} holds no work/; name another with --directory")
    owner = (directory / WORK).resolve().parent
    if owner != directory.resolve() and any((owner / n).exists() for n in (MANIFEST, ".snakemake")):
        raise BadFileError(directory / WORK, f"a link into the project {owner}; clean up there")
    with contextlib.chdir(directory), contextlib.ExitStack() as stack:
        check_file_locks(WORK)
        try:
            stack.enter_context(FileLock(RUN_LOCK, timeout=0))
        except Timeout:
            raise UserError(f"a run is using {Path.cwd()}; clean up once it has ended") from None
        add_report(plan := Plan(settings))
        plan.require_scenes()  # or their jobs would count as unused
        yield _list_work(plan.jobs.keys() | _find_upstream_directories(list_published_sources()))


def format_overview(inventory: Inventory) -> str:
    jobs, cells = inventory.jobs, [["Stage", "In use", "Size", "Unused", "Size"]]
    for stage in (*dict.fromkeys(job.stage for job in jobs), "all"):
        cells.append([stage])
        for is_used in (True, False):
            sizes = [j.size for j in jobs if stage in (j.stage, "all") and j.is_used == is_used]
            cells[-1] += [str(len(sizes)), decimal(sum(sizes))]
    trainings = [job.directory for job in jobs if not job.is_used and _has_weights(job)]
    paths_by_heading = {
        "These unused jobs hold training that would be lost": trainings,
        "These are links or were not made by a job, and are kept": inventory.foreign_paths,
    }
    return plain_text(cells) + "".join(
        f"\n{heading}:\n" + "".join(f"  {path}\n" for path in paths)
        for heading, paths in paths_by_heading.items()
        if paths
    )


def delete_jobs(jobs: list[StoredJob]) -> int:
    """Delete the files of `jobs`, and return the bytes freed. A running job is left alone."""
    freed_bytes = 0
    for job in jobs:
        output = OUTPUTS[job.stage]
        with contextlib.suppress(Timeout):
            with FileLock(job.directory / LOCK, timeout=0):
                record_foreign_files(job.directory)
                # The output says "done", so it goes first, and the job's own records go last.
                products = [name for name in job.files if name not in BOOKKEEPING_FILES]
                delete_files(job.directory, [output, *products])
            delete_files(job.directory, list(BOOKKEEPING_FILES))
            freed_bytes += job.size
    return freed_bytes


def _list_work(used_directories: set[Path]) -> Inventory:
    inventory = Inventory([], [])
    for stage_directory in (WORK / stage for stage in OUTPUTS):
        if stage_directory.is_symlink():
            inventory.foreign_paths.append(stage_directory)
            continue
        for directory in sorted(stage_directory.glob("*")):
            if not _read_job_spec(directory) or directory.is_symlink():
                inventory.foreign_paths.append(directory)
                continue
            foreign_files = find_foreign_files(directory)
            files = [name for name in iterate_files(directory) if name not in foreign_files]
            size = sum((directory / name).lstat().st_size for name in files if name != OUTPUT_LINK)
            inventory.jobs.append(StoredJob(directory, files, directory in used_directories, size))
            names = foreign_files - {FOREIGN_FILES}
            kept = {Path(name).parent if "/" in name else name for name in names}
            inventory.foreign_paths.extend(sorted(directory / name for name in kept))
    return inventory


def _read_job_spec(directory: Path) -> dict[str, Any] | None:
    """Return the spec of the job that made `directory`. A renamed copy of one has none."""
    try:
        spec = read_json(directory / SPEC)
        return spec if Path(spec["output"]).parent == directory else None
    except (OSError, ValueError, TypeError, KeyError):
        return None


def _find_upstream_directories(paths: list[str]) -> set[Path]:
    """Return the directories of the jobs that made `paths`, and of all the jobs before those."""
    directories: set[Path] = set()
    pending = list(paths)
    while pending:
        if (directory := Path(pending.pop()).parent) not in directories:
            directories.add(directory)
            if (directory / SPEC).exists():
                pending += read_json(directory / SPEC)["inputs"]
    return directories


def _has_weights(job: StoredJob) -> bool:
    has_weight_files = any(name.endswith((".safetensors", ".pt")) for name in job.files)
    return job.stage in TRAINING and has_weight_files
