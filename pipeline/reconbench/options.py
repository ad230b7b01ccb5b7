"""The base of every group of settings."""

from collections.abc import Callable
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

Progress = Callable[[float, str], None]
"""Told the share of the work that is done, from 0 to 1, and what is happening now."""


def _power_of_two(side: int) -> int:
    if side.bit_count() != 1:
        raise ValueError("must be a power of two")
    return side


GridSide = Annotated[int, Field(ge=8, le=512), AfterValidator(_power_of_two)]


class Options(BaseModel):
    """Typed and immutable. Unknown names are errors, and text such as "1e-4" is converted."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)
