"""The job that makes the report, from whichever tables there are."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from reconbench import __version__
from reconbench.digests import file_digest
from reconbench.planning.checking import checked
from reconbench.planning.code import PACKAGE, ROOT, code_digest
from reconbench.planning.experiments import TABLES
from reconbench.planning.jobs import Job, with_ancestors
from reconbench.planning.plan import REPORT, Plan, Source
from reconbench.planning.settings import Settings, shared_part

LAYOUT = ("page.html", "page.css", "viewer.js")
PLOTS = {
    "few_shot_tuning.png": "Scores against shots, for joint and per-class tuning",
    "few_shot_supervision.png": "Scores against shots, for each kind of label",
    "voxels_stages.png": "The curriculum's mesh after each of its stages",
    "convergence.png": "Validation IoU against training seconds",
    "robustness.png": "IoU against noise, outliers and a missing side",
}
# These change no result, and an address may hold a password.
UNSHOWN = {"tracking_uri", "archive", "cluster", "gpus", "checkpoint_seconds"}
PATHS = ("dataset", "scenes", "split_file", "plugins", "external", "backgrounds", "pinned")


def add_report(plan: Plan, asked: Iterable[str] = ()) -> None:
    """It covers the tables that are built or `asked` for, or else the first one."""
    there = {t for t in plan.tables if all(s.job.output.exists() for s in plan.targets[t].values())}
    there.update(asked)
    scored = [table for table in plan.tables if table not in ("claims.csv", "costs.csv")]
    tables = [table for table in scored if table in there] or scored[:1]
    jobs = plan.jobs_of(tables)
    claims = plan.claims(None if "claims.csv" in there else {job.folder for job in jobs})
    jobs = with_ancestors([*jobs, *filter(None, [claims])])

    data, used = plan.data, {job.folder for job in jobs}
    has_shapes = data.download.folder in used
    digests = [[data.credit, data.split_digest]] * has_shapes
    if any(job.stage in ("prepare_scene", "furnish") for job in jobs):
        scenes = plan.scenes.data
        digests.append([scenes.credit, scenes.digest_of(list(scenes.jobs))])
    code = code_digest(*sorted({module for job in jobs for module in job.modules}))
    about = {
        "preset": plan.settings.preset,
        "split": plan.settings.split,
        "data": [name for name, _ in digests],
        "digests": [["Part", "Digest"], *digests, [f"The code of {PACKAGE} {__version__}", code]],
    }
    arguments = {
        "parts": {table.removesuffix(".csv"): _part(plan, table) for table in tables},
        "claims": claims,
        "index": data.index if data.index.folder in used else None,
        "credits": data.download if has_shapes else None,
        "scenes": plan.scenes.data.jobs if "scenes.csv" in tables else {},
        "jobs": jobs,
        "about": about | _settings(plan.settings),
    }
    layout = [file_digest(ROOT / PACKAGE / "reporting/report" / name) for name in LAYOUT]
    report = Job("report", "report", arguments, contents=layout)
    plan.add_target(REPORT, {REPORT: Source(report)})


def _part(plan: Plan, table: str) -> dict[str, Any]:
    files, name = plan.targets[table], table.removesuffix(".csv")
    arms = plan.scenes.arms if name == "scenes" else []
    return {
        "table": files[table].job,
        "protocol": TABLES[name].protocol if name in TABLES else "",
        "plots": {
            about: (files[plot].job, files[plot].path.name)
            for plot, about in PLOTS.items()
            if plot in files
        },
        "meshes": plan.drawn.get(name, {}),
        "views": {
            arm.name: {"renders": arm.runs[0].predictions, "scores": arm.runs[0].scores}
            for arm in arms
        },
    }


def _settings(settings: Settings) -> dict[str, Any]:
    """A report is passed around, so it names the user's files but not their folders."""
    every, usual = (
        each.model_dump(mode="json", exclude=UNSHOWN)
        for each in (settings, checked(Settings, shared_part(settings.preset)))
    )
    every = {name: _named(value, name in PATHS) for name, value in every.items()}
    changed = {name: value for name, value in every.items() if value != usual[name]}
    return {"settings": {"preset": settings.preset} | changed, "every_setting": every}


def _named(value: Any, is_path: bool) -> Any:
    if isinstance(value, dict):
        return {name: _named(item, is_path) for name, item in value.items()}
    if isinstance(value, list):
        return [_named(item, is_path) for item in value]
    is_file = isinstance(value, str) and (is_path or value.endswith(".safetensors"))
    return (Path(value).name or value) if is_file else value
