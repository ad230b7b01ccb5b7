"""How stages get their device, and those after training their model."""

from pathlib import Path

import torch

from reconbench.methods.base import Method
from reconbench.stages.runner import Running
from reconbench.training.devices import describe, place
from reconbench.training.leases import lease_gpus, proven_gpu
from reconbench.training.model_cards import ModelCard
from reconbench.training.model_files import load_model
from reconbench.training.team import ALONE, Team


def device_for(job: Running, engine: str = "torch", team: Team = ALONE) -> torch.device:
    """MinkowskiEngine is built for the CPU alone."""
    setting = job.gpus if engine == "torch" else 0
    with job.exclude_wait_time():
        numbers = team.leaders(lambda: lease_gpus(setting, team.size, job.progress))
    device = proven_gpu(numbers[team.rank]) if numbers else torch.device("cpu")
    job.device = describe(device) + f" × {team.size}" * (team.size > 1)
    return device


def load_on_device(job: Running, path: Path) -> tuple[Method, ModelCard]:
    device = device_for(job)
    model, card = load_model(path)
    job.to_save_memory = f"lower the widths in method_settings.{card.method}"
    place(model, device)
    return model, card
