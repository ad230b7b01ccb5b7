"""The direction and the range of every metric. A new metric needs an entry here."""

import math
from typing import NamedTuple


class Scale(NamedTuple):
    """Which values a metric can take, and which of them are better."""

    is_lower_better: bool
    low: float = 0
    high: float = math.inf


SCALES = {
    "cd": Scale(is_lower_better=True),
    "nc": Scale(is_lower_better=False, high=1),
    "fs": Scale(is_lower_better=False, high=1),
    "iou": Scale(is_lower_better=False, high=1),
    "psnr": Scale(is_lower_better=False),
    "ssim": Scale(is_lower_better=False, low=-1, high=1),
    "lpips": Scale(is_lower_better=True),
    "depth_mse": Scale(is_lower_better=True),
}
