"""The photos that views are drawn over."""

from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from reconbench.data.checksums import Checksums, verify_checksum
from reconbench.errors import BadFileError, UserError
from reconbench.geometry.image_files import over_white, read_image

MAX_CACHED_PIXELS = 2**26  # of square photos: 1,024 at 256²
MAX_ASPECT_RATIO = 4  # a longer photo loses its ends, which bounds its memory


class Backgrounds:
    """Decodes and resizes each photo once. `checksums` has the planned checksum of each path."""

    def __init__(self, checksums: Mapping[Path, str], size: int) -> None:
        self.paths, self.size, self.checksums = list(checksums), size, checksums
        self._get_photo = lru_cache(MAX_CACHED_PIXELS // size**2)(self._read_photo)

    def sample_crop(self, rng: np.random.Generator) -> np.ndarray:
        """Return a random square [size, size, 3] of a random photo."""
        photo = self._get_photo(self.paths[int(rng.integers(len(self.paths)))])
        left, top = (round(rng.random() * (length - self.size)) for length in photo.size)
        return np.array(photo.crop((left, top, left + self.size, top + self.size)))

    def _read_photo(self, path: Path) -> Image.Image:
        """Return the photo upright and over white, with a shorter side of `size`."""
        try:
            try:
                photo = read_image(path, self.size)
            finally:
                verify_checksum(path, Checksums(path.parent).of(path.name), self.checksums[path])
        except BadFileError as error:  # which would skip the shape, though it is not at fault
            raise UserError(f"setting backgrounds: {error}") from None
        width, height = (
            round(self.size * min(length / min(photo.size), MAX_ASPECT_RATIO))
            for length in photo.size
        )
        return over_white(ImageOps.fit(photo, (width, height)))
