"""The settings with which scenes are read or made."""

from typing import Any

from pydantic import Field, PositiveFloat

from reconbench.options import Options

FEWEST_VIEWS = 4  # one to test on, one to tune on, and two so that training can leave one out


class SceneRecipe(Options):
    views: int = Field(default=16, ge=FEWEST_VIEWS, le=256)  # at most, spread along a sequence
    longest_side: int = Field(default=1024, ge=32)  # larger pictures are scaled down
    depth_unit: PositiveFloat | None = None  # metres per stored value; None for the layout's own
    farthest: PositiveFloat | None = None  # in metres; None for the layout's own
    furnished: int = Field(default=10, ge=1, le=100)  # how many such scenes are made
    check_consistency: bool = True  # whether a capture whose views disagree is refused

    def dump_reading_settings(self) -> dict[str, Any]:
        """Return the fields that decide which views are read from a capture, and their values."""
        return self.model_dump(exclude={"furnished", "check_consistency"})
