# A table with its intervals and twins.
use rule job as aggregate with:
    output:
        bench.output("aggregate"),


# The few-shot table and its plots.
use rule job as few_shot with:
    output:
        bench.output("few_shot"),


# The table and the plot of time to a target IoU.
use rule job as convergence with:
    output:
        bench.output("convergence"),


# The table and the plot of IoU on faulty scans.
use rule job as robustness with:
    output:
        bench.output("robustness"),


# A verdict on each of the papers' claims.
use rule job as claims with:
    output:
        bench.output("claims"),


# A picture of inputs, predictions and truths.
use rule job as gallery with:
    output:
        bench.output("gallery"),


# A picture of a model's prediction after each of its stages.
use rule job as stage_gallery with:
    output:
        bench.output("stage_gallery"),


# The time and memory of every job.
use rule job as costs with:
    output:
        bench.output("costs"),


# The table of RGB-D scenes.
use rule job as scene_table with:
    output:
        bench.output("scene_table"),


# Each row's pictures beside the held-out views.
use rule job as scene_gallery with:
    output:
        bench.output("scene_gallery"),


# One page with all of those that exist.
use rule job as report with:
    output:
        bench.output("report"),


# It only reads a line per job.
localrules:
    costs,
