"""Whether an adapted student is better than its parent, and how sure that is."""

import numpy as np

FEWEST_SCORED = 8  # With fewer faces, a run claims nothing.
_BETTER = 0.995  # A smaller fall in the error is no gain.
_RESAMPLES = 2000


def is_better(before: np.ndarray, after: np.ndarray) -> bool:
    return bool(after.mean() < _BETTER * before.mean())


def change_interval(before: np.ndarray, after: np.ndarray) -> tuple[float, float] | None:
    """Return the 95% interval of the change in the mean error, in %, by a paired bootstrap over the faces."""
    if len(before) < FEWEST_SCORED:
        return None
    random = np.random.default_rng(0)
    draws = (random.integers(len(before), size=len(before)) for _ in range(_RESAMPLES))
    changes = [100 * (after[each].sum() / (before[each].sum() + 1e-12) - 1) for each in draws]
    low, high = np.percentile(changes, (2.5, 97.5)).tolist()
    return low, high
