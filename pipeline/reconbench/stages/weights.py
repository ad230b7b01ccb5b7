"""Fetch pretrained weights from the model hub, so that training needs no network."""

import shutil

from reconbench.data.hub_weights import fetch_hub_weights
from reconbench.errors import UserError
from reconbench.files import atomic, write_text
from reconbench.stages.runner import Running


def run(job: Running, repository: str) -> None:
    job.progress(0, repository)
    try:
        cached = fetch_hub_weights(repository, job.progress)
    except UserError as error:
        raise UserError(
            f"{error}. Set `pretrained` to a .safetensors file of your own, or to null to train "
            "from scratch."
        ) from None
    write_text(job.folder / "commit.txt", f"{cached.parent.name}\n")
    with atomic(job.output) as partial:
        shutil.copyfile(cached, partial)
