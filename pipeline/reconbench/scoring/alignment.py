"""Noticing that a prediction is in other units or another frame than its truth."""

import numpy as np

from reconbench.geometry.mesh import Mesh
from reconbench.geometry.specks import remove_specks

MAX_SIZE_RATIO = 1.8  # below 2, the ratio between a cube of ±1 and one of ±0.5
MAX_CENTRE_OFFSET = 0.4  # below 0.5, the offset between a centred cube and one that starts at 0
MAX_SIDE_DIFFERENCE = 0.25
MAX_SORTED_SIDE_DIFFERENCE = 0.05


def describe_frame_mismatch(predicted: Mesh, truth: Mesh) -> str | None:
    """Say how the boxes of two meshes in the truth's normalised frame differ, if they do.

    `truth` has no specks, and those of `predicted` are ignored.
    """
    if difference := _compare_boxes(predicted.bounds, truth.bounds):  # only then look for specks
        difference = _compare_boxes(remove_specks(predicted).bounds, truth.bounds)
    return difference and (
        f"its scale or frame may differ from the truth's, and nothing is aligned: {difference}"
    )


def _compare_boxes(predicted: np.ndarray, truth: np.ndarray) -> str | None:
    """Describe the first large difference between two boxes [2, 3]."""
    predicted_sides, truth_sides = np.ptp(predicted, axis=0), np.ptp(truth, axis=0)
    size_ratio = predicted_sides.max() / truth_sides.max()
    if not 1 / MAX_SIZE_RATIO < size_ratio < MAX_SIZE_RATIO:
        return f"it is {size_ratio:.4g} times as large"
    if (offset := abs((predicted - truth).mean(axis=0)).max()) > MAX_CENTRE_OFFSET:
        return f"its centre is off by {offset:.3g} times the truth's size"
    if (
        abs(predicted_sides - truth_sides).max() > MAX_SIDE_DIFFERENCE
        and abs(np.sort(predicted_sides) - np.sort(truth_sides)).max() < MAX_SORTED_SIDE_DIFFERENCE
    ):
        return "its box has the truth's sides along other axes"
    return None
