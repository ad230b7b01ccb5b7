"""The report's parts, laid out as one file that needs nothing else."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import jinja2
from plotly.offline import get_plotlyjs

from reconbench.reporting.report.embedding import STEPS_PER_UNIT
from reconbench.reporting.report.showcase import Showcase
from reconbench.reporting.twins import Cells, Shown, split_interval
from reconbench.scoring.verdicts import VERDICTS


@dataclass(frozen=True)
class Section:
    """A table, and what goes with it."""

    name: str
    table: Shown
    plots: dict[str, str]  # by what each shows
    breakdowns: list[tuple[str, Cells]] = field(default_factory=list)
    showcases: list[Showcase] = field(default_factory=list)


@dataclass(frozen=True)
class Provenance:
    """What is needed to repeat the run."""

    command: str
    settings: str
    every_setting: str
    digests: Cells
    machines: Cells
    costs: Cells
    credits: dict[str, list[str]]  # by data set


def page(
    summary: str, claims: Shown | None, sections: list[Section], provenance: Provenance
) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["split_interval"] = split_interval
    papers: dict[str, Cells] = {}
    for paper, *line in claims.cells[1:] if claims else ():
        papers.setdefault(paper, []).append(line)
    showcases = [showcase for section in sections for showcase in section.showcases]
    has_meshes = any(panel.mesh for each in showcases for panel in each.cases[0].panels)
    return environment.get_template("page.html").render(
        summary=summary,
        claims=claims,
        papers=papers,
        tallies={paper: Counter(line[-1] for line in lines) for paper, lines in papers.items()},
        verdicts=VERDICTS,
        sections=sections,
        provenance=provenance,
        steps_per_unit=STEPS_PER_UNIT,
        plotly=get_plotlyjs() if has_meshes else "",
    )
