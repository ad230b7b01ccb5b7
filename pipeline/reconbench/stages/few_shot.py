"""Turn the scores of the fine-tuned models into the few-shot table and plots."""

from reconbench.csv_files import write_csv
from reconbench.reporting import few_shot, shape_tables
from reconbench.reporting.captions import Context, describe_lowered_levels
from reconbench.reporting.scores import Scored, read_scores
from reconbench.reporting.twins import Published, write_table
from reconbench.stages.runner import Running

PUBLISHED = (
    "Published ShapeNet findings (Xian et al., Any-Shot GIN, 3DV 2022): one model for all classes "
    "gains more than one per class, and depth labels alone already help. The paper's figures were "
    "not available to us."
)


def run(
    job: Running,
    untuned: list[Scored],
    arms: list[tuple[str, str, int, list[Scored]]],
    context: Context,
) -> None:
    base, scores = read_scores(untuned), {}
    for tuning, supervision, shots, runs in arms:
        tuned = read_scores(runs)
        scores[tuning, supervision, 0] = base[base["shape"].isin(tuned["shape"])]
        scores[tuning, supervision, shots] = tuned
    table = few_shot.summary(scores, context.averaging)

    named = {"/".join(map(str, arm)): each for arm, each in scores.items()}
    write_csv(job.folder / "shapes.csv", shape_tables.per_shape(named))
    write_csv(job.folder / "pairs.csv", shape_tables.pairs(named, context.averaging))
    both, joint = table[table["supervision"] == "both"], table[table["tuning"] == "joint"]
    few_shot.draw_curves(job.folder / "tuning.png", both, "tuning", "With depth and shape labels")
    few_shot.draw_curves(job.folder / "supervision.png", joint, "supervision", "Joint tuning")

    classes = ", ".join(sorted(set(tuned["category"])))
    note = f"Every row has the same {tuned['shape'].nunique()} shapes, of the classes {classes}."
    lowered = describe_lowered_levels(dict(zip(named, table["levels_lowered"], strict=True)))
    caption = context.caption(table["seeds"].max(), lowered, note)
    write_table(
        job.output, table, few_shot.summary_cells(table), caption, Published(note=PUBLISHED)
    )
