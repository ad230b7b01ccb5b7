"""A user's picture, framed as the pictures of training are."""

import numpy as np
from PIL import Image, ImageOps

from reconbench.data.segmentation import (
    MAX_BORDER_DEVIATION,
    MIN_PLAIN_BORDER_FRACTION,
    MIN_VISIBLE_ALPHA,
    get_border,
    segment_cutout,
    segment_photo,
)
from reconbench.geometry.image_files import over_white

OBJECT_SHARE = 0.6  # of the picture's side: the median in renders of the furniture
WORKING_SIDE = 512  # pixels; the thresholds of segmentation assume about this scale
MIN_SOURCE_SIDE = 1024  # to which a photo may be decoded, and a small object keeps its detail
MIN_TRANSPARENT_FRACTION = 0.01  # of a cut-out's pixels
MAX_COVERED_BORDER_FRACTION = 0.1


def framed(image: Image.Image, size: int) -> tuple[np.ndarray, list[str]]:
    """Return the object of the RGBA `image` centred on white, and any warnings.

    The result is uint8 [size, size, 3]. Raise ValueError if the image shows nothing.
    """
    if image.size == (size, size) and _is_already_framed(np.asarray(image)):
        return resized(image, size), []
    cutout = _cut_out(image)
    if cutout is None or (image.size == (size, size) and _is_render_on_photo(image, cutout)):
        warning = (
            "its background is not plain, so it is used whole; cut the object out for a better mesh"
        )
        return resized(image, size), [warning]
    if not (box := _find_bounding_box(cutout)):
        raise ValueError("it shows no object: it is all one colour, or all transparent")
    warnings = []
    if np.mean(get_border(np.asarray(cutout)[..., 3]) > 127) > MAX_COVERED_BORDER_FRACTION:
        warnings.append(
            "its foreground reaches the image's border, so the object is cropped or includes "
            "background; cut the whole object out for a better mesh"
        )
    left, top, right, bottom = box
    side = max(right - left, bottom - top) / OBJECT_SHARE
    if side < min(size, max(cutout.size) / 2) and (scale := image.width / cutout.width) > 1:
        # A small object: repeat on its surroundings, at a higher resolution.
        corners = (np.array(box) + side * np.array([-0.5, -0.5, 0.5, 0.5])) * scale
        corners = corners.round().astype(int).clip(0, image.size * 2)
        detail = _cut_out(image.crop(tuple(corners.tolist())))
        if detail and (detail_box := _find_bounding_box(detail)):
            cutout, (left, top, right, bottom) = detail, detail_box
            side = max(right - left, bottom - top) / OBJECT_SHARE
    left, top = round((left + right - side) / 2), round((top + bottom - side) / 2)
    square = cutout.crop((left, top, left + round(side), top + round(side)))
    return resized(square, size), warnings


def resized(image: Image.Image, size: int) -> np.ndarray:
    """The whole picture, padded to a square."""
    method = Image.Resampling.BOX if max(image.size) > size else Image.Resampling.BILINEAR
    return np.array(ImageOps.pad(over_white(image), (size, size), method, color="white"))


def _is_already_framed(pixels: np.ndarray) -> bool:
    """Tell whether `pixels` [S, S, 4] are opaque, with an object on white across the middle."""
    is_white = pixels[..., :3].min(axis=2) >= 255 - MAX_BORDER_DEVIATION
    if pixels[..., 3].min() < 128 or get_border(is_white).mean() < MIN_PLAIN_BORDER_FRACTION:
        return False
    return _spans_centre(~is_white)


def _is_render_on_photo(image: Image.Image, cutout: Image.Image) -> bool:
    """Tell whether the opaque, square `image` has a central object and a border of many colours.

    The `backgrounds` setting renders such images, and a model learns from them unchanged.
    """
    channels = np.moveaxis(np.asarray(image), 2, 0)  # [4, S, S]
    border = get_border(channels[:3])
    deviation = np.abs(border - np.median(border, axis=1, keepdims=True)).max(axis=0)
    return bool(
        channels[3].min() >= 128
        and np.mean(deviation <= MAX_BORDER_DEVIATION) < MIN_PLAIN_BORDER_FRACTION
        and _spans_centre(np.asarray(cutout)[..., 3] > 0)
    )


def _spans_centre(mask: np.ndarray) -> bool:
    """Tell whether the bounding box of `mask` [S, S] contains the image's centre."""
    indices, middle = np.argwhere(mask), len(mask) / 2
    return len(indices) > 0 and indices.min(axis=0).max() < middle < indices.max(axis=0).min() + 1


def _cut_out(image: Image.Image) -> Image.Image | None:
    """Return `image` reduced, and transparent outside its object, or None if it is cluttered."""
    if max(image.size) > WORKING_SIDE:
        scale = WORKING_SIDE / max(image.size)
        width, height = (max(round(length * scale), 1) for length in image.size)
        image = image.resize((width, height), Image.Resampling.BOX)
    pixels = np.array(image)
    if np.mean(pixels[..., 3] < 128) >= MIN_TRANSPARENT_FRACTION:
        pixels[~segment_cutout(pixels), 3] = 0
    elif (mask := segment_photo(pixels[..., :3])) is not None:
        pixels[~mask, 3] = 0
    else:
        return None
    return Image.fromarray(pixels)


def _find_bounding_box(cutout: Image.Image) -> tuple[int, int, int, int] | None:
    return cutout.getchannel("A").point(lambda alpha: 255 * (alpha > MIN_VISIBLE_ALPHA)).getbbox()
