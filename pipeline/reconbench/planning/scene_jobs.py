"""The jobs behind the table of RGB-D scenes: train, render and score."""

from dataclasses import dataclass
from typing import Any, cast

from reconbench.digests import file_digest
from reconbench.errors import BadFileError, UserError
from reconbench.layers.sparse import ENGINES
from reconbench.methods import method_named, module_of
from reconbench.methods.scene import SceneMethod
from reconbench.planning.experiments import REFERENCES, SCENES, Row
from reconbench.planning.jobs import Job
from reconbench.planning.row_jobs import Run
from reconbench.planning.scene_data import SceneData
from reconbench.planning.settings import Settings
from reconbench.training.model_cards import read_card


@dataclass(frozen=True)
class Arm:
    """One way of drawing some scenes, which may serve several lines of the table."""

    name: str
    row: Row
    settings: tuple[str, ...]
    runs: list[Run]  # whose `predictions` are the pictures
    models: dict[str, Job]  # of the first seed, by scene
    is_per_scene: bool = False


class SceneJobs:
    def __init__(self, settings: Settings, data: SceneData) -> None:
        self.settings, self.data = settings, data
        self.lpips = Job("fetch_lpips", "vgg", {}) if settings.lpips else None
        # With one seen scene, `multi` would only repeat `single`.
        many = data.seen if len(data.seen) > 1 else []
        groups = {
            "single": data.seen[: settings.single_scenes],
            "multi": many,
            "cross": data.unseen,
        }
        self.scenes = {setting: names for setting, names in groups.items() if names}
        rows = filter(settings.includes, SCENES.joined_by(settings.own_rows).rows)
        self.arms = [arm for row in rows for arm in self._arms(row)]

    def lines(self) -> list[dict[str, object]]:
        """As the table's stage takes them."""
        return [
            {
                "method": arm.row.name,
                "setting": setting,
                "scenes": names,
                "runs": [run.scored() for run in arm.runs],
                "models": [arm.models[name] for name in names if arm.models],
            }
            for setting, names in self.scenes.items()
            for arm in self.arms
            if setting in arm.settings
        ]

    def gallery(self) -> Job:
        rows = {arm.name: arm.runs[0].predictions for arm in self.arms}
        arguments = self._about(list(self.data.jobs)) | {"seen": self.data.seen, "rows": rows}
        return Job("scene_gallery", "scenes", arguments)

    def _arms(self, row: Row) -> list[Arm]:
        everywhere, every = tuple(self.scenes), list(self.data.jobs)
        if row.name in REFERENCES:
            renders = Job("splat", row.name, self._about(every) | {"row": row.name})
            return [Arm(row.name, row, everywhere, [self._run(0, renders, every)], {})]
        if row.key in self.settings.pinned:
            models = dict.fromkeys(every, self._pin(row))
            shared = tuple(
                each for each in everywhere if each != "single" or len(self.data.seen) == 1
            )
            return [self._arm(row.name, row, shared, {0: models})]

        def each_own(names: list[str]) -> dict[int, dict[str, Job]]:
            return {
                seed: {name: self._train(row, [name], seed) for name in names}
                for seed in self.settings.seeds
            }

        if _is_per_scene(row):
            return [self._arm(row.name, row, everywhere, each_own(every))]
        one_for_all = {
            seed: dict.fromkeys(every, self._train(row, self.data.seen, seed))
            for seed in self.settings.seeds
        }
        if "multi" not in self.scenes:
            return [self._arm(row.name, row, everywhere, one_for_all)]
        return [
            self._arm(f"{row.name}-single", row, everywhere[:1], each_own(self.scenes["single"])),
            self._arm(row.name, row, everywhere[1:], one_for_all),
        ]

    def _arm(
        self, name: str, row: Row, settings: tuple[str, ...], models: dict[int, dict[str, Job]]
    ) -> Arm:
        runs = []
        for seed, by_scene in models.items():
            arguments = self._about(list(by_scene)) | {"models": by_scene}
            renders = self._job_of(row, "render", f"{name}-seed{seed}", arguments)
            runs.append(self._run(seed, renders, list(by_scene)))
        is_per_scene = _is_per_scene(row) or name != row.name
        return Arm(name, row, settings, runs, next(iter(models.values())), is_per_scene)

    def _train(self, row: Row, names: list[str], seed: int) -> Job:
        settings: Any = self.settings.of_row(row)
        if settings.perceptual_weight and not self.lpips:
            raise UserError(
                f"setting lpips: it is off, but {row.name} trains with it; also set "
                f"method_settings: {{{row.name}: {{perceptual_weight: 0}}}}"
            )
        arguments = {
            "scenes": [self.data.jobs[name] for name in names],
            "split": self.settings.split,
            "split_digest": self.data.digest_of(names),
            "prepare_scenes": self.data.reading_settings,
            "method": row.method,
            "settings": settings,
            "budget": self.settings.budget,
            "seed": seed,
            "lpips": self.lpips if settings.perceptual_weight else None,
        }
        label = f"{row.name}-{names[0]}" if len(names) == 1 else row.name
        return self._job_of(row, "train_scenes", f"{label}-seed{seed}", arguments, names)

    def _job_of(
        self,
        row: Row,
        stage: str,
        name: str,
        arguments: dict[str, Any],
        scenes: list[str] | None = None,
    ) -> Job:
        modules, data = [module_of(row.method)], self.data.digest_of(scenes or list(self.data.jobs))
        if not _is_per_scene(row):
            arguments = arguments | {"engine": self.settings.engine}
            modules.append(ENGINES[self.settings.engine])
        return Job(stage, name, arguments, modules=tuple(modules), data=data)

    def _pin(self, row: Row) -> Job:
        card = read_card(path := self.settings.pinned[row.key])
        if _is_per_scene(row):
            raise UserError(
                f"setting pinned: {row.name} has a model per scene, and cannot be pinned"
            )
        if card.method != row.method:
            raise BadFileError(path, f"a model of {card.method}, not of {row.method}")
        if not self.data.is_training_digest(card.split_digest):
            raise BadFileError(
                path, "trained on other scenes or views, so it may have seen the held-out ones"
            )
        arguments = {"expected_digest": file_digest(path)}
        return Job("pin", f"scenes-{row.name}", arguments, locations={"model": path})

    def _run(self, seed: int, renders: Job, names: list[str]) -> Run:
        arguments = self._about(names) | {
            "seen": self.data.seen,
            "renders": renders,
            "lpips": self.lpips,
        }
        return Run(
            seed, None, renders, Job("score_views", renders.name, arguments, data=renders.data)
        )

    def _about(self, names: list[str]) -> dict[str, Any]:
        return {
            "scenes": {name: self.data.jobs[name] for name in names},
            "split": self.settings.split,
        }


def _is_per_scene(row: Row) -> bool:
    return cast(type[SceneMethod], method_named(row.method)).is_per_scene
