"""`python -m reconbench.stages.torchrun N JOB.json` trains one model in N processes.

It is `torchrun`, without the traceback that it adds to a message which the job has given.
"""

import logging
import sys

from torch.distributed import run
from torch.distributed.elastic.multiprocessing import SignalException
from torch.distributed.elastic.multiprocessing.errors import ChildFailedError

if __name__ == "__main__":
    count, spec = sys.argv[1:]
    logging.disable(logging.ERROR)
    options = ["--standalone", f"--nproc-per-node={count}", "-m", "reconbench.stages", spec]
    try:
        run.run(run.parse_args(options))
    except (ChildFailedError, SignalException):
        sys.exit(1)
