"""Other detectors' boxes, as ours would have framed the same face."""

from collections.abc import Sequence

from edge_align.errors import EdgeAlignError
from edge_align.kernels.layout import BOX_WIDTH, CENTRE_DOWN

FRAMINGS = ("ours", "dlib", "yunet", "tight", "head")

# Our box's side over the square root of their box's area, and how far our centre lies below theirs, in our box's sides.
_MEASURED = {"dlib": (1.14, -0.073), "yunet": (1.06, -0.012), "head": (0.9, 0.083)}


def reframed(box: Sequence[float], framing: str, rotation: int = 0) -> tuple[float, float, float, float]:
    left, top, width, height = box
    if framing not in FRAMINGS:
        raise EdgeAlignError(f"{framing!r} is not a framing. Choose one of {', '.join(FRAMINGS)}.")
    if framing == "ours" or not (width > 0 and height > 0):
        return left, top, width, height
    if framing == "tight":
        side, drop = max(width, height) / 2 * BOX_WIDTH, 0.5 - CENTRE_DOWN
    else:
        side, drop = _MEASURED[framing][0] * (width * height) ** 0.5, _MEASURED[framing][1]
    centre = complex(left + width / 2, top + height / 2) + 1j * (-1j) ** (rotation // 90) * drop * side
    return centre.real - side / 2, centre.imag - side / 2, side, side
