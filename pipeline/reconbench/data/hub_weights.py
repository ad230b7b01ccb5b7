"""Pretrained weights from the Hugging Face hub, each at a fixed commit.

This module is part of the keys of the jobs that fetch weights, so a changed pin reruns them.
"""

from dataclasses import asdict
from pathlib import Path
from urllib.parse import quote

from reconbench.data.downloads import cache_folder, lock_cache_entry, make_cache_directory
from reconbench.data.hub import HubFile, download_hub_file, resolve_hub_file
from reconbench.errors import BadFileError
from reconbench.files import read_json, write_json
from reconbench.options import Progress

FILENAME = "model.safetensors"
PINS = {  # repository: (commit, SHA-256 of FILENAME)
    "timm/resnet18.a1_in1k": (
        "491b427b45c94c7fb0e78b5474cc919aff584bbf",
        "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
    ),
    "timm/resnet18.tv_in1k": (
        "bbd144b3e5565108aad885f145491d11bc6ce807",
        "694f673df6520a3158624e8a89af086f59923ee4cd7436fe5bc3bc71d295ad81",
    ),
    "timm/vgg16.tv_in1k": (
        "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f",
        "57b026918159a6bf9faf8405c3a551903768e7138989d9c6224a14227203fad8",
    ),
}


def fetch_hub_weights(name: str, progress: Progress) -> Path:
    """Return the verified weights of `OWNER/NAME[@REVISION]`, in a directory named by their commit.

    Weights that are in the cache need neither the network nor write access.
    """
    repository, _, revision = name.partition("@")
    directory = cache_folder() / "hub" / quote(repository, safe="")
    if repository in PINS and revision in ("", PINS[repository][0]):
        file = HubFile(repository, FILENAME, *PINS[repository])
    else:
        file = _resolve_revision(repository, revision or "main", directory)
    path = directory / file.commit / FILENAME
    if not file.is_stored_at(path):
        with lock_cache_entry(directory):
            if not file.is_stored_at(path):
                download_hub_file(file, path, progress)
    return path


def _resolve_revision(repository: str, revision: str, directory: Path) -> HubFile:
    """Resolve `revision` once per cache, so that a branch that moves later changes no result."""
    path = directory / f"{quote(revision, safe='')}.json"
    if not path.exists():
        file = resolve_hub_file(repository, FILENAME, revision)
        with lock_cache_entry(directory):
            if not path.exists():
                make_cache_directory(directory)
                write_json(path, asdict(file))
    try:
        return HubFile(**read_json(path))
    except (ValueError, TypeError):
        raise BadFileError(path, "damaged; delete it and run again") from None
