"""Muon's update (Jordan et al., 2024), written once for NumPy's arrays and PyTorch's tensors."""

from typing import Any

MOMENTUM = 0.95
_QUINTIC, _ITERATIONS = (3.4445, -4.775, 2.0315), 5


def orthogonal_step(matrix: Any) -> Any:
    """Bring every singular value near 1 by Newton-Schulz iteration, and scale it to the size of Adam's steps."""
    if len(matrix) > matrix.shape[1]:
        return orthogonal_step(matrix.T).T
    wide, (linear, cubic, quintic) = matrix / ((matrix * matrix).sum() ** 0.5 + 1e-12), _QUINTIC
    for _ in range(_ITERATIONS):
        gram = wide @ wide.T
        wide = linear * wide + (cubic * gram + quintic * gram @ gram) @ wide
    return 0.2 * matrix.shape[1] ** 0.5 * wide
