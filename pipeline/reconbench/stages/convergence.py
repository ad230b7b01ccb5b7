"""Turn the rows' curves into the convergence table and plot."""

import pandas as pd

from reconbench.csv_files import write_csv
from reconbench.reporting import convergence
from reconbench.reporting.captions import Context
from reconbench.reporting.scores import Scored, read_scores
from reconbench.reporting.twins import Published, write_table
from reconbench.scoring.crossings import SHORTFALL, mean_curve
from reconbench.stages.runner import Running

PUBLISHED = (
    "The paper claims to train about 10× sooner than earlier methods. Its figures were not "
    "available to us."
)


def run(job: Running, rows: dict[str, list[Scored]], context: Context) -> None:
    """The first row sets the target."""
    curves = {name: read_scores(runs) for name, runs in rows.items()}
    table = convergence.summary(curves)
    means = pd.concat({name: mean_curve(each) for name, each in curves.items()}, names=["method"])
    write_csv(job.folder / "curves.csv", means.reset_index("method"))
    first = table.iloc[0]
    convergence.draw_curves(job.folder / "plot.png", curves, first["target_iou"])
    method = (
        f"The target, {first['target_iou']:.3f}, is the best IoU of {first['method']} less "
        f"{SHORTFALL}. IoU is that of the field, as a mean over {first['shapes']} validation "
        "shapes of seen and novel classes. Crossings are interpolated between snapshots, seconds "
        "leave out evaluation, and their intervals do not cover the noise of timing."
    )
    caption = context.caption(table["seeds"].max(), method=method)
    write_table(
        job.output, table, convergence.summary_cells(table), caption, Published(note=PUBLISHED)
    )
