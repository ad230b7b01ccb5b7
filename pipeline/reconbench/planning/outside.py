"""The jobs that hand data to other code, and take its predictions back."""

from pathlib import Path, PurePosixPath

from reconbench.data.checksums import Checksums, files_in
from reconbench.data.companions import compute_prediction_content
from reconbench.data.tasks import Task
from reconbench.errors import BadFileError
from reconbench.files import read_users_json
from reconbench.geometry.mesh_files import MESH_SUFFIXES
from reconbench.geometry.point_files import POINT_SUFFIXES
from reconbench.planning.data_jobs import DataJobs
from reconbench.planning.experiments import Row
from reconbench.planning.jobs import Job
from reconbench.planning.settings import Settings

STAMP = "split.json"
SUFFIXES = (*MESH_SUFFIXES, *POINT_SUFFIXES, ".npy")
TEXTS = (".txt", ".csv", ".tsv")


def export_job(task: Task, settings: Settings, data: DataJobs) -> Job:
    arguments = data.to_score() | {"task": task, "stamp": _stamp(task, settings, data)}
    return Job("export", task, arguments)


def import_job(row: Row, settings: Settings, data: DataJobs) -> Job:
    folder = settings.external[row.key]
    if not folder.is_dir():
        raise BadFileError(folder, "not a folder of predictions")
    if (path := folder / STAMP).exists():
        _check_stamp(path, row, settings, data)
    files = _predictions(folder, settings, data)
    with Checksums(folder) as checksums:
        contents = {
            name: compute_prediction_content(file, checksums) for name, file in files.items()
        }
    arguments = data.to_score() | {"files": files, "contents": contents}
    return Job("external", row.job_name, arguments, locations={"folder": folder})


def _check_stamp(path: Path, row: Row, settings: Settings, data: DataJobs) -> None:
    """Refuse the split.json at `path` unless it was exported for `row`'s task on this data."""
    stored = read_users_json(path)
    for name, expected in _stamp(row.task, settings, data).items():
        actual = stored.get(name) if isinstance(stored, dict) else None
        if name == "split_digest" and data.accept_digest(actual, row.key, is_model=False):
            continue
        if actual != expected:
            raise BadFileError(
                path, f"made for another split or task: its {name} is {actual}, not {expected}"
            )


def _predictions(folder: Path, settings: Settings, data: DataJobs) -> dict[str, str]:
    scored, files = {entry.id for entry in data.scored}, dict[str, str]()
    for file in map(PurePosixPath, files_in(folder)):
        name, suffix = file.stem, file.suffix.lower()
        # A text file may be a log, or a table of the other code's own scores.
        if suffix not in SUFFIXES or (suffix in TEXTS and not name.startswith(tuple(data.splits))):
            continue
        if name not in data.splits:
            cause = f"no shape of this data set is named {name}; name each as its input is named"
            raise BadFileError(folder / file, cause)
        if name not in scored:
            cause = f"{name} is in {data.splits[name]}, and split={settings.split} is scored"
            raise BadFileError(folder / file, f"these predictions are for another split: {cause}")
        if files.setdefault(name, str(file)) != str(file):
            raise BadFileError(
                folder, f"{files[name]} and {file} predict one shape; keep one of them"
            )
    if not files:
        raise BadFileError(
            folder,
            f"holds no prediction that is named after a scored shape, such as {min(scored)}.ply",
        )
    return files


def _stamp(task: Task, settings: Settings, data: DataJobs) -> dict[str, str]:
    stamp = {"task": str(task), "split": settings.split, "split_digest": data.split_digest}
    return stamp | ({"poses": settings.prepare.poses} if task.is_posed else {})
