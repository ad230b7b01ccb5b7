"""Turn the point models' scores on faulty scans into a table and a plot."""

from reconbench.csv_files import write_csv
from reconbench.data.clouds import USUAL_SCANNER
from reconbench.reporting import robustness, shape_tables
from reconbench.reporting.captions import Context
from reconbench.reporting.scores import Scored, read_scores
from reconbench.reporting.twins import write_table
from reconbench.stages.runner import Running


def run(job: Running, rows: dict[str, list[Scored]], context: Context) -> None:
    scores = {key: read_scores(runs) for key, runs in rows.items()}
    table = robustness.summary(scores, context.averaging)
    write_csv(job.folder / "shapes.csv", shape_tables.per_shape(scores))
    robustness.draw_sweeps(job.folder / "plot.png", table, dict(USUAL_SCANNER))
    method = (
        f"IoU is that of the field, without meshing, as a mean over {context.averaging}. Scans "
        f"have noise of σ {USUAL_SCANNER.noise} unless the fault is noise. Outliers lie anywhere "
        "in the cube, and a plane at a random angle cuts off the missing share."
    )
    caption = context.caption(table["seeds"].max(), method=method)
    write_table(job.output, table, robustness.summary_cells(table), caption)
