"""Numbers as `align` and `track` print them."""

import math
from typing import Any

from edge_align.runtime.face import Openness, Pose


def tidy(numbers: Any, digits: int) -> list[Any]:
    return [round(each, digits) if math.isfinite(each) else None for each in numbers]


def named_numbers(numbers: Pose | Openness, digits: int) -> dict[str, float | None]:
    """For JSON, which has no NaN."""
    return dict(zip(numbers._fields, tidy(numbers, digits), strict=True))
