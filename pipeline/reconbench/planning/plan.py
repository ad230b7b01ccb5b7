"""Every job that the settings call for, and the files in results/ that come from them."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from reconbench.data.tasks import Task
from reconbench.errors import UserError
from reconbench.planning.claims import CLAIMS
from reconbench.planning.contexts import context_of, context_of_scenes
from reconbench.planning.data_jobs import DataJobs
from reconbench.planning.experiments import (
    CONVERGENCE,
    CURRICULUM,
    EXTERNAL,
    FAULTS,
    FEW_SHOT,
    GIN,
    PUBLISHED_IFNET,
    ROBUSTNESS,
    ROWS,
    SCENES,
    STAGE_ABLATIONS,
    TABLES,
    Row,
    Table,
)
from reconbench.planning.few_shot import FewShotJobs
from reconbench.planning.jobs import Job, with_ancestors
from reconbench.planning.outside import export_job
from reconbench.planning.own_rows import SHAPE_TASKS
from reconbench.planning.row_jobs import RowJobs, Run
from reconbench.planning.scene_data import SceneData
from reconbench.planning.scene_jobs import SceneJobs
from reconbench.planning.settings import Settings

REPORT = "report.html"


@dataclass(frozen=True)
class Source:
    """A file or folder in a job's folder; by default, the job's output."""

    job: Job
    name: str = ""

    @property
    def path(self) -> Path:
        return self.job.folder / self.name if self.name else self.job.output


class Plan:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.data = DataJobs(settings)
        self.rows = RowJobs(settings, self.data)
        self.runs: dict[str, list[Run]] = {}  # by the names that claims use
        # For each target in results/, the files that appear with it, itself included.
        self.targets: dict[str, dict[str, Source]] = {}
        self.drawn: dict[str, dict[Task, dict[str, Job]]] = {}  # meshes, by table, task and row
        for name, table in TABLES.items():
            own_rows = [] if name == "table2" else settings.own_rows  # that one is about GIN
            self._add_shape_table(name, table.joined_by(own_rows))
        if GIN.name in self.runs and dict(self.rows.settings_of(GIN))["sketch"]:
            self._add_few_shot()
        self._add_convergence()
        self._add_robustness()
        self._scenes: SceneJobs | UserError
        try:
            self._scenes = SceneJobs(settings, SceneData(settings, self.data))
        except UserError as error:  # which stops only the targets that need scenes
            self._scenes = error
        else:
            self._add_scenes()
        self._add_claims()
        costs = Job("costs", "all", {"jobs": self.jobs_of(self.targets)})
        self.targets["costs.csv"] = {"costs.csv": Source(costs)}
        self.tables = [target for target in self.targets if "/" not in target]
        self._add_exports()  # after the costs, which would otherwise ask for them
        self.jobs = {job.folder: job for job in self.jobs_of(self.targets)}

    @property
    def scenes(self) -> SceneJobs:
        """The jobs of the scenes' table. Raises the error that kept them from being planned."""
        if isinstance(self._scenes, UserError):
            raise self._scenes
        return self._scenes

    def require_scenes(self) -> None:
        """Raise the error that kept the scenes from being planned, if any row needs them."""
        rows = SCENES.joined_by(self.settings.own_rows).rows
        if isinstance(self._scenes, UserError) and any(map(self.settings.includes, rows)):
            raise self._scenes

    def require_target(self, target: str) -> None:
        """Raise UserError with the cause unless `target`, a name in results/, can be built."""
        if target in ("scenes.csv", "claims.csv", "costs.csv") or target.startswith(
            "models/scenes"
        ):
            self.require_scenes()
        if target not in self.targets:
            choices = ", ".join(f"results/{name}" for name in (*self.tables, REPORT))
            raise UserError(
                f"these settings have no target results/{target}.{self.why_there_is_no(target)} "
                f"Choose from: {choices}."
            )

    def add_target(self, target: str, files: dict[str, Source]) -> None:
        self.targets[target] = files
        self.jobs |= {job.folder: job for job in self.jobs_of([target])}

    def jobs_of(self, targets: Iterable[str]) -> list[Job]:
        return with_ancestors(each.job for t in targets for each in self.targets[t].values())

    def files(self, target: str) -> dict[str, str]:
        return {name: str(source.path) for name, source in self.targets[target].items()}

    def why_there_is_no(self, target: str) -> str:
        """A sentence with a space before it, or nothing for a target that never exists."""
        if self.settings.source[0] == "onet" and target.startswith(("table", "few_shot", "export")):
            return " ONet's layout serves only 32³ voxels and points."
        return {
            "claims.csv": " No claim compares two of the rows in `methods`.",
            "few_shot.csv": " It needs gin, and novel classes with shapes to spare.",
            "convergence.csv": " It needs ifnet-published, which sets its target.",
        }.get(target, "")

    def _add_shape_table(self, name: str, table: Table) -> None:
        rows = list(filter(self.settings.includes, table.rows))
        runs = {row.key: self.rows.runs(row, table.protocol) for row in rows}
        if not runs:
            return
        self.runs |= runs
        arguments = {"index": self.data.index, "table": name, "rows": _scored(runs)}
        arguments["external"] = [row.key for row in rows if row.method == EXTERNAL]
        job = Job("aggregate", name, arguments | {"context": context_of(table, self.rows)})
        files = _table_files(name, job, "shapes", "classes", "pairs")
        drawn = self.drawn[name] = defaultdict(dict)
        for row in rows:
            first = runs[row.key][0]
            if first.predictions:
                files[f"meshes/{row.task}/{row.name}"] = Source(first.predictions, "meshes")
                if row.name != "truth":
                    drawn[row.task][row.name] = first.predictions
            if first.model:
                files |= self._add_model(row, first.model)
                if row.key == CURRICULUM.key:
                    files[f"{name}_stages.png"] = Source(self.rows.stage_gallery(row, first.model))
        for task, meshes in drawn.items():
            label = name if task is Task.IMAGE else f"{name}_{task.size}"
            arguments = {"index": self.data.index, "rows": meshes, "task": task}
            files[f"{label}.png"] = Source(Job("gallery", label, arguments))
        self.targets[f"{name}.csv"] = files | self._data_files()

    def _data_files(self) -> dict[str, Source]:
        return {
            "data/credits.csv": Source(self.data.download),
            "data/shapes.csv": Source(self.data.index, "shapes.csv"),
            "data/skipped.csv": Source(self.data.index, "skipped.csv"),
        }

    def _add_model(self, row: Row, model: Job) -> dict[str, Source]:
        target = f"models/{row.task}/{row.name}.safetensors"
        return self.targets.setdefault(target, {target: Source(model)})

    def _add_exports(self) -> None:
        for task in filter(self.settings.serves, SHAPE_TASKS):
            job, target = export_job(task, self.settings, self.data), f"export/{task}.csv"
            self.targets[target] = {target: Source(job), f"export/{task}": Source(job, "files")}

    def _add_few_shot(self) -> None:
        experiment, base = FewShotJobs(self.rows), self.runs[GIN.name]
        if not (arms := experiment.arms(base)):
            return
        arguments = {
            "untuned": [run.scored() for run in base],
            "arms": [(*arm, [run.scored() for run in runs]) for arm, runs in arms.items()],
            "context": context_of(FEW_SHOT, self.rows),
        }
        job = Job("few_shot", "few_shot", arguments)
        plots = {f"few_shot_{by}.png": Source(job, f"{by}.png") for by in ("tuning", "supervision")}
        self.targets["few_shot.csv"] = _table_files("few_shot", job, "shapes", "pairs") | plots
        self.runs["untuned"] = base
        for (tuning, supervision, _), runs in arms.items():  # the most shots come last
            self.runs[f"{tuning}/{supervision}"] = runs

    def _add_convergence(self) -> None:
        """A pinned row has no curve, and without the row that sets the target there is no table."""
        settings = self.settings
        rows = [
            row
            for row in CONVERGENCE.rows
            if settings.includes(row) and row.key not in settings.pinned
        ]
        if PUBLISHED_IFNET not in rows:
            return
        curves = {}
        for row in rows:
            # It takes longer than all the others together, and only sets the target.
            seeds = settings.seeds[:1] if row == PUBLISHED_IFNET else settings.seeds
            curves[row.name] = self.runs[f"{row.key} curve"] = self.rows.curves(row, seeds)
        context = context_of(CONVERGENCE, self.rows) | {"split": "validation"}
        job = Job("convergence", "convergence", {"rows": _scored(curves), "context": context})
        plot = {"convergence.png": Source(job, "plot.png")}
        self.targets["convergence.csv"] = _table_files("convergence", job, "curves") | plot

    def _add_robustness(self) -> None:
        rows = filter(self.settings.includes, ROBUSTNESS.rows)
        if not (runs := {row.key: self.rows.probes(row, FAULTS) for row in rows}):
            return
        self.runs |= {f"{key} field": each for key, each in runs.items()}
        arguments = {"rows": _scored(runs), "context": context_of(ROBUSTNESS, self.rows)}
        job = Job("robustness", "robustness", arguments)
        plot = {"robustness.png": Source(job, "plot.png")}
        self.targets["robustness.csv"] = _table_files("robustness", job, "shapes") | plot

    def _add_scenes(self) -> None:
        scenes = self.scenes
        if not scenes.arms:
            return
        arguments = {"lines": scenes.lines(), "context": context_of_scenes(scenes, self.rows)}
        job, gallery = Job("scene_table", "scenes", arguments), scenes.gallery()
        files = _table_files("scenes", job, "per_scene", "pairs")
        files |= {"scenes.png": Source(gallery), "scenes_depth.png": Source(gallery, "depth.png")}
        for arm in scenes.arms:
            self.runs |= {f"{arm.row.name} {setting}": arm.runs for setting in arm.settings}
            if renders := arm.runs[0].predictions:
                files[f"renders/{arm.name}"] = Source(renders, "views")
            for scene, model in arm.models.items():
                name = f"{arm.row.name}-{scene}" if arm.is_per_scene else arm.row.name
                files |= self._add_model(replace(arm.row, name=name), model)
        if self.settings.scenes == "furnished":  # which exist nowhere else
            files |= {f"data/{name}.h5": Source(each) for name, each in scenes.data.jobs.items()}
        self.targets["scenes.csv"] = files

    def _add_claims(self) -> None:
        for row in filter(self.settings.includes, (CURRICULUM, *STAGE_ABLATIONS.values())):
            self.runs[f"{row.key} field"] = self.rows.probes(row, {})
        if job := self.claims():
            has_shapes = any(each["protocol"] != "scenes" for each in job.arguments["claims"])
            files = _table_files("claims", job)
            self.targets["claims.csv"] = files | (self._data_files() if has_shapes else {})

    def claims(self, within: set[Path] | None = None) -> Job | None:
        """The verdicts on all that the plan tests, or on what the jobs `within` have scored."""
        known = {
            name
            for name, runs in self.runs.items()
            if within is None or all(run.scores.folder in within for run in runs)
        }
        claims = [claim for claim in CLAIMS if {claim.better, claim.worse} <= known]
        if all(entry.role == "seen" for entry in self.data.scored):
            claims = [each for each in claims if each.role != "novel" or each.protocol == "scenes"]
        if not claims:
            return None
        pacemaker = f"{PUBLISHED_IFNET.key} curve"
        names = {pacemaker}.union(*((claim.better, claim.worse) for claim in claims))
        context = context_of(Table("The papers' claims", tuple(ROWS.values())), self.rows)
        if any(claim.protocol == "scenes" for claim in claims):
            scenes = context_of_scenes(self.scenes, self.rows)
            about = f"X-NeRF's claims rest on {scenes['data']}, digest {scenes['split_digest']}"
            context["note"] = f"{about}, with intervals over scenes. {context['note']}"
        arguments = {
            "claims": claims,
            "rows": _scored({name: self.runs[name] for name in sorted(names & known)}),
            "pacemaker": pacemaker,
            "context": context,
        }
        return Job("claims", "claims", arguments)


def _scored(rows: dict[str, list[Run]]) -> dict[str, list[dict[str, object]]]:
    return {name: [run.scored() for run in runs] for name, runs in rows.items()}


def _table_files(name: str, job: Job, *breakdowns: str) -> dict[str, Source]:
    twins = {f"{name}.{kind}": Source(job, f"table.{kind}") for kind in ("csv", "md", "tex")}
    return twins | {f"scores/{name}_{each}.csv": Source(job, f"{each}.csv") for each in breakdowns}
