"""A labelled grid of pictures."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from reconbench.files import atomic


def draw_sheet(
    path: Path,
    lines: Mapping[str, Sequence[np.ndarray | None]],
    titles: list[str],
    inches: float = 2,
) -> None:
    """`inches` is the width of a picture. The first line's last picture sets the proportions."""
    height, width = np.shape(next(iter(lines.values()))[-1])[:2]  # type: ignore[arg-type]
    size = inches * len(titles) + 0.3, inches * height / width * len(lines) + 0.3
    figure = Figure(figsize=size, layout="constrained")
    grid = figure.subplots(len(lines), len(titles), squeeze=False)
    for axes_of_line, (name, pictures) in zip(grid, lines.items(), strict=True):
        is_short = max(map(len, name.splitlines())) < 14
        axes_of_line[0].set_ylabel(name, fontsize=9 if is_short else 7, parse_math=False)
        for axes, picture in zip(axes_of_line, pictures, strict=True):
            if picture is not None:
                axes.imshow(picture)
            axes.set(xticks=[], yticks=[], frame_on=False)
    for axes, title in zip(grid[0], titles, strict=True):
        axes.set_title(title, fontsize=9, parse_math=False)
    # A name in a script that the font lacks is drawn as boxes; the tables have it whole.
    with atomic(path) as partial, warnings.catch_warnings(action="ignore", category=UserWarning):
        figure.savefig(partial, dpi=110)
