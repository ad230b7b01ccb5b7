"""ShapeNetCore v2 from its gated repository, with the user's own Hugging Face token."""

import contextlib
import os
import sys
from http import HTTPStatus
from pathlib import Path

from reconbench.data.downloads import DownloadError, cache_folder, lock_cache_entry
from reconbench.data.hub import download_hub_file, resolve_hub_file
from reconbench.data.synsets import CLASSES
from reconbench.errors import UserError

REPOSITORY = "ShapeNet/ShapeNetCore"
ACCESS = (
    f"Ask for access at https://huggingface.co/datasets/{REPOSITORY}. Once it is granted, run "
    "`hf auth login` or set HF_TOKEN. Or set dataset=PATH to a copy that you have, or "
    "dataset=furniture, which is free to download."
)


def folder() -> Path:
    return cache_folder() / "ShapeNetCore"


def missing() -> list[str]:
    return [name for synset in CLASSES if not (folder() / (name := f"{synset}.zip")).exists()]


def download() -> None:
    """Download the missing archives, each under its final name only once it is verified.

    An interrupted transfer resumes at the byte where it stopped.
    """
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    from huggingface_hub import get_token

    if not get_token():
        raise UserError(f"ShapeNet needs a Hugging Face token, and there is none. {ACCESS}")
    with lock_cache_entry(folder()):
        # Earlier releases left these behind when killed, and nothing can resume them.
        for leftover in folder().glob(".cache/huggingface/download/*.incomplete"):
            with contextlib.suppress(PermissionError):
                leftover.unlink()
        names = missing()
        for number, name in enumerate(names, 1):
            print(f"Downloading ShapeNet's {name} ({number} of {len(names)})", file=sys.stderr)
            try:
                file = resolve_hub_file(REPOSITORY, name, repository_type="dataset")
                download_hub_file(file, folder() / name, lambda fraction, note: None)
            except DownloadError as error:
                is_denied = error.status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)
                advice = ACCESS if is_denied else "The next run resumes the download."
                raise UserError(f"could not download ShapeNet: {error}. {advice}") from None
