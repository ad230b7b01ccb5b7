"""The causes that are given when a run needs a GPU, with PyTorch's CUDA functions mocked."""

from types import SimpleNamespace

import pytest
import torch

from helpers import no_gpu
from reconbench.errors import UserError
from reconbench.training.gpu_checks import require_gpus
from reconbench.training.leases import lease_gpus

CUDA_13_ARCHITECTURES = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120"]
NO_DRIVER = "Found no NVIDIA driver on your system. Please check that you have an NVIDIA GPU"
OLD_DRIVER = "The NVIDIA driver on your system is too old (found version 12040). Please update"
NO_DEVICE = "No CUDA GPUs are available"


def mock_cuda(monkeypatch, version="13.0", error=None, capability=None, architectures=()):
    def initialise():
        raise RuntimeError(error)

    cuda = SimpleNamespace(
        init=initialise,
        is_available=lambda: capability is not None,
        device_count=lambda: 1,  # NVML counts a card whose driver is too old
        get_arch_list=lambda: list(architectures),
        get_device_capability=lambda index: capability,
        get_device_name=lambda index: "Example card",
    )
    monkeypatch.setattr(torch, "cuda", cuda)
    monkeypatch.setattr(torch.version, "cuda", version)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


@pytest.mark.parametrize(
    "request_gpu", [lambda: require_gpus(1), lambda: lease_gpus(1, 1, print)], ids=["run", "job"]
)
@pytest.mark.parametrize(
    ("version", "visible_devices", "error", "expected_cause"),
    [
        (None, None, None, "CPU-only build"),
        ("13.0", "", NO_DEVICE, "CUDA_VISIBLE_DEVICES is empty"),
        ("13.0", "-1", NO_DEVICE, "CUDA_VISIBLE_DEVICES is '-1'"),
        ("13.0", "7", NO_DEVICE, "available with CUDA_VISIBLE_DEVICES=7"),
        ("13.0", None, NO_DRIVER, r"Found no NVIDIA driver on your system\. To train"),
        ("13.0", None, OLD_DRIVER, r"too old \(found version 12040\).* older than 13\.0"),
    ],
    ids=["build", "empty", "negative", "index", "no-driver", "old-driver"],
)
def test_missing_gpu_error_gives_the_cause(
    monkeypatch, request_gpu, version, visible_devices, error, expected_cause
):
    mock_cuda(monkeypatch, version, error)
    if visible_devices is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible_devices)
    with pytest.raises(UserError, match=f"{expected_cause}.*gpus=0"):
        request_gpu()


def test_too_few_gpus_error_gives_the_count(monkeypatch):
    mock_cuda(monkeypatch, capability=(8, 0))
    with pytest.raises(UserError, match=r"needs 2 GPUs.*Set gpus=1"):
        require_gpus(2)


@pytest.mark.parametrize(
    ("capability", "extra_architectures", "is_supported"),
    [
        ((7, 0), ["compute_120"], False),
        ((8, 9), [], True),
        ((13, 0), [], False),
        ((13, 0), ["compute_120"], True),
    ],
)
def test_card_needs_a_compatible_binary_or_ptx(
    monkeypatch, capability, extra_architectures, is_supported
):
    architectures = CUDA_13_ARCHITECTURES + extra_architectures
    mock_cuda(monkeypatch, capability=capability, architectures=architectures)
    if is_supported:
        assert require_gpus(1) is None
    else:
        with pytest.raises(UserError, match=rf"capability {capability[0]}\.0\) is not supported"):
            require_gpus(1)


@no_gpu
def test_real_cuda_gpu_is_accepted():
    assert require_gpus(1) is None
