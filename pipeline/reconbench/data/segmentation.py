"""Which pixels of a photo show its object: not the backdrop, a soft shadow or a speck."""

import numpy as np
from PIL import Image
from scipy import ndimage

MAX_BORDER_DEVIATION = 12  # levels by which a plain backdrop may differ from its smooth model
MIN_PLAIN_BORDER_FRACTION = 0.6
MIN_COLOUR_TOLERANCE = 4  # levels; noise raises it
MIN_EDGE_RESPONSE = 2.5  # levels of the band-pass filter; noise raises it
BACKDROP_DEGREE = 4  # of the polynomial, which follows vignettes and gradients
MIN_SOFT_BOUNDARY_FRACTION = 0.2  # of a shadow's outline; the rest is where the object hides it
MAX_STEP_FRACTION = 0.1  # a shadow's sharp outline against the backdrop, over its soft one
MAX_SPECK_AREA_FRACTION = 0.01  # of the largest part
MAX_PART_GAP_FRACTION = 0.03  # of the object's longer side
MAX_FRAGMENT_PIXEL_COUNT = 30
MIN_VISIBLE_ALPHA = 32
MIN_PHOTO_SIDE = 200  # pixels; in a smaller photo, a shadow's slope is as steep as an edge
ENLARGEMENT_FACTOR = 3  # odd, so that each original pixel is also an enlarged one
_EIGHT_CONNECTED = np.ones((3, 3), bool)


