# download → prepare → train → extract → score → aggregate → publish
#
# The settings are planned into jobs, each with its own folder under work/. rules/job.smk says how
# a job is run, and the other files name the stages.

import sys
from pathlib import Path

from snakemake.utils import min_version

min_version("9.27")
sys.path.insert(0, str(Path(workflow.basedir, "pipeline")))

from reconbench.interrupts import disable_keyboard_interrupt

if workflow.is_main_process:
    disable_keyboard_interrupt()  # until the first job starts

    from reconbench.startup import importing

    with importing():
        from reconbench.workflow.benchmark import Benchmark

        bench = Benchmark(workflow)  # reads config.yaml, --configfile and --config

    rule all:
        """Every table, and the report."""
        input:
            bench.list_all_targets,

    include: "rules/targets.smk"

else:  # on a compute node
    from reconbench.workflow.rules import Rules

    bench = Rules(workflow)


include: "rules/job.smk"
include: "rules/download.smk"
include: "rules/prepare.smk"
include: "rules/train.smk"
include: "rules/extract.smk"
include: "rules/score.smk"
include: "rules/aggregate.smk"
