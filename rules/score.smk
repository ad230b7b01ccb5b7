# Per-shape scores of one row and seed.
use rule job as score with:
    output:
        bench.output("score"),


# Per-shape scores of the voxels or points themselves.
use rule job as score_input with:
    output:
        bench.output("score_input"),


# Validation IoU at each snapshot of one training run.
use rule job as curve with:
    output:
        bench.output("curve"),


# The IoU of a model's field, on faulty scans too.
use rule job as probe with:
    output:
        bench.output("probe"),


# Per-scene scores of one row and seed.
use rule job as score_views with:
    output:
        bench.output("score_views"),
