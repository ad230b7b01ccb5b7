"""The settings of preparation."""

from pydantic import Field

from reconbench.geometry.cameras import Poses
from reconbench.options import Options

QUERY_KINDS = ("near", "wide", "cube", "ball")
"""Surface points moved by σ 0.01 and by σ 0.1; uniform in ±0.55; uniform in the whole ball."""


class Recipe(Options):
    truth_resolution: int = Field(default=256, ge=16, le=512)  # cells along the longest side
    surface_samples: int = Field(default=100_000, ge=100, le=10**7)
    queries: int = Field(default=50_000, ge=100, le=10**7)  # of each kind
    views: int = Field(default=25, ge=1, le=1000)
    image_size: int = Field(default=256, ge=32, le=1024, multiple_of=32)
    poses: Poses = "2dof"