def segment_photo(pixels: np.ndarray) -> np.ndarray | None:
    """Return the object's mask [H, W] in `pixels` [H, W, 3], or None if no backdrop is plain."""
    if max(pixels.shape[:2]) >= MIN_PHOTO_SIDE:
        return _find_object(pixels)
    size = ENLARGEMENT_FACTOR * pixels.shape[1], ENLARGEMENT_FACTOR * pixels.shape[0]
    mask = _find_object(np.asarray(Image.fromarray(pixels).resize(size, Image.Resampling.BICUBIC)))
    originals = slice(ENLARGEMENT_FACTOR // 2, None, ENLARGEMENT_FACTOR)
    return None if mask is None else mask[originals, originals]


def _find_object(pixels: np.ndarray) -> np.ndarray | None:
    """Return the result of `segment_photo`, computed at the resolution of `pixels`."""
    colours = np.moveaxis(pixels, 2, 0).astype(np.float32, order="C")  # [3, H, W]
    smoothed = ndimage.gaussian_filter(colours, (0, 1, 1), truncate=3)
    is_edge = _find_edges(smoothed)
    if (backdrop := _fit_backdrop(smoothed, is_edge)) is None:
        return None
    deviation = _measure_distance(colours, backdrop)
    if np.mean(get_border(deviation) <= 2 * MAX_BORDER_DEVIATION) < MIN_PLAIN_BORDER_FRACTION:
        return None
    smooth_deviation = _measure_distance(smoothed, backdrop)
    border_deviation = get_border(smooth_deviation)
    if np.mean(border_deviation <= MAX_BORDER_DEVIATION) < MIN_PLAIN_BORDER_FRACTION:
        return None
    noise_level = float(np.median(border_deviation))
    tolerance = max(3.5 * noise_level, MIN_COLOUR_TOLERANCE)
    # Smoothing suppresses noise, and the second test takes back what it spreads over an edge.
    is_object = (smooth_deviation > tolerance) & (deviation > 0.6 * smooth_deviation)
    is_object &= ~_find_ringing(is_object, smooth_deviation, deviation)
    is_backdrop = _find_backdrop(
        ~is_object, is_edge, smooth_deviation < tolerance / 2 + noise_level
    )

    gain = (smoothed.sum(axis=0) + 1) / (backdrop.sum(axis=0) + 1)
    is_candidate = (
        _measure_distance(smoothed, gain * backdrop) <= MAX_BORDER_DEVIATION + tolerance / 2
    )
    # The backdrop's hue, and darker or only a little brighter.
    is_candidate &= (gain > 0.2) & ((smoothed - backdrop).max(axis=0) < 30)
    is_shadow = _find_shadows(colours, smoothed, is_candidate, is_backdrop, is_edge, tolerance)
    mask = ~is_backdrop & ~is_shadow
    if mask.sum() < 0.1 * is_shadow.sum() or not (mask & is_edge).any():
        mask = ~is_backdrop  # an object that is out of focus has no edge either
    return _fill_soft_gaps(remove_specks(mask, np.minimum(deviation, 50)), is_edge)


def segment_cutout(pixels: np.ndarray) -> np.ndarray:
    """Return the object's mask [H, W] in `pixels` [H, W, 4], whose backdrop is transparent."""
    alpha = pixels[..., 3]
    is_foreground = alpha > 0
    # A drop shadow is dark and fades out, whereas tinted glass and thin parts have edges.
    is_candidate = is_foreground & (alpha < 224) & (pixels[..., :3].max(axis=2) < 64)
    if is_candidate.any() and alpha.max() >= 224:
        opacity = alpha[None].astype(np.float32)
        smoothed = ndimage.gaussian_filter(opacity, (0, 1, 1))
        is_foreground &= ~_find_shadows(
            opacity, smoothed, is_candidate, alpha == 0, _find_edges(smoothed), MIN_COLOUR_TOLERANCE
        )
    mask = remove_specks(is_foreground & (alpha > MIN_VISIBLE_ALPHA), alpha)
    return ndimage.maximum_filter(mask, 5) & is_foreground  # with its antialiased rim


def remove_specks(mask: np.ndarray, contrast: np.ndarray) -> np.ndarray:
    """Return `mask` without the small components that lie apart from the object.

    A component's size is the sum of `contrast` [H, W] over it, so a faint one counts for less.
    """
    labels, count = ndimage.label(mask, _EIGHT_CONNECTED)
    if count < 2:
        return mask
    sizes = np.bincount(labels.ravel(), contrast.ravel())[1:]
    boxes = np.array([(r.start, c.start, r.stop, c.stop) for r, c in ndimage.find_objects(labels)])
    is_kept = sizes > MAX_SPECK_AREA_FRACTION * sizes.max()
    is_kept &= (np.bincount(labels.ravel())[1:] > 16) | (sizes > sizes.max() / 4)
    side = np.max(boxes[is_kept, 2:].max(axis=0) - boxes[is_kept, :2].min(axis=0))
    # A thin part can break up into lines, or into a chain of small components.
    is_kept |= (boxes[:, 2:] - boxes[:, :2]).max(axis=1) > side / 8
    max_gap = max(int(MAX_PART_GAP_FRACTION * side), 3)
    groups, _ = ndimage.label(ndimage.maximum_filter(mask, max_gap), _EIGHT_CONNECTED)
    return mask & np.isin(groups, np.unique(groups[np.r_[False, is_kept][labels]]))


def get_border(image: np.ndarray) -> np.ndarray:
    """Return the values [..., B] on the four sides of `image` [..., H, W]."""
    sides = image[..., 0, :], image[..., -1, :], image[..., :, 0], image[..., :, -1]
    return np.concatenate(sides, axis=-1)


def _measure_distance(colours: np.ndarray, other_colours: np.ndarray) -> np.ndarray:
    """Return the largest difference over the channels, which are the first axis."""
    return np.abs(colours - other_colours).max(axis=0)


def _find_edges(smoothed: np.ndarray) -> np.ndarray:
    """Return [H, W] bool: a band along each sharp step in `smoothed` [C, H, W]."""
    response = _measure_distance(smoothed, ndimage.uniform_filter(smoothed, (1, 9, 9)))
    threshold = np.clip(4 * np.median(get_border(response)), MIN_EDGE_RESPONSE, 15)
    # A sharp step responds with a quarter of its height, and a shadow's slope with far less.
    step_heights = ndimage.morphological_gradient(smoothed.mean(axis=0), 13)
    is_edge = response > np.maximum(threshold, 0.1 * step_heights + threshold / 2)
    return ndimage.maximum_filter(is_edge, 3)  # the response is zero on the step itself


def _find_ringing(
    is_object: np.ndarray, smooth_deviation: np.ndarray, deviation: np.ndarray
) -> np.ndarray:
    """Return [H, W] bool: faint pixels in a strong edge's JPEG block, but in no pale part."""
    limits = np.minimum(ndimage.maximum_filter(smooth_deviation, 25) / 4, 32)
    is_faint = deviation < limits
    is_pale_part = ndimage.minimum_filter(is_object & ~is_faint & (smooth_deviation < 32), 5)
    return is_faint & ~ndimage.maximum_filter(is_pale_part, 31)


def _fit_backdrop(smoothed: np.ndarray, is_edge: np.ndarray) -> np.ndarray | None:
    """Fit a polynomial [3, H, W] to the regions that reach the border without crossing an edge."""
    labels, count = ndimage.label(~is_edge)
    border_labels, border_colours = get_border(labels), get_border(smoothed)
    median_colour = np.median(border_colours, axis=1)
    is_similar = _measure_distance(border_colours, median_colour[:, None]) <= MAX_BORDER_DEVIATION
    votes = np.bincount(border_labels, is_similar, count + 1)
    votes[0] = 0
    if not is_similar.any():
        return None
    is_sample = (votes > votes.max() / 10)[labels]
    height, width = is_edge.shape
    if is_sample.mean() < 0.05:  # a thumbnail has no room between its edges
        return np.broadcast_to(median_colour[:, None, None], smoothed.shape)
    row_basis, column_basis = (
        np.polynomial.legendre.legvander(np.linspace(-1, 1, length), BACKDROP_DEGREE)
        for length in (height, width)
    )
    orders = np.add.outer(*[np.arange(BACKDROP_DEGREE + 1)] * 2)
    rows, columns = (index[:: 1 + is_sample.size // 3000] for index in np.nonzero(is_sample))
    basis = (row_basis[rows, :, None] * column_basis[columns, None])[:, orders <= BACKDROP_DEGREE]
    values, weights = smoothed[:, rows, columns].T - median_colour, np.ones(len(rows))
    term_orders = orders[orders <= BACKDROP_DEGREE]
    # Reweighted least squares, first with few terms, so that the fit ignores shadows.
    for degree, scale in ((2, 16), (2, 8), (2, 4), (2, 4), *[(BACKDROP_DEGREE, 3)] * 3):
        terms = basis * (term_orders <= degree)
        normal_matrix = (terms.T * weights) @ terms + 1e-3 * np.eye(len(term_orders))
        solution = np.linalg.solve(normal_matrix, (terms.T * weights) @ values)
        weights = 1 / (1 + (np.abs(terms @ solution - values).max(axis=1) / scale) ** 2) ** 2
    coefficients = np.zeros((3, *orders.shape))
    coefficients[:, orders <= BACKDROP_DEGREE] = solution.T
    backdrop = row_basis @ coefficients @ column_basis.T + median_colour[:, None, None]
    return backdrop.clip(0, 255).astype(np.float32)


def _find_backdrop(is_match: np.ndarray, is_edge: np.ndarray, is_exact: np.ndarray) -> np.ndarray:
    """Return the regions of `is_match` that reach the border or are seen through a hole.

    A hole has a sharp outline and exactly the backdrop's colour, unlike a part of the object
    that is merely similar, or whose shading passes through that colour.
    """
    labels, count = ndimage.label(is_match)
    is_interior = is_match & ~is_edge
    interior_areas = np.bincount(labels[is_interior], minlength=count + 1)
    exact_areas = np.bincount(labels[is_interior & is_exact], minlength=count + 1)
    is_backdrop = exact_areas >= 0.75 * interior_areas
    is_backdrop[get_border(labels)] = True
    is_backdrop[0] = False
    return is_backdrop[labels]


def _find_shadows(
    colours: np.ndarray,
    smoothed: np.ndarray,
    is_candidate: np.ndarray,
    is_backdrop: np.ndarray,
    is_edge: np.ndarray,
    tolerance: float,
) -> np.ndarray:
    """Return [H, W] bool: the regions of `is_candidate` that fade into `is_backdrop`.

    A shadow has sharp edges only where the object hides it. A grey object also has them against
    the backdrop, even if its shading fades into the backdrop elsewhere.
    """
    is_interior = is_candidate & ~is_backdrop & ~is_edge
    labels, count = ndimage.label(is_interior)
    if not count:
        return is_interior

    def count_pixels(mask: np.ndarray) -> np.ndarray:
        return np.bincount(labels[mask], minlength=count + 1)

    is_outline = is_interior & ~ndimage.minimum_filter(is_interior, 3)
    soft_lengths = count_pixels(is_outline & ndimage.maximum_filter(is_backdrop & ~is_edge, 3))
    is_shadow = soft_lengths > MIN_SOFT_BOUNDARY_FRACTION * count_pixels(is_outline)

    # Extend each region into the band along an edge, as far as its colour continues.
    distances, (rows, columns) = ndimage.distance_transform_edt(~is_interior, return_indices=True)
    is_near = is_edge & ~is_backdrop & (distances <= 8)
    nearest = rows[is_near], columns[is_near]
    differences = _measure_distance(colours[:, is_near], smoothed[:, *nearest])
    labels[is_near] = labels[nearest] * (differences <= 2 * tolerance + 2 * distances[is_near])

    # The blended pixels along an edge can match the backdrop by chance.
    is_open_backdrop = is_backdrop & ndimage.maximum_filter(is_backdrop & ~is_edge, 13)
    backdrop_levels = np.where(is_open_backdrop, colours.mean(axis=0), -1)
    adjacent_levels = ndimage.maximum_filter(backdrop_levels, 5)  # -1 away from the backdrop
    is_step = (adjacent_levels >= 0) & is_near
    is_step &= np.abs(adjacent_levels - colours.mean(axis=0)) > 4 * tolerance
    is_shadow &= count_pixels(is_step) < MAX_STEP_FRACTION * soft_lengths
    shadow_mask = is_shadow[labels]

    # Fragments of its faint rim remain next to the object.
    fragments, _ = ndimage.label(~shadow_mask & ~is_backdrop)
    is_fragment = (np.bincount(fragments.ravel()) <= MAX_FRAGMENT_PIXEL_COUNT)[fragments]
    return shadow_mask | (is_fragment & ndimage.maximum_filter(shadow_mask, 25))


def _fill_soft_gaps(mask: np.ndarray, is_edge: np.ndarray, max_width: int = 25) -> np.ndarray:
    """Return `mask` with the narrow gaps filled that have no edge along most of their length.

    There, the object's shading only passes through the backdrop's colour.
    """
    dilated = ndimage.maximum_filter(mask, max_width)
    labels, count = ndimage.label(
        ndimage.minimum_filter(dilated, max_width, mode="constant") & ~mask
    )
    is_far_from_edge = ~ndimage.maximum_filter(is_edge, max_width)
    soft_areas = np.bincount(labels[is_far_from_edge], minlength=count + 1)
    is_filled = soft_areas > np.bincount(labels.ravel()) / 3
    is_filled[0] = False
    return mask | is_filled[labels]
