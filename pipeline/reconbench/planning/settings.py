"""Every setting, with its type, and what follows from them for each row."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import (
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    PrivateAttr,
    field_validator,
    model_validator,
)

from reconbench.data.recipe import Recipe
from reconbench.data.scenes.recipe import SceneRecipe
from reconbench.data.source import TASKS, Selection
from reconbench.data.tasks import Task
from reconbench.errors import UserError
from reconbench.geometry.cameras import Up
from reconbench.methods import METHODS, method_named
from reconbench.methods.base import LoopSettings, Queries
from reconbench.options import GridSide, Options
from reconbench.planning.checking import checked, merged
from reconbench.planning.experiments import ROWS, Row
from reconbench.planning.own_rows import preset_of_plugin

PRESETS = yaml.safe_load(Path(__file__).with_name("presets.yaml").read_bytes())
MAX_SEED_COUNT = 100
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Megabytes = Annotated[int, Field(ge=1000)]  # fewer were meant as gigabytes


class Meshing(Options):
    # For images: cells across the space that a posed shape can reach, and those of the first pass.
    resolution: int = Field(default=256, ge=16, le=1024)
    coarse: int = Field(default=64, ge=8)
    # For those inputs: cells along a shape's longest side.
    voxels: GridSide = 256
    points: GridSide = 256

    @model_validator(mode="after")
    def _doubles(self) -> Self:
        if self.resolution < self.coarse or math.log2(self.resolution / self.coarse) % 1:
            raise ValueError(f"resolution must be coarse ({self.coarse}) times a power of two")
        return self


class FewShot(Options):
    classes: PositiveInt | None = None  # how many novel classes, largest first; None for all
    shots: list[PositiveInt] = Field(default=[1, 3, 5, 10], min_length=1)  # if all can supply them


class Cluster(Options):
    """What jobs ask a scheduler for, at their first attempt."""

    memory_mb: Megabytes = 8000
    network_memory_mb: Megabytes = 24_000  # for the jobs that run a network
    cores_per_gpu: PositiveInt = 4  # in training: one drives it, and the others read batches
    training_minutes: PositiveInt = 1440  # at a budget of 1
    seconds_per_shape: PositiveFloat = 10
    # No attempt asks for more than these.
    most_memory_mb: Megabytes = 64_000
    most_minutes: PositiveInt = 1440


class Settings(Options):
    preset: str = "quick"
    dataset: str = "furniture"
    scenes: str = "robot"
    split: Literal["test", "validation"] = "test"
    methods: list[str] | None = Field(default=None, min_length=1)
    seeds: list[Seed] = Field(default=[0], min_length=1)
    budget: float = Field(default=1.0, gt=0, le=10**6)
    tracking_uri: str | None = None
    archive: Path | None = None
    novel_classes: list[str] | None = None
    shapes_per_class: PositiveInt | None = None
    split_file: list[Path] = Field(default=[])
    up: Up | None = None
    plugins: list[Path] = Field(default=[])
    external: dict[str, Path] = Field(default={})
    backgrounds: Path | None = None
    pinned: dict[str, Path] = Field(default={})
    prepare: Recipe = Recipe()
    prepare_scenes: SceneRecipe = SceneRecipe()
    single_scenes: PositiveInt | None = None  # how many get a model of their own; None for all seen
    engine: Literal["torch", "minkowski"] = "torch"
    lpips: bool = True
    # How many train one model. None means one, which only `full` and `paper` require.
    gpus: Annotated[int, Field(ge=0, le=64)] | None = None
    checkpoint_seconds: NonNegativeFloat = 60
    cluster: Cluster = Cluster()
    training: LoopSettings = LoopSettings()
    meshing: Meshing = Meshing()
    few_shot: FewShot = FewShot()
    method_settings: dict[str, dict[str, Any]] = Field(default={})  # without the preset's

    _base: Path = Path()  # where relative paths start
    _source: tuple[str, Path | None] = ("furniture", None)
    _own_rows: list[Row] = PrivateAttr(default=[])

    @field_validator("methods", mode="before")
    @classmethod
    def _names(cls, value: Any) -> Any:
        return value.replace(",", " ").split() if isinstance(value, str) else value

    @field_validator("novel_classes", "plugins", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        values = value.split(",") if isinstance(value, str) else value
        values = values if isinstance(values, list) else [values]
        return [text for each in values if (text := str(each).strip())]

    @field_validator("split_file", mode="before")
    @classmethod
    def _wrap_single_path(cls, value: Any) -> Any:
        return value if isinstance(value, list) else [value]

    @field_validator("scenes", "dataset", mode="before")
    @classmethod
    def _path(cls, value: Any) -> Any:
        return str(value) if isinstance(value, int | Path) else value  # a folder named 2024

    @field_validator("seeds", mode="before")
    @classmethod
    def _count_or_list(cls, value: Any) -> Any:
        count = len(value) if isinstance(value, list) else str(value).isdecimal() and int(value)
        if not 1 <= count <= MAX_SEED_COUNT:
            raise ValueError(
                f"give a number of repeats, from 1 to {MAX_SEED_COUNT}, or a list of as many seeds"
            )
        return value if isinstance(value, list) else list(range(count))

    @field_validator("seeds")
    @classmethod
    def _distinct(cls, seeds: list[int]) -> list[int]:
        return sorted(set(seeds))

    def existing(self, setting: str, path: Path) -> Path:
        if not (path := self._base / path.expanduser()).exists():
            raise UserError(f"setting {setting}: {path} does not exist")
        return path

    @property
    def source(self) -> tuple[str, Path | None]:
        """The name of the data set's source, and where its files are."""
        return self._source

    @property
    def selection(self) -> Selection:
        return Selection(**self.model_dump(include=set(Selection.model_fields)))

    @property
    def own_rows(self) -> list[Row]:
        return self._own_rows

    @property
    def rows(self) -> dict[str, Row]:
        return ROWS | {row.key: row for row in self._own_rows}

    def serves(self, task: Task) -> bool:
        return task in TASKS.get(self._source[0], Task)

    def includes(self, row: Row) -> bool:
        """Whether the data set serves `row`, and `methods` names it, with or without its task."""
        names = (row.name, f"{row.task}/{row.name}")
        is_selected = self.methods is None or any(name in self.methods for name in names)
        return self.serves(row.task) and is_selected

    def mesh_cells(self, task: Task) -> dict[str, int]:
        """The cells of the finest and of the first pass, as `mesh_at` counts them."""
        if task.is_posed:
            return {"resolution": self.meshing.resolution, "coarse": self.meshing.coarse}
        cells = dict(self.meshing)[task.kind]
        return {"resolution": cells, "coarse": min(max(cells // 4, 32), cells)}

    def changes(self, groups: tuple[str, ...] = ("prepare", "training", "meshing")) -> list[str]:
        """What differs from the preset and bears on the scores, for captions."""
        usual = checked(Settings, shared_part(self.preset))
        changes = [f"budget={self.budget:g}"] if self.budget != usual.budget else []
        for group in groups:
            values = dict(getattr(self, group)).items() - dict(getattr(usual, group)).items()
            changes += sorted(f"{group}.{name}={value}" for name, value in values)
        changes += ["photo backgrounds"] if self.backgrounds and "prepare" in groups else []
        changes += [f"settings of {name}" for name in sorted(self.method_settings)]
        return changes + [f"{name} pinned to a saved model" for name in sorted(self.pinned)]

    def of_row(
        self, row: Row, container: dict[str, Any] | None = None, base: Options | None = None
    ) -> Options:
        """A row's method settings, each part's included.

        `container` is what a method sets for its part, and beats all else. `base` is the settings
        of the model that this row goes on from, and takes the place of the defaults.
        """
        kind, preset = method_named(row.method), PRESETS[self.preset].get("method_settings", {})
        inherited = (row.method, row.within_task(row.method))
        given = merged(
            base.model_dump() if base else {},
            {} if row.method in METHODS else preset_of_plugin(kind, self.preset),
            *(preset.get(name, {}) for name in (*inherited, row.key)),
            *(self.method_settings.get(name, {}) for name in inherited),
            row.overrides,
            self.method_settings.get(row.key, {}) if row.key not in inherited else {},
            container or {},
            {} if row.task is Task.IMAGE else {"task": row.task},
        )
        for part in kind.parts:
            if isinstance(overrides := given.get(part, {}), dict):
                given[part] = self.of_row(Row(part, part), overrides).model_dump()
        values = merged(kind.Settings().model_dump(), given)
        settings = checked(kind.Settings, values, "method_settings", row.key)
        for _, value in settings:
            if isinstance(value, Queries) and max(dict(value).values()) > self.prepare.queries:
                raise UserError(
                    f"setting method_settings.{row.key}.queries: asks for more of one kind than "
                    f"the {self.prepare.queries} that prepare.queries stores"
                )
        return settings


def shared_part(preset: str) -> dict[str, Any]:
    return {name: value for name, value in PRESETS[preset].items() if name != "method_settings"}
