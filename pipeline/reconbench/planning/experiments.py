"""The experiments, as data: rows of a method with some of its settings overridden."""

from dataclasses import dataclass, field, replace
from typing import Any

from reconbench.data.tasks import Task

SPLATS = ("splat", "splat-filled", "splat-blurred")
REFERENCES = ("retrieval", "truth", "input", *SPLATS)
EXTERNAL = "external"  # stands for the method of a row that other code made


@dataclass(frozen=True)
class Row:
    name: str
    method: str
    overrides: dict[str, Any] = field(default_factory=dict)
    task: Task = Task.IMAGE

    @property
    def key(self) -> str:
        """Tells apart the rows of one name, in settings and claims."""
        return self.within_task(self.name)

    @property
    def job_name(self) -> str:
        return self.key.replace("/", "-")

    @property
    def is_trained(self) -> bool:
        return self.method not in (*REFERENCES, EXTERNAL)

    def within_task(self, name: str) -> str:
        return name if self.task is Task.IMAGE else f"{self.task}/{name}"


@dataclass(frozen=True)
class Table:
    title: str
    rows: tuple[Row, ...]
    protocol: str = "gin"
    note: str = ""  # for the caption

    def joined_by(self, rows: list[Row]) -> "Table":
        """Each goes after the methods of its task, if the table has that task."""
        tasks = list(dict.fromkeys(row.task for row in self.rows))
        joined = (*self.rows, *(row for row in rows if row.task in tasks))
        ordered = sorted(joined, key=lambda row: (tasks.index(row.task), row.name in REFERENCES))
        return replace(self, rows=tuple(ordered))


def _plain(*names: str) -> tuple[Row, ...]:
    return tuple(Row(name, name) for name in names)


BASELINES = ("genre", "marrnet", "onet", "disn", "sdfnet")
GIN = Row("gin", "gin")
ABLATIONS = {
    "back depth helps": Row("gin-no-back-depth", "gin", {"sketch": {"back_depth": False}}),
    "the viewer-centred frame helps": Row("gin-object-centred", "gin", {"frame": "object"}),
    "depth helps": Row("gin-no-depth", "gin", {"sketch": None}),
    "point-aligned features help": Row("gin-no-pamsf", "gin", {"point_aligned": False}),
}
COMPLETION_BASELINES = {"onet": "onet-3d", "convonet": "convonet", "ifnet": "ifnet"}


def _completion(*tasks: Task) -> tuple[Row, ...]:
    methods = COMPLETION_BASELINES | {"curriculum": "curriculum", "input": "input"}
    rows = (Row(name, method, task=task) for task in tasks for name, method in methods.items())
    return tuple(row for row in rows if row.key != "voxels128/onet")  # it has no such encoder


def _on_32(name: str, method: str = "", **overrides: Any) -> Row:
    return Row(name, method or name, overrides, Task.VOXELS32)


TABLES = {
    "table1": Table(
        "Reconstruction from one image", _plain(*BASELINES, "gin", "retrieval", "truth")
    ),
    "table2": Table(
        "Ablations of GIN",
        (GIN, *ABLATIONS.values()),
        note="Which ablation each published row stands for is inferred.",
    ),
    "voxels": Table(
        "Reconstruction from voxels",
        _completion(Task.VOXELS32, Task.VOXELS128),
        "onet",
        "The input row scores the filled cells as they are.",
    ),
    "points": Table(
        "Reconstruction from points",
        _completion(Task.POINTS300, Task.POINTS3000),
        "onet",
        "The points have noise of σ 0.005. The input row scores them as they are.",
    ),
}

CURRICULUM = _on_32("curriculum")
PUBLISHED_IFNET = _on_32("ifnet-published", float32=True)
STAGE_ABLATIONS = {
    "staged inputs": _on_32("curriculum-no-staged-inputs", "curriculum", staged_inputs=False),
    "staged losses": _on_32("curriculum-no-staged-losses", "curriculum", stage_weight=0),
}
CONVERGENCE = Table(
    "Training time to a fixed validation IoU, from 32³ voxels",
    (
        PUBLISHED_IFNET,
        _on_32("ifnet"),
        CURRICULUM,
        *STAGE_ABLATIONS.values(),
        _on_32("curriculum-mlp", "curriculum", decoder="mlp"),
        _on_32("onet", "onet-3d"),
        _on_32("convonet"),
    ),
    "onet",
)
ROBUSTNESS = Table(
    "The point models on faulty scans, which they were not trained on",
    tuple(row for row in TABLES["points"].rows if row.name not in REFERENCES),
    "onet",
)
FAULTS = {"noise": [0.01, 0.02, 0.04], "outliers": [0.01, 0.05, 0.2], "missing": [0.1, 0.25, 0.5]}

SCENES = Table(
    "New views of RGB-D scenes",
    tuple(Row(name, name, task=Task.SCENES) for name in ("xnerf", "dvgo", *SPLATS)),
    "scenes",
)

ROWS = {row.key: row for table in (*TABLES.values(), CONVERGENCE, SCENES) for row in table.rows}

FEW_SHOT = Table("Fine-tuning GIN on a few shapes of each novel class", (GIN,))
TUNED_GIN = Row("gin-few-shot", "gin-few-shot")
TUNINGS = ("joint", "per-class")
SUPERVISIONS = ("depth", "shape", "both")
