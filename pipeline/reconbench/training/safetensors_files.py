"""Safetensors files with JSON metadata and a checksum of the weights and the metadata.

Nothing here imports PyTorch, so that a file's metadata can be read without it.
"""

import hashlib
import json
from pathlib import Path
from typing import IO, Any

import safetensors

from reconbench.errors import BadFileError

# All metadata is under one key, because safetensors writes several in an order that varies by run.
METADATA_KEY = "reconbench"
CHECKSUM_KEY = "sha256"


def open_weights(path: Path, framework: str) -> safetensors.safe_open:
    try:
        return safetensors.safe_open(path, framework)
    except (OSError, safetensors.SafetensorError) as error:
        raise BadFileError(path, f"not a readable .safetensors file ({error})") from None


def read_metadata(path: Path) -> dict[str, Any]:
    """Return the file's metadata, unverified. It is empty if another program wrote the file."""
    with open_weights(path, "numpy") as file:
        text = (file.metadata() or {}).get(METADATA_KEY, "{}")
    try:
        metadata = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise BadFileError(path, f"damaged metadata: invalid JSON ({error})") from None
    if not isinstance(metadata, dict):
        raise BadFileError(path, "damaged metadata: expected a JSON object")
    return metadata


def compute_checksum(stream: IO[bytes], metadata: dict[str, Any]) -> str:
    """Hash `metadata` and the names, types, shapes and bytes of the tensors in `stream`.

    A safetensors file is an 8-byte header length, a JSON header, and the tensors' bytes.
    """
    header = json.loads(stream.read(int.from_bytes(stream.read(8), "little")))
    header["__metadata__"] = {key: metadata[key] for key in metadata.keys() - {CHECKSUM_KEY}}
    checksum = hashlib.sha256(json.dumps(header, sort_keys=True).encode())
    while block := stream.read(2**20):
        checksum.update(block)
    return checksum.hexdigest()


def verify_checksum(path: Path, metadata: dict[str, Any]) -> None:
    """Raise `BadFileError` unless the file matches the checksum in its `metadata`."""
    with path.open("rb") as file:
        if compute_checksum(file, metadata) != metadata.get(CHECKSUM_KEY):
            raise BadFileError(
                path,
                "damaged: its weights or metadata do not match its checksum; "
                "copy the file again, or delete it and run again",
            )
