"""Gather the claims, the tables, their pictures and how they were made into one page."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from reconbench.csv_files import read_csv
from reconbench.data.scenes.store import Scene, Split
from reconbench.data.store import Store
from reconbench.data.tasks import Task
from reconbench.files import read_json, write_text
from reconbench.geometry.rgbd import View
from reconbench.options import Options
from reconbench.reporting.captions import SCOPES
from reconbench.reporting.costs import read_costs
from reconbench.reporting.report import summaries
from reconbench.reporting.report.embedding import embedded_file
from reconbench.reporting.report.page import Provenance, Section, page
from reconbench.reporting.report.showcase import Showcase, showcase_of_scenes, showcase_of_shapes
from reconbench.reporting.twins import Cells, Shown
from reconbench.scoring.protocols import PROTOCOLS
from reconbench.stages.predictions import read_prediction
from reconbench.stages.renders import read_render
from reconbench.stages.runner import Running

ALL_FACES, MOST_FACES = 1_200_000, 12_000  # in the page, which then stays under 25 MB; in a mesh
NAMES = ("method", "shape", "category", "scene")


class Pictures(Options):
    """One row's held-out views."""

    renders: Path
    scores: Path


class Part(Options):
    """One table."""

    table: Path
    protocol: str
    plots: dict[str, tuple[Path, str]]  # by what it shows: a job's output, and a file beside it
    meshes: dict[Task, dict[str, Path]]
    views: dict[str, Pictures]


class Run(Options):
    """What the report says about the run."""

    preset: str
    split: Split
    settings: dict[str, Any]
    every_setting: dict[str, Any]
    digests: Cells
    data: list[str]


def run(
    job: Running,
    parts: dict[str, Part],
    claims: Path | None,
    index: Path | None,
    credits: Path | None,
    scenes: dict[str, Path],
    jobs: list[Path],
    about: Run,
) -> None:
    credited = _credits(credits) if credits else pd.Series()
    meshes = sum(len(rows) + 2 for part in parts.values() for rows in part.meshes.values())
    most_faces, sections = min(ALL_FACES // max(3 * meshes, 1), MOST_FACES), []
    for name in job.each(list(parts), "table"):
        part = parts[name]
        plots = {of: embedded_file(path.with_name(file)) for of, (path, file) in part.plots.items()}
        sections.append(section := Section(name, _shown(part.table), plots))
        if part.meshes and index:
            classes = read_csv(part.table.with_name("classes.csv"), NAMES)
            metric = PROTOCOLS[part.protocol].headline[0]
            section.breakdowns.extend(summaries.per_class(classes, metric))
            section.showcases.extend(_shapes(part, index, credited.to_dict(), most_faces))
        if part.views:
            section.showcases.append(_scenes(part.views, scenes, about.split))

    costs, targets = read_costs(jobs), " ".join(f"results/{name}.csv" for name in parts)
    lines = sorted(set(credited) - set(about.data), key=str.casefold)
    provenance = Provenance(
        command=f"reconbench run --cores all {targets} results/report.html",
        settings=yaml.safe_dump(about.settings, allow_unicode=True, sort_keys=False),
        every_setting=yaml.safe_dump(about.every_setting, allow_unicode=True, sort_keys=False),
        digests=about.digests,
        machines=summaries.machines(costs),
        costs=summaries.costs_by_stage(costs),
        credits={name: [] if number else lines for number, name in enumerate(about.data)},
    )
    summary = (
        f"The {about.split} split of {' and '.join(about.data)}, at the preset {about.preset}. "
        f"All methods are re-implementations. {SCOPES.get(about.preset, '')}"
    )
    write_text(job.output, page(summary, _shown(claims) if claims else None, sections, provenance))


def _shown(table: Path) -> Shown:
    return Shown(**read_json(table.with_suffix(".json")))


def _credits(path: Path) -> pd.Series:
    """By shape, where the data set credits each."""
    table = read_csv(path, ("shape", "creator", "credit", "licence"))
    return summaries.credit_lines(table.set_index("shape") if "shape" in table else table)


def _shapes(part: Part, index: Path, credits: dict[str, str], faces: int) -> Iterator[Showcase]:
    shapes = {shape.id: shape for shape in Store.open(index).shapes}
    scores = read_csv(part.table.with_name("shapes.csv"), NAMES)
    for task, listings in part.meshes.items():
        of_task = scores if task.is_posed else scores[scores["input_size"] == task.size]
        rows = {name: partial(read_prediction, listing) for name, listing in listings.items()}
        yield showcase_of_shapes(task, of_task, shapes, rows, credits, faces)


def _scenes(rows: dict[str, Pictures], scenes: dict[str, Path], split: Split) -> Showcase:
    scores = {name: read_csv(row.scores, NAMES).set_index("shape") for name, row in rows.items()}

    def views_of(name: str) -> dict[str, View]:
        scene = Scene.open(scenes[name])
        number, truth = next(iter(scene.held_out(split).items()))
        drawn = {
            row: read_render(rows[row].renders, name, number, truth.camera)
            for row in rows
            if name in scores[row].index
        }
        return {"a given view": scene.given(split)[-1], **drawn, "truth": truth}

    psnr = pd.DataFrame({name: each["psnr"] for name, each in scores.items()})
    return showcase_of_scenes(psnr, views_of)
