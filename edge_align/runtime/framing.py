"""Other detectors' boxes, as ours would have framed the same face."""

from collections.abc import Sequence

from edge_align.errors import EdgeAlignError
from edge_align.kernels.layout import BOX_WIDTH, CENTRE_DOWN

FRAMINGS = ("ours", "dlib", "yunet", "tight", "head")


def reframed(box: Sequence[float], framing: str) -> tuple[float, float, float, float]:
    left, top, width, height = box
    x, y = left + width / 2, top + height / 2
    if framing == "ours":
        return left, top, width, height
    if framing == "dlib":  # Its HOG detector's.
        side = 1.14 * width
        y -= 0.073 * side
    elif framing == "yunet":  # From the hairline to the chin, as wide as the cheeks.
        side = 1.06 * abs(width * height) ** 0.5
        y -= 0.012 * side
    elif framing == "tight":  # Around the landmarks.
        side = max(width, height) / 2 * BOX_WIDTH
        y -= (CENTRE_DOWN - 0.5) * side
    elif framing == "head":  # Around the whole head's ellipse, as in FDDB.
        side = 0.9 * abs(width * height) ** 0.5
        y += 0.083 * side
    else:
        raise EdgeAlignError(f"{framing!r} is not a framing. Choose one of {', '.join(FRAMINGS)}.")
    return x - side / 2, y - side / 2, side, side
