"""A trained model as one .safetensors file, complete with its settings."""

import io
import json
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from reconbench.errors import BadFileError, UserError
from reconbench.files import atomic
from reconbench.geometry.cameras import Camera
from reconbench.methods import method_named
from reconbench.methods.base import Method
from reconbench.training.model_cards import ModelCard, read_card, summarise_error
from reconbench.training.safetensors_files import (
    CHECKSUM_KEY,
    METADATA_KEY,
    compute_checksum,
    open_weights,
    read_metadata,
    verify_checksum,
)


def build(method: str, settings: dict[str, Any], camera: Camera | None) -> Method:
    kind = method_named(method)
    return kind(kind.Settings.model_validate(settings), camera)


def write_weights(path: Path, model: nn.Module, metadata: dict[str, Any]) -> None:
    """Write the model's `state_dict` with `metadata` and a checksum of both."""
    # Always copy: safetensors refuses tensors that share memory, as tied weights do.
    weights = {
        name: tensor.to("cpu", memory_format=torch.contiguous_format, copy=True)
        for name, tensor in model.state_dict().items()
    }
    checksum = compute_checksum(io.BytesIO(safetensors.torch.save(weights)), metadata)
    header = {METADATA_KEY: json.dumps(metadata | {CHECKSUM_KEY: checksum})}
    with atomic(path) as partial:
        partial.write_bytes(safetensors.torch.save(weights, header))


def save_model(path: Path, model: Method, card: ModelCard) -> None:
    write_weights(path, model, card.as_metadata())


def read_weights(path: Path) -> dict[str, Tensor]:
    """Return the tensors of any .safetensors file, verified if it has a checksum."""
    if CHECKSUM_KEY in (metadata := read_metadata(path)):
        verify_checksum(path, metadata)
    return _read_tensors(path)


def load_model(path: Path) -> tuple[Method, ModelCard]:
    card = read_card(path)
    try:
        legacy_settings = method_named(card.method).legacy_settings
    except UserError as error:
        raise BadFileError(path, str(error)) from None
    try:
        model = build(card.method, legacy_settings | card.settings, card.camera)
        model.load_state_dict(_read_tensors(path))
    except (AttributeError, KeyError, RuntimeError, ValueError) as error:
        cause = summarise_error(error)
        raise BadFileError(path, f"does not fit {card.method} as it is now ({cause})") from None
    return model.eval(), card


def _read_tensors(path: Path) -> dict[str, Tensor]:
    with open_weights(path, "pt") as file:
        return {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
