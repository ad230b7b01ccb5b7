"""Finding and centring the object of a photo."""

import io

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from helpers import ROOT
from reconbench.data.framing import framed
from reconbench.geometry.image_files import read_image

SIZE = 100
ROWS, COLUMNS = np.mgrid[:300, :400]
RADII = np.hypot(ROWS - 130, COLUMNS - 170)
DISC, RING = RADII < 60, (RADII < 60) & (RADII > 35)
SHADOW = ndimage.gaussian_filter(1.0 * (np.hypot((ROWS - 190) / 25, (COLUMNS - 210) / 90) < 1), 7)
RED = (200, 40, 30)


def make_photo(mask, colour, backdrop, vignette=0, shadow=0, noise=0, quality=None):
    gain = (1 - vignette * ((ROWS - 150) ** 2 + (COLUMNS - 200) ** 2) / 250**2) * (
        1 - shadow * SHADOW
    )
    pixels = np.where(mask[..., None], colour, gain[..., None] * backdrop)
    pixels = pixels + np.random.default_rng(0).normal(0, noise, (*mask.shape, 3))
    image = Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
    if quality:
        image.save(file := io.BytesIO(), "JPEG", quality=quality)
        image = Image.open(file)
    return image.convert("RGBA")


def assert_silhouette(image, inner_radius=0):
    """Assert that the framed `image` shows a centred disc or ring, 60% of the side across."""
    pixels, warnings = framed(image, SIZE)
    radii = np.hypot(*(np.mgrid[:SIZE, :SIZE] + 0.5 - SIZE / 2))
    is_white = pixels.min(axis=2) >= 250
    assert is_white[(radii > 32) | (radii < inner_radius - 2)].all()
    assert not is_white[(radii < 28) & (radii > inner_radius + 2)].any()
    assert not warnings


@pytest.mark.parametrize(
    ("name", "inner_radius"), [("speck.png", 0), ("backdrop.png", 0), ("hole.jpg", 20)]
)
def test_reported_photo_is_framed(name, inner_radius):
    assert_silhouette(read_image(ROOT / f"tests/reported/photo_{name}"), inner_radius)


@pytest.mark.parametrize(
    ("colour", "backdrop", "options"),
    [
        (RED, (230, 230, 230), {"shadow": 0.4}),
        ((70, 70, 70), (240, 230, 210), {"shadow": 0.3, "vignette": 0.3, "quality": 90}),
        (RED, (255, 255, 255), {"vignette": 0.6}),
        ((240, 240, 238), (250, 250, 250), {"noise": 1}),
        ((210 - (COLUMNS - 110) * 0.8)[..., None], (160, 160, 160), {}),
    ],
    ids=["shadow", "grey object", "vignette", "pale object", "shading through backdrop's colour"],
)
def test_object_is_separated_from_backdrop(colour, backdrop, options):
    assert_silhouette(make_photo(DISC, colour, backdrop, **options))


def test_soft_shadow_of_small_photo_is_removed():
    photo = make_photo(DISC, RED, (230, 230, 230), shadow=0.5)
    assert_silhouette(photo.resize((160, 120), Image.Resampling.BOX))


def test_render_on_smooth_background_photo_is_unchanged():
    render = make_photo(DISC, RED, (200, 220, 250), vignette=0.6).resize((64, 64))
    assert np.array_equal(framed(render, 64)[0], np.asarray(render)[..., :3])


def test_backdrop_in_hole_becomes_white():
    photo = make_photo(RING, RED, (40, 150, 70), vignette=0.3, noise=5, quality=85)
    assert_silhouette(photo, inner_radius=17.5)


def test_dark_specks_are_removed():
    has_speck = (ROWS % 110 < 3) & (COLUMNS % 95 < 3) & (RADII > 75)
    assert_silhouette(make_photo(DISC | has_speck, RED, (220, 220, 220)))


def test_drop_shadow_of_cutout_is_removed():
    alpha = np.where(DISC, 255, 120 * SHADOW)
    assert_silhouette(Image.fromarray(np.dstack([DISC[..., None] * RED, alpha]).astype(np.uint8)))


@pytest.mark.parametrize(
    "part",
    [(ROWS == 130) & (COLUMNS > 170) & (COLUMNS < 350), np.hypot(ROWS - 130, COLUMNS - 338) < 12],
    ids=["thin", "detached"],
)
def test_small_part_counts_towards_the_size(part):
    pixels, _ = framed(make_photo(DISC | part, RED, (220, 220, 220), vignette=0.2), SIZE)
    # The disc is half of the object's length.
    assert np.sum(pixels[..., 1].min(axis=1) < 128) == pytest.approx(30, abs=1)


def test_cropped_object_gets_a_warning():
    _, (warning,) = framed(make_photo(DISC | (ROWS > 280), RED, (220, 220, 220)), SIZE)
    assert "reaches the image's border" in warning
