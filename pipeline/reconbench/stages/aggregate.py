"""Turn per-shape scores into a table, its twins and its breakdowns."""

from pathlib import Path
from typing import Any

from reconbench.csv_files import read_csv, write_csv
from reconbench.reporting import shape_tables
from reconbench.reporting.captions import Context, describe_lowered_levels
from reconbench.reporting.published import published_for
from reconbench.reporting.scores import Scored, read_scores
from reconbench.reporting.twins import write_table
from reconbench.scoring.protocols import PROTOCOLS
from reconbench.stages.runner import Running
from reconbench.training.model_cards import read_card


def run(
    job: Running,
    index: Path,
    table: str,
    rows: dict[str, list[Scored]],
    external: list[str],
    context: Context,
) -> None:
    scores = {name: read_scores(runs) for name, runs in rows.items()}
    details = {
        name: _details(name, runs[0]) | {"external": name in external}
        for name, runs in rows.items()
    }
    protocol = PROTOCOLS[context.protocol]
    summary = shape_tables.summary(scores, details, protocol)
    write_csv(job.folder / "shapes.csv", shape_tables.per_shape(scores))
    write_csv(job.folder / "classes.csv", shape_tables.per_class(scores))
    write_csv(job.folder / "pairs.csv", shape_tables.pairs(scores, context.averaging))

    seen, novel = summary.loc[0, ["seen_shapes", "novel_shapes"]]
    notes = [
        describe_lowered_levels(dict(zip(scores, summary["levels_lowered"], strict=True))),
        f"{seen} shapes of seen classes and {novel} of novel classes.",
    ]
    if skipped := len(read_csv(index.with_name("skipped.csv"), ("id",))):
        notes.append(
            f"Shapes left out as unreadable, or as copies of one in another split: {skipped}."
        )
    if summary["oracle"].any():
        notes.append("An oracle is given the true pose or shape at test time.")
    if external:
        notes.append(
            "External rows are the exception: they were made by other code, on its own budget. "
            "A missing prediction is a failure, and a point cloud has no NC or IoU."
        )
    caption = context.caption(summary["seeds"].max(), *notes)
    cells = shape_tables.summary_cells(summary, protocol.headline)
    write_table(job.output, summary, cells, caption, published_for(table))


def _details(name: str, run: Scored) -> dict[str, Any]:
    if run.model is None:
        return {"parameters": 0, "oracle": name == "truth"}
    return read_card(run.model).model_dump(include={"parameters", "oracle"})
