"""A typical, the best and the worst case of a table, with every row's answer to each."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import pandas as pd

from reconbench.data.store import Shape
from reconbench.data.tasks import Task
from reconbench.geometry.mesh import Mesh
from reconbench.geometry.rgbd import View
from reconbench.reporting import gallery
from reconbench.reporting.report.embedding import embedded_mesh, embedded_picture


@dataclass(frozen=True)
class Panel:
    name: str
    picture: str
    score: str = ""
    mesh: dict[str, str] | None = None


@dataclass(frozen=True)
class Case:
    kind: str
    subject: str
    panels: list[Panel]
    credit: str = ""


@dataclass(frozen=True)
class Showcase:
    title: str
    rule: str
    cases: list[Case] = field(default_factory=list)


def picked(badness: pd.Series) -> dict[str, str]:
    """Of the names in its index: the median, the lowest and the highest. Ties go by name."""
    names = badness.sort_index().sort_values(kind="stable").index
    return {"Typical": names[len(names) // 2], "Best": names[0], "Worst": names[-1]}


def showcase_of_shapes(
    task: Task,
    scores: pd.DataFrame,
    shapes: Mapping[str, Shape],
    rows: Mapping[str, Callable[[Shape], Mesh]],
    credits: Mapping[str, str],
    most_faces: int,
) -> Showcase:
    """`scores` has a line per `method`, `seed` and `shape`. The meshes are the first seed's."""
    scores = scores[scores["method"].isin(list(rows))].drop_duplicates(["method", "shape"])
    role = "novel" if (scores["role"] == "novel").any() else "seen"
    chamfer = scores[scores["role"] == role].pivot(index="shape", columns="method", values="cd")
    showcase = Showcase(
        "From one image" if task.is_posed else f"From {_input_of(task)}",
        f"Of the {len(chamfer)} shapes of {role} classes, those with the median, the lowest and "
        "the highest CD, as a mean over the rows shown. Meshes are the first seed's.",
    )

    def panel(name: str, mesh: Mesh, score: str = "") -> Panel:
        picture = embedded_picture(gallery.picture_of(mesh, task))
        return Panel(name, picture, score, embedded_mesh(gallery.turned(mesh, task), most_faces))

    for kind, name in picked(chamfer.mean(axis=1)).items():
        shape = shapes[name]
        if task.is_posed:
            panels = [Panel("input", embedded_picture(gallery.picture_of_input(shape, task)))]
        else:
            panels = [panel("input", gallery.mesh_of_input(shape, task))]
        panels += [panel(r, of(shape), f"CD {chamfer.loc[name, r]:.3f}") for r, of in rows.items()]
        panels.append(panel("truth", gallery.mesh_of_truth(shape, task)))
        showcase.cases.append(
            Case(kind, f"{shape.category}, {name}", panels, credits.get(name, ""))
        )
    return showcase


def showcase_of_scenes(psnr: pd.DataFrame, views_of: Callable[[str], dict[str, View]]) -> Showcase:
    """`psnr` has a line per scene, and a column for each of the rows among a scene's views."""
    showcase = Showcase(
        "Held-out views",
        f"Of the {len(psnr)} scenes, those with the median, the highest and the lowest PSNR, as "
        "a mean over the rows that draw them all. Pictures are the first seed's.",
    )
    for kind, scene in picked(-psnr.dropna(axis=1).mean(axis=1)).items():
        scores = {row: f"{value:.1f} dB" for row, value in psnr.loc[scene].items()}
        panels = [
            Panel(name, embedded_picture(view.colour), scores.get(name, ""))
            for name, view in views_of(scene).items()
        ]
        showcase.cases.append(Case(kind, scene, panels))
    return showcase


def _input_of(task: Task) -> str:
    return f"{task.size}³ voxels" if task.kind == "voxels" else f"{task.size:,} points"
