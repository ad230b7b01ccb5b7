"""Procedural shapes, so that `smoke` needs no download."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from reconbench.data.source import Entry, Item, Selection
from reconbench.digests import random_stream
from reconbench.geometry.mesh import Mesh, Paint
from reconbench.options import Progress

CREDIT = "synthetic shapes"
SHAPES_PER_CATEGORY = 10

Uniform = Callable[[float, float], float]
Triple = tuple[float, float, float]


def catalogue(place: Path | None = None, selection: Selection | None = None) -> list[Entry]:
    return [
        Entry(
            id=f"{category}-{number}",
            category=category,
            group=f"{category}-{number}",
            role="seen" if category in SEEN else "novel",
        )
        for category in SEEN | NOVEL
        for number in range(SHAPES_PER_CATEGORY)
    ]


def fetch(place: Path | None, progress: Progress) -> list[dict[str, str]]:
    return [{"shape": entry.id, "creator": "reconbench", "licence": "CC0"} for entry in catalogue()]


def load(item: Item, place: Path | None = None) -> Mesh:
    random = random_stream("synthetic", item.id)
    parts = (SEEN | NOVEL)[item.id.partition("-")[0]](random.uniform)
    firsts = np.cumsum([0] + [len(part.vertices) for part in parts[:-1]])
    colours = random.uniform(0.1, 0.9, 3) * random.uniform(0.7, 1.1, (len(parts), 1))
    return Mesh(
        np.concatenate([part.vertices for part in parts]),
        np.concatenate([part.faces + first for part, first in zip(parts, firsts, strict=True)]),
        Paint.plain(colours.repeat([len(part.faces) for part in parts], axis=0)),
    )


def lathe(profile: list[tuple[float, float]], sides: int = 24) -> Mesh:
    """A profile of (radius, height) pairs, turned about the y axis."""
    angles = (np.arange(sides) + 0.5) * 2 * np.pi / sides
    vertices = [(r * np.sin(a), y, r * np.cos(a)) for r, y in profile for a in angles]
    here = np.arange((len(profile) - 1) * sides)
    beside = here - here % sides + (here + 1) % sides
    faces = [np.c_[here, beside, beside + sides], np.c_[here, beside + sides, here + sides]]
    return Mesh(np.array(vertices), np.concatenate(faces))


def block(size: Triple, foot: Triple) -> Mesh:
    """A box that stands on the point `foot`."""
    cube = lathe([(0, 0), (0.5**0.5, 0), (0.5**0.5, 1), (0, 1)], sides=4)
    return cube.with_vertices(cube.vertices * size + foot)


def _on_legs(width: float, height: float, depth: float, between: Uniform) -> list[Mesh]:
    leg, inset = between(0.05, 0.14), between(0.36, 0.44)
    feet = [(x * width, 0.0, z * depth) for x in (-inset, inset) for z in (-inset, inset)]
    top = block((width, between(0.05, 0.16), depth), (0, height, 0))
    return [top, *(block((leg, height, leg), foot) for foot in feet)]


def _table(between: Uniform) -> list[Mesh]:
    return _on_legs(between(0.8, 1.6), between(0.4, 0.9), between(0.6, 1.0), between)


def _chair(between: Uniform) -> list[Mesh]:
    width, height, depth = between(0.5, 0.8), between(0.3, 0.6), between(0.5, 0.7)
    back = block((width, between(0.4, 0.8), between(0.06, 0.15)), (0, height, -0.45 * depth))
    return [back, *_on_legs(width, height, depth, between)]


def _lamp(between: Uniform) -> list[Mesh]:
    foot, stem, height = between(0.15, 0.3), between(0.03, 0.07), between(0.5, 1.0)
    stand = lathe([(0, 0), (foot, 0), (stem, 0.1), (stem, height), (0, height)])
    shade = [(between(0.25, 0.45), height - between(0.15, 0.4)), (between(0.1, 0.25), height)]
    return [stand, lathe([*shade, (0, height)])]


def _cabinet(between: Uniform) -> list[Mesh]:
    width, height, depth = between(0.5, 1.2), between(0.5, 1.2), between(0.3, 0.7)
    handle = block((width / 3, 0.06, 0.08), (0, between(0.3, 0.8) * height, depth / 2))
    return [block((width, height, depth), (0, 0, 0)), handle]


def _vessel(between: Uniform) -> list[Mesh]:
    heights = np.linspace(0, between(0.4, 1.2), 4)
    return [lathe([(0, 0), *((between(0.2, 0.5), float(y)) for y in heights)])]


def _sofa(between: Uniform) -> list[Mesh]:
    width, depth, arm = between(1.0, 2.0), between(0.6, 0.9), between(0.45, 0.7)
    return [
        block((width, between(0.25, 0.4), depth), (0, 0, 0)),
        block((width, between(0.7, 1.0), 0.2), (0, 0, 0.1 - depth / 2)),
        *(block((0.18, arm, depth), (side * width / 2, 0, 0)) for side in (-1, 1)),
    ]


SEEN = {"table": _table, "chair": _chair, "lamp": _lamp, "cabinet": _cabinet}
NOVEL = {"vessel": _vessel, "sofa": _sofa}
