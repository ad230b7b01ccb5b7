"""PNG and JPEG files, as a person would see them."""

import io
import math
import warnings
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from reconbench.errors import BadFileError
from reconbench.geometry.limits import MOST_PIXELS, check_count, read_limited
from reconbench.geometry.mesh import TEXTURE_SIZE

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp")
# Photos that are refused by the name of their format. HEIC's decoders have copyleft licences.
UNSUPPORTED_IMAGE_SUFFIXES = (".heic", ".heif", ".avif")
MIN_REDUCED_PIXEL_COUNT = 2**22
STRIP_PIXEL_COUNT = 2**20  # pixels that are converted at once


def read_image(path: Path, at_least: int | None = None) -> Image.Image:
    """Read an image as upright 8-bit RGBA. Raise BadFileError with the cause.

    With `at_least`, a JPEG may be decoded smaller, down to that length of its shorter side, and
    any image is reduced by the largest whole factor that leaves `MIN_REDUCED_PIXEL_COUNT` pixels.
    """
    try:
        image = decoded(read_limited(path), at_least)
        factor = math.isqrt(image.width * image.height // MIN_REDUCED_PIXEL_COUNT)
        if at_least and factor > 1:
            image = _reduce_to_rgba(image, factor)
        ImageOps.exif_transpose(image, in_place=True)
        return as_rgba(image)
    except ValueError as error:
        raise BadFileError(path, str(error)) from None


def _reduce_to_rgba(image: Image.Image, factor: int) -> Image.Image:
    """Return `image` in RGBA, `factor` times smaller, without making a copy at its full size."""
    reduced = Image.new("RGBA", (math.ceil(image.width / factor), math.ceil(image.height / factor)))
    strip_height = factor * math.ceil(STRIP_PIXEL_COUNT / (factor * image.width))
    for top in range(0, image.height, strip_height):
        strip = image.crop((0, top, image.width, min(top + strip_height, image.height)))
        reduced.paste(as_rgba(strip).reduce(factor), (0, top // factor))
    reduced.getexif()[ExifTags.Base.Orientation] = image.getexif().get(ExifTags.Base.Orientation, 1)
    return reduced


def read_texture(content: bytes) -> np.ndarray | None:
    """None if it is unreadable."""
    try:
        return texture_of(decoded(content, TEXTURE_SIZE))
    except ValueError:
        return None


def texture_of(image: Image.Image) -> np.ndarray:
    return np.asarray(as_rgba(image).resize((TEXTURE_SIZE,) * 2, Image.Resampling.BOX))[..., :3]


def over_white(image: Image.Image) -> Image.Image:
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")


def decoded(content: bytes, at_least: int | None = None) -> Image.Image:
    """As stored. Raises ValueError with the cause."""
    if content[4:8] == b"ftyp":
        raise ValueError(f"{_get_container_name(content)} is not read; convert it to PNG or JPEG")
    # Not every format that Pillow knows: it reads EPS, for one, by running another program.
    formats = ["PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "TGA"]
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image = Image.open(io.BytesIO(content), formats=formats)
        check_count(image.width * image.height, "pixels", MOST_PIXELS)
        if at_least:
            image.draft("RGB", (at_least, at_least))
        image.load()
    except Image.DecompressionBombError:
        raise ValueError(f"it has more than the limit of {MOST_PIXELS:,} pixels") from None
    except Image.UnidentifiedImageError:
        raise ValueError("not a readable picture" if content else "the file is empty") from None
    except (OSError, SyntaxError) as error:
        raise ValueError(f"not a readable picture ({error})") from None
    return image


def as_rgba(image: Image.Image) -> Image.Image:
    if not image.mode.startswith("I"):
        return image.convert("RGBA")
    values = np.asarray(image)  # 16-bit grey, which converting would clip to white
    grey = np.right_shift(values, 8, out=np.empty(values.shape, np.uint8), casting="unsafe")
    rgba = Image.fromarray(grey).convert("RGBA")
    if "transparency" in image.info:
        rgba.putalpha(Image.fromarray(values != image.info["transparency"]))
    return rgba


def _get_container_name(content: bytes) -> str:
    """Return the name of a format that starts with an ISO base media `ftyp` box, by its brands."""
    brands = content[8 : min(int.from_bytes(content[:4], "big"), 256)]
    if b"avif" in brands or b"avis" in brands:
        return "the AVIF format"
    if any(brand in brands for brand in (b"hei", b"hev", b"mif1", b"msf1")):
        return "the HEIC (HEIF) format"
    return "a video or raw photo in an MP4 container"
