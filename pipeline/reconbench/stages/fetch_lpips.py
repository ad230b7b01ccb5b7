"""Gather the weights of LPIPS into one file."""

import safetensors.torch
import torch

from reconbench.data import lpips_weights
from reconbench.data.hub_weights import fetch_hub_weights
from reconbench.errors import UserError
from reconbench.files import atomic
from reconbench.stages.runner import Running

VGG = "timm/vgg16.tv_in1k"


def run(job: Running) -> None:
    job.progress(0, VGG)
    try:
        linear = lpips_weights.fetch()
        vgg = fetch_hub_weights(VGG, job.progress)
    except UserError as error:
        raise UserError(f"{error}. Set lpips=false to do without LPIPS.") from None
    stored = torch.load(linear, map_location="cpu", weights_only=True)
    weights = {f"importance.{n}": stored[f"lin{n}.model.1.weight"].flatten() for n in range(5)}
    with safetensors.safe_open(vgg, "pt") as file:
        names = [name for name in file.keys() if name.startswith("features.")]  # noqa: SIM118
        weights |= {f"vgg.{name}": file.get_tensor(name) for name in names}
    with atomic(job.output) as partial:
        partial.write_bytes(safetensors.torch.save(weights))
