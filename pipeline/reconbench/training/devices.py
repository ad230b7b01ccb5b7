"""The device, its precision and its memory layout, chosen in one place."""

import torch
from torch import nn

from reconbench.data.batches import Batch


def any_device() -> torch.device:
    """For work outside the workflow, where nothing is leased."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def describe(device: torch.device) -> str:
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu"
    return f"{name} ({'bfloat16' if has_bfloat16(device) else 'float32'})"


def has_bfloat16(device: torch.device) -> bool:
    """In hardware: emulating it is far slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def mixed_precision(device: torch.device) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16(device))


def place(model: nn.Module, device: torch.device) -> None:
    """Move a model to `device`, with its convolutions channels-last."""
    torch.backends.cudnn.benchmark = True
    layouts = {4: torch.channels_last, 5: torch.channels_last_3d}
    for parameter in model.to(device).parameters():
        if parameter.dim() in layouts:
            parameter.data = parameter.data.to(memory_format=layouts[parameter.dim()])


def move(batch: Batch, device: torch.device) -> Batch:
    return {name: tensor.to(device, non_blocking=True) for name, tensor in batch.items()}
