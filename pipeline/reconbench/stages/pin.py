"""Take a saved model in place of training one."""

import shutil
from pathlib import Path

from reconbench.data.checksums import verify_checksum
from reconbench.digests import file_digest
from reconbench.files import atomic
from reconbench.stages.runner import Running


def run(job: Running, model: Path, expected_digest: str | None = None) -> None:
    """Copy `model`, provided that it is still the file whose digest is in the job's key."""
    with atomic(job.output) as partial:
        shutil.copyfile(model, partial)
        if expected_digest:
            verify_checksum(model, file_digest(partial), expected_digest)
