"""What a table's caption has to say about the run behind it."""

from collections.abc import Iterator
from typing import Any

from reconbench.methods import method_named
from reconbench.planning.experiments import PUBLISHED_IFNET, SCENES, Row, Table
from reconbench.planning.row_jobs import RowJobs
from reconbench.planning.scene_jobs import SceneJobs

SCENE_SETTINGS = {
    "single": "In single, each scene has its own model",
    "multi": "In multi, one model learns from all of",
    "cross": "In cross, that model is given unseen scenes, with no tuning",
}


def context_of(table: Table, jobs: RowJobs) -> dict[str, object]:
    settings = jobs.settings
    notes = [note for row in filter(settings.includes, table.rows) for note in _notes(row, jobs)]
    about_data = [] if table.protocol == "scenes" else jobs.data.notes
    return {
        "title": table.title,
        "note": " ".join(dict.fromkeys(filter(None, [table.note, *about_data, *notes]))),
        "protocol": table.protocol,
        "data": jobs.data.credit,
        "split": settings.split,
        "split_digest": jobs.data.split_digest,
        "preset": settings.preset,
        "changed": settings.changes(),
        "samples": settings.prepare.surface_samples,
    }


def context_of_scenes(scenes: SceneJobs, jobs: RowJobs) -> dict[str, object]:
    settings, data, context = jobs.settings, scenes.data, context_of(SCENES, jobs)
    notes = [
        f"{SCENE_SETTINGS[each]}: {', '.join(names)}." for each, names in scenes.scenes.items()
    ]
    notes += [
        "Only xnerf differs between the settings; dvgo is always optimised on the scored scene."
    ]
    notes += [] if settings.lpips else ["LPIPS is switched off."]
    notes += data.notes
    engine = [f"engine={settings.engine}"] if settings.engine != "torch" else []
    return context | {
        "note": " ".join([*notes, str(context["note"])]).strip(),
        "data": data.credit,
        "split_digest": data.digest_of(list(data.jobs)),
        "changed": settings.changes(("prepare_scenes",)) + engine,
        "samples": 0,
    }


def _notes(row: Row, jobs: RowJobs) -> Iterator[str]:
    recipe, task = jobs.settings.prepare, row.task
    if task.kind == "voxels" and task.size >= recipe.truth_resolution:
        yield f"The truth is no finer than {task.size}³ voxels, so those rows only test copying."
    if task.kind == "points" and task.size > recipe.surface_samples:
        yield f"Clouds of {task.size:,} points repeat the {recipe.surface_samples:,} stored ones."
    if note := jobs.data.row_notes.get(row.key):
        yield note
    if row.is_trained:
        settings = jobs.settings_of(row)
        yield from method_named(row.method).departures(settings)
        if row == PUBLISHED_IFNET:
            yield from _about_the_pacemaker(settings, jobs.settings.budget)


def _about_the_pacemaker(settings: Any, budget: float) -> Iterator[str]:
    name, schedule, published = PUBLISHED_IFNET.name, settings.schedule, type(settings)()
    steps, points = max(round(schedule.steps * budget), 1), sum(dict(settings.queries).values())
    batch = f"{schedule.batch_size} × {points:,} points"
    yield f"{name} trains once, in float32, for {steps:,} steps of {batch}."
    if steps < published.schedule.steps:
        yield "That is early in its training, so the target is well below its final quality."
    if (settings.encoder, settings.decoder) != (published.encoder, published.decoder):
        yield "It does not have its published sizes here."
