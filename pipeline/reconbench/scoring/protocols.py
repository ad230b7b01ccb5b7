"""The three conventions under which papers report the same distances."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Protocol:
    chamfer: str  # in words, for captions
    power: int  # of each distance
    factor: float  # on the sum of the two directions
    iou_points: int
    iou_cube: float | None  # half the side of the cube that they fill; None: around the surface
    averaging: Literal["shapes", "classes"]
    headline: tuple[str, ...] = ("iou", "cd", "nc")  # the scores in its tables


PROTOCOLS = {
    "gin": Protocol(
        "sum of both mean distances", 1, 1.0, 32_768, None, "shapes", ("cd", "nc", "fs")
    ),
    "onet": Protocol("mean of both mean distances × 10", 1, 5.0, 100_000, 0.55, "classes"),
    "ifnet": Protocol("mean of both mean squared distances", 2, 0.5, 1_000_000, 0.5, "shapes"),
}
F_SCORE_DISTANCE = 0.01
METRIC_NAMES = {"cd": "CD", "nc": "NC", "fs": "FS", "iou": "IoU"}
METRICS = tuple(METRIC_NAMES)
ROLES = ("seen", "novel")
