"""Differentiable twins of the kernels' similarity transforms and crop. A test ties each to the runtime's.

Points are (batch, landmarks, 2). ONNX has no complex numbers, so frames are (batch, 4): the centre, then the x axis.
"""

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from edge_align.runtime.frames import as_points

IDENTITY_AXES = ((1, 0), (0, 1), (0, 0))


class ShapeLayer(nn.Module):
    """A fixed PCA shape model. It maps (batch, components) weights and a frame to points."""

    mean: Tensor
    basis: Tensor

    def __init__(self, mean: np.ndarray, basis: np.ndarray) -> None:
        super().__init__()
        self.register_buffer("mean", torch.from_numpy(as_points(mean)))
        self.register_buffer("basis", torch.from_numpy(as_points(basis)).flatten(1))

    def forward(self, weights: Tensor, frame: Tensor) -> Tensor:
        return transform(frame, self.mean + (weights @ self.basis).reshape(-1, len(self.mean), 2))


def transform(frame: Tensor, points: Tensor) -> Tensor:
    x, y, a, b = frame[:, None].unbind(-1)
    u, v = points.unbind(-1)
    return torch.stack([x + a * u - b * v, y + b * u + a * v], -1)


def invert(frame: Tensor, epsilon: float = 0) -> Tensor:
    """`epsilon` is added to the squared scale, so that a collapsed frame has a finite inverse."""
    x, y, a, b = frame.unbind(-1)
    return torch.stack([-(a * x + b * y), b * x - a * y, a, -b], -1) / (a * a + b * b + epsilon)[:, None]


def compose(outer: Tensor, inner: Tensor) -> Tensor:
    centre = transform(outer, inner[:, None, :2])[:, 0]
    return torch.cat([centre, transform(outer, inner[:, None, 2:])[:, 0] - outer[:, :2]], 1)


def fit_frame(mean: Tensor, shapes: Tensor) -> Tensor:
    """Return the least-squares frame that sends the (landmarks, 2) `mean` onto each shape."""
    middle = mean.mean(0)
    inverse = (mean - middle) / (mean - middle).square().sum()
    a = (inverse * shapes).sum((1, 2))
    b = (inverse[:, 0] * shapes[..., 1] - inverse[:, 1] * shapes[..., 0]).sum(1)
    x, y = shapes.mean(1).unbind(-1)
    return torch.stack([x - a * middle[0] + b * middle[1], y - b * middle[0] - a * middle[1], a, b], -1)


def as_axes(frame: Tensor) -> Tensor:
    """Return each frame as an affine transform (batch, 3, 2): its x axis, its y axis and its centre."""
    x, y, a, b = frame.unbind(-1)
    return torch.stack([a, b, -b, a, x, y], -1).reshape(-1, 3, 2)


def pixel_centres(side: int, device: torch.device) -> Tensor:
    """Return the (side,) pixel centres along one side of the square [-1, 1]."""
    return (torch.arange(side, device=device) + 0.5) * 2 / side - 1


def pixel_grid(side: int, device: torch.device) -> Tensor:
    """Return the (side * side, 2) pixel centres of the square [-1, 1], row by row."""
    along = pixel_centres(side, device)
    return torch.stack([along.repeat(side), along[:, None].expand(side, side).flatten()], -1)


def resample(images: Tensor, axes: Tensor, side: int) -> Tensor:
    """Crop side x side pixels bilinearly. Images and crops span [-1, 1], and `axes` maps each crop into its image."""
    along, (across, down, origin) = pixel_centres(side, images.device)[:, None], axes[:, :, None, None].unbind(1)
    positions = (origin + across * along) + down * along[:, None]
    return functional.grid_sample(images, positions, padding_mode="border", align_corners=False)


def resample_without_gradient(images: Tensor, axes: Tensor, side: int) -> Tensor:
    """`resample` for square grey images on a CPU, in a third of the time. Positions are rounded to 1/32 of a pixel."""
    width, (across, down, origin) = images.shape[-1], axes.unbind(1)
    corner = (origin + (across + down) * (1 / side - 1) + 1) * width / 2 - 0.5
    matrices = torch.stack([across * width / side, down * width / side, corner], 2).numpy()
    crops, flags = torch.empty(len(images), 1, side, side), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    for (image,), matrix, (crop,) in zip(images.numpy(), matrices, crops.numpy(), strict=True):
        cv2.warpAffine(image, matrix, (side, side), crop, flags, cv2.BORDER_REPLICATE)
    return crops
