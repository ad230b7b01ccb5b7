"""One table as CSV for programs, and as Markdown, LaTeX and plain text for people."""

import re
from pathlib import Path

import pandas as pd

from reconbench.csv_files import write_csv
from reconbench.files import write_json, write_text
from reconbench.options import Options
from reconbench.reporting.latex import latex

Cells = list[list[str]]
"""A header, and then the lines."""


class Published(Options):
    """What the papers report. It is shown beside ours, and never mixed in."""

    note: str
    cells: Cells | None = None


class Shown(Options):
    """A table as people see it."""

    cells: Cells
    caption: str
    published: Published | None


def write_table(
    path: Path, table: pd.DataFrame, cells: Cells, caption: str, published: Published | None = None
) -> None:
    """The CSV comes last: it marks the job as done."""
    parts = [markdown(cells), f"{escape_markdown(caption)}\n"]
    parts += [f"{published.note}\n"] if published else []
    parts += [markdown(published.cells)] if published and published.cells else []
    write_text(path.with_suffix(".md"), "\n".join(parts))
    write_text(path.with_suffix(".tex"), latex(cells, caption))
    brief = [[split_interval(cell)[0] for cell in line] for line in cells]
    write_text(path.with_suffix(".txt"), plain_text(brief))
    shown = Shown(cells=cells, caption=caption, published=published)
    write_json(path.with_suffix(".json"), shown.model_dump())
    write_csv(path, table)


def with_interval(mean: float, low: float, high: float, digits: int = 3) -> str:
    middle, first, last = ("" if pd.isna(x) else f"{x:.{digits}f}" for x in (mean, low, high))
    return f"{middle} [{first}, {last or 'unbounded'}]" if middle and first else middle


def split_interval(cell: str) -> tuple[str, str]:
    """Undoes `with_interval`. Any other cell has no second part."""
    found = re.fullmatch(r"(-?[\d.]+) (\[.*\])", cell)
    return (found[1], found[2]) if found else (cell, "")


def markdown(cells: Cells) -> str:
    header, *lines = ([escape_markdown(cell) for cell in line] for line in cells)
    return "".join(f"| {' | '.join(line)} |\n" for line in (header, ["---"] * len(header), *lines))


def escape_markdown(text: str) -> str:
    return re.sub(r"([\\`*_|<>&]|(?<=\])[(\[])", r"\\\1", " ".join(text.split()))


def plain_text(cells: Cells) -> str:
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "".join("  ".join(map(str.ljust, line, widths)).rstrip() + "\n" for line in cells)
