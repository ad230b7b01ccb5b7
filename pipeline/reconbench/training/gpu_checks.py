"""Whether PyTorch can use the machine's GPUs, and the cause if it cannot."""

import os
import re
import warnings

import torch

from reconbench.errors import UserError


def require_gpus(count: int) -> None:
    """Raise `UserError` with the cause unless `count` GPUs are usable. Uses no GPU memory."""
    for index in range(require_gpu_count(count)):  # a job may lease any of them
        _check_architecture(index)


def require_gpu_count(count: int) -> int:
    """Return the number of visible GPUs, or raise `UserError` if it is less than `count`."""
    with warnings.catch_warnings(action="ignore"):  # the error below gives the same cause
        gpu_count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if gpu_count >= count:
        return gpu_count
    advice = (
        f"Set gpus={gpu_count}."
        if gpu_count
        else f"{_explain_missing_gpu()} To train on the CPU instead, set gpus=0."
    )
    raise UserError(
        f"this run needs {count} GPU{'s' * (count > 1)}, but PyTorch {torch.__version__} "
        f"can use {gpu_count}. {advice}"
    )


def _explain_missing_gpu() -> str:
    causes = []
    if not (torch.version.cuda or torch.version.hip):
        causes.append("It is a CPU-only build; install a CUDA build, which needs an NVIDIA GPU.")
    visible_devices = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible_devices is not None and not re.match(r"\s*(\d|GPU-|MIG-)", visible_devices):
        value = repr(visible_devices) if visible_devices else "empty"
        causes.append(f"CUDA_VISIBLE_DEVICES is {value}, which hides every GPU; unset it.")
    return " ".join(causes) or _explain_driver_error(visible_devices)


def _explain_driver_error(visible_devices: str | None) -> str:
    try:
        torch.cuda.init()  # raises the error that `is_available` hides
        cause = "No CUDA GPUs are available"
    except (AssertionError, RuntimeError) as error:
        cause = re.split(r"\.\s|\n", str(error))[0].rstrip(".")
    if "too old" in cause:
        return (
            f"{cause}. Update the driver, or install a build of PyTorch for a CUDA version "
            f"older than {torch.version.cuda}."
        )
    if visible_devices and "driver" not in cause:
        return f"{cause} with CUDA_VISIBLE_DEVICES={visible_devices}."
    return f"{cause}."


def _check_architecture(index: int) -> None:
    """Raise `UserError` if this build of PyTorch has no kernels for GPU `index`.

    A binary (sm_XY) runs on later cards of major version X only, and PTX (compute_XY) on any
    later card.
    """
    architectures = " ".join(torch.cuda.get_arch_list())
    targets = re.findall(r"(sm|compute)_(\d+)(\d)", architectures)  # none in a ROCm build
    with warnings.catch_warnings(action="ignore"):  # the error below gives the same cause
        capability = torch.cuda.get_device_capability(index)
    if targets and not any(
        capability >= (int(major), int(minor))
        and (prefix == "compute" or capability[0] == int(major))
        for prefix, major, minor in targets
    ):
        raise UserError(
            f"GPU {index} ({torch.cuda.get_device_name(index)}, compute capability "
            f"{capability[0]}.{capability[1]}) is not supported by PyTorch {torch.__version__}, "
            f"which is built for {architectures}. Install a build that supports it, leave it out "
            "of CUDA_VISIBLE_DEVICES, or set gpus=0 to train on the CPU."
        )
