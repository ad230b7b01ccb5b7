"""The jobs behind one row of a table: train, calibrate, extract and score."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from reconbench.data.tasks import Task
from reconbench.digests import digest, file_digest
from reconbench.errors import BadFileError
from reconbench.methods import method_named, module_of
from reconbench.options import Options
from reconbench.planning.checking import checked, merged
from reconbench.planning.data_jobs import DataJobs
from reconbench.planning.experiments import CONVERGENCE, EXTERNAL, REFERENCES, ROWS, Row
from reconbench.planning.jobs import Job
from reconbench.planning.outside import import_job
from reconbench.planning.settings import Settings
from reconbench.training.model_cards import read_card

SNAPSHOTS = 10


@dataclass(frozen=True)
class Run:
    """One row with one seed."""

    seed: int
    model: Job | None
    predictions: Job | None
    scores: Job

    def scored(self) -> dict[str, object]:
        """As the aggregating stages take it."""
        return {"seed": self.seed, "scores": self.scores, "model": self.model}


class RowJobs:
    def __init__(self, settings: Settings, data: DataJobs) -> None:
        self.settings, self.data = settings, data
        self.scored = data.to_score()
        self._read_card = cache(read_card)  # which reads the whole file for its checksum

    def runs(self, row: Row, protocol: str) -> list[Run]:
        if row.name in REFERENCES:
            return [self._reference(row, protocol)]
        if row.method == EXTERNAL:
            meshes = import_job(row, self.settings, self.data)
            return [Run(0, None, meshes, self._score(meshes, protocol, row.task))]
        models = self._models(row).items()
        return [self.run(row, model, seed, protocol) for seed, model in models]

    def run(
        self, row: Row, model: Job, seed: int, protocol: str, shapes: list[str] | None = None
    ) -> Run:
        arguments = self.scored | ({} if shapes is None else {"shapes": shapes})
        arguments |= {"model": model, **self.settings.mesh_cells(row.task)}
        meshes = Job("extract", model.name, arguments, modules=(module_of(row.method),))
        return Run(seed, model, meshes, self._score(meshes, protocol, row.task))

    def curves(self, row: Row, seeds: list[int]) -> list[Run]:
        """Validation IoU along the training runs that the row's models come from."""
        runs = []
        for seed in seeds:
            trained = self._trained(row, seed)
            arguments = {"index": self.data.index, "model": trained, "snapshots": SNAPSHOTS}
            curve = Job("curve", trained.name, arguments, modules=(module_of(row.method),))
            runs.append(Run(seed, None, None, curve))
        return runs

    def probes(self, row: Row, faults: dict[str, list[float]]) -> list[Run]:
        """The IoU of the row's fields, with no meshing."""
        runs = []
        for seed, model in self._models(row).items():
            arguments = self.scored | {"model": model, "faults": faults}
            probe = Job("probe", model.name, arguments, modules=(module_of(row.method),))
            runs.append(Run(seed, model, None, probe))
        return runs

    def stage_gallery(self, row: Row, model: Job) -> Job:
        arguments = self.scored | {"model": model, **self.settings.mesh_cells(row.task)}
        return Job("stage_gallery", model.name, arguments, modules=(module_of(row.method),))

    def train(self, name: str, method: str, settings: Options, seed: int, **changes: Any) -> Job:
        """With a `start` among the changes, training goes on from that model."""
        parts: dict[str, Job] = {}
        own = dict(settings)
        if "start" not in changes:
            for part in method_named(method).parts:
                if part_settings := own.pop(part):
                    label = self._part_name(part, part_settings)
                    parts[part] = self.train(label, part, part_settings, seed)
        names = [] if "start" in changes else sorted(set(_pretrained_names(own)))
        files = {
            each: self.settings.existing("pretrained", Path(each))
            for each in names
            if each.endswith(".safetensors")
        }
        hub = {
            each: Job("weights", "hub", {"repository": each}) for each in names if each not in files
        }
        arguments = {
            "index": self.data.index,
            "method": method,
            "settings": settings,
            "loop": self.settings.training,
            "budget": self.settings.budget,
            "seed": seed,
            "parts": parts,
            "hub_weights": hub,
            "own_weight_digests": {name: file_digest(path) for name, path in files.items()},
        }
        return Job(
            "train",
            f"{name}-seed{seed}",
            arguments | changes,
            modules=(module_of(method),),
            locations={"own_weights": files},
        )

    def settings_of(self, row: Row) -> Options:
        if path := self.settings.pinned.get(row.key):
            return checked(
                method_named(row.method).Settings, self._read_card(path).settings, str(path)
            )
        return self.settings.of_row(row)

    def _part_name(self, part: str, settings: Options) -> str:
        is_usual = settings == self.settings.of_row(Row(part, part))
        return part if is_usual else f"{part}-{digest(settings.model_dump())[:4]}"

    def _reference(self, row: Row, protocol: str) -> Run:
        if row.name == "input":
            arguments = self.scored | {"task": row.task, "protocol": protocol}
            return Run(0, None, None, Job("score_input", row.task, arguments))
        arguments = self.scored | {"row": row.name}
        if row.name == "retrieval":
            arguments["on_white"] = self.settings.backgrounds is None
        if row.name == "truth":
            arguments["resolution"] = self.settings.meshing.resolution
        meshes = Job("reference", row.name, arguments)
        return Run(0, None, meshes, self._score(meshes, protocol, row.task))

    def _models(self, row: Row) -> dict[int, Job]:
        if path := self.settings.pinned.get(row.key):
            return {0: self._pin(row, path)}
        return {seed: self._calibrated(row, seed) for seed in self.settings.seeds}

    def _trained(self, row: Row, seed: int) -> Job:
        # Whether or not their curves are asked for, so that asking later retrains nothing.
        extra = {"snapshots": SNAPSHOTS} if row in CONVERGENCE.rows else {}
        return self.train(row.job_name, row.method, self.settings.of_row(row), seed, **extra)

    def _calibrated(self, row: Row, seed: int) -> Job:
        trained = self._trained(row, seed)
        arguments: dict[str, Any] = {"index": self.data.index, "model": trained}
        if row.task.is_posed:
            # Each shape is meshed once per level, so at half the resolution where that is possible.
            meshing = self.settings.meshing
            halved = max(meshing.resolution // 2, meshing.coarse)
            arguments |= {"resolution": halved, "coarse": meshing.coarse}
        return Job("calibrate", trained.name, arguments, modules=(module_of(row.method),))

    def _pin(self, row: Row, path: Path) -> Job:
        card, size = self._read_card(path), self.settings.prepare.image_size
        taken = card.camera and card.camera.size
        problems = {
            f"a model of {card.method}, not of {row.method}": card.method != row.method,
            f"not trained as {row.key}": not _is_variant(card.settings, row),
            "its surface level is not set; pin a file from results/models": card.level is None,
            f"takes images of {taken} pixels, not {size}": (
                row.task is Task.IMAGE and taken != size
            ),
            "trained on another data set or split, so it may have seen the test shapes": (
                not self.data.accept_digest(card.split_digest, row.key, is_model=True)
            ),
        }
        for problem, applies in problems.items():
            if applies:
                raise BadFileError(path, problem)
        arguments = {"expected_digest": file_digest(path)}
        return Job("pin", row.job_name, arguments, locations={"model": path})

    def _score(self, meshes: Job, protocol: str, task: Task) -> Job:
        arguments = {"index": self.data.index, "predictions": meshes, "protocol": protocol}
        return Job("score", meshes.name, arguments | {"task": task})


def _pretrained_names(settings: dict[str, Any]) -> Iterator[str]:
    for name, value in settings.items():
        if name == "pretrained" and value:
            yield value
        elif isinstance(value, Options):
            yield from _pretrained_names(dict(value))


def _is_variant(settings: dict[str, Any], row: Row) -> bool:
    """Whether `settings` have this row's task and overrides, and those of no other row like it."""
    if settings.get("task", Task.IMAGE) != row.task:
        return False
    alike = (each for each in ROWS.values() if (each.method, each.task) == (row.method, row.task))
    siblings = [each for each in alike if each.overrides]
    return all((merged(settings, each.overrides) == settings) == (each == row) for each in siblings)
