"""What a model file says about itself. Reading it does not need PyTorch."""

import textwrap
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from reconbench.errors import BadFileError, check_version
from reconbench.geometry.cameras import Camera
from reconbench.options import Options
from reconbench.training.safetensors_files import CHECKSUM_KEY, read_metadata, verify_checksum

# Version 1 has no checksum and no `steps`, and the steps in its `settings` ignore `budget`.
MODEL_VERSION = 2


class ModelCard(Options):
    method: str
    settings: dict[str, Any]  # with the steps that were taken, so `budget` is already applied
    camera: Camera | None  # that a model of shapes learnt from
    split_digest: str  # of the data it learnt from, so that it is never tested on that
    parameters: int  # trained ones only
    oracle: bool
    level: float | None = None  # of the surface; None until validation shapes have chosen it
    steps: dict[str, int] | None = None  # taken in each phase of the last training job
    prepare_scenes: dict[str, Any] | None = None  # with which the training captures were read

    def as_metadata(self) -> dict[str, Any]:
        return {"version": MODEL_VERSION, **self.model_dump(mode="json")}


def read_card(path: Path) -> ModelCard:
    """Return the card of a model file, after verifying the checksum of the whole file."""
    metadata = read_metadata(path)
    version = metadata.get("version")
    if version != 1:
        check_version(path, "model", version, MODEL_VERSION)
    if version != 1 or CHECKSUM_KEY in metadata:
        verify_checksum(path, metadata)
    fields = {key: metadata[key] for key in metadata if key not in ("version", CHECKSUM_KEY)}
    try:
        return ModelCard.model_validate(fields)
    except ValidationError as error:
        raise BadFileError(path, f"damaged metadata: {summarise_error(error)}") from None


def summarise_error(error: Exception) -> str:
    """Return the cause of `error` on one line. Pydantic's and PyTorch's messages take several."""
    if isinstance(error, ValidationError):
        first_error = error.errors()[0]
        return f"{'.'.join(map(str, first_error['loc']))!r}: {first_error['msg']}"
    return textwrap.shorten(str(error), 240)
