"""`python -m reconbench.stages JOB.json` runs one job, with or without Snakemake."""

import os
import signal
import sys
from pathlib import Path

from reconbench.machine import JOB_ENVIRONMENT

if __name__ == "__main__":
    # No traceback while it starts, and no SIGINT ignored because the workflow runs in background.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.environ.update(JOB_ENVIRONMENT)

    from reconbench.stages.runner import run_job

    status = run_job(Path(sys.argv[1])) if len(sys.argv) == 2 else sys.exit(__doc__)
    sys.stdout.flush()
    os._exit(status)  # all is written, and taking PyTorch apart is a third of a short job
