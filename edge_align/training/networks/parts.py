"""What the PyTorch networks share. Points are (faces, landmarks, 2), and a frame is (x, y, a, b)."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from edge_align.runtime.frames import as_points


class Network(nn.Module):
    """Takes views of `side` x `side` grey levels, and answers with points in their frames."""

    mean: Tensor
    side: int
    context: float

    def look_at(self, mean: np.ndarray, side: int, context: float) -> None:
        self.side, self.context = side, context
        self.register_buffer("mean", torch.from_numpy(as_points(mean)))

    def loss(self, views: Tensor, truth: Tensor, lost: Tensor, done: float) -> Tensor:
        """`done` is the share of the training that is over."""
        return distances(self(views), truth).mean()


class ShapeLayer(nn.Module):
    """A fixed PCA model: weights and a frame in, landmarks out."""

    mean: Tensor
    basis: Tensor

    def __init__(self, mean: np.ndarray, basis: np.ndarray) -> None:
        super().__init__()
        self.register_buffer("mean", torch.from_numpy(as_points(mean)))
        self.register_buffer("basis", torch.from_numpy(as_points(basis)).flatten(1))

    def forward(self, weights: Tensor, frame: Tensor) -> Tensor:
        return place(frame, self.mean + (weights @ self.basis).reshape(-1, len(self.mean), 2))


def distances(points: Tensor, truth: Tensor) -> Tensor:
    """Each face's mean distance."""
    return ((points - truth).square().sum(-1) + 1e-7).sqrt().mean(1)


def place(frame: Tensor, points: Tensor) -> Tensor:
    x, y, a, b = frame[:, None].unbind(-1)
    u, v = points.unbind(-1)
    return torch.stack([x + a * u - b * v, y + b * u + a * v], -1)


def invert(frame: Tensor, least: float = 1e-4) -> Tensor:
    """`least` keeps a frame that has collapsed from blowing up."""
    x, y, a, b = frame.unbind(-1)
    return torch.stack([-(a * x + b * y), b * x - a * y, a, -b], -1) / (a * a + b * b + least)[:, None]


def fit_frame(mean: Tensor, shapes: Tensor) -> Tensor:
    """The least-squares frame that sends `mean` onto each shape."""
    middle = mean.mean(0)
    gauge = (mean - middle) / (mean - middle).square().sum()
    a = (gauge * shapes).sum((1, 2))
    b = (gauge[:, 0] * shapes[..., 1] - gauge[:, 1] * shapes[..., 0]).sum(1)
    x, y = shapes.mean(1).unbind(-1)
    return torch.stack([x - a * middle[0] + b * middle[1], y - b * middle[0] - a * middle[1], a, b], -1)


def ticks(side: int, device: torch.device) -> Tensor:
    """Pixel centres along one side of the square [-1, 1]."""
    return (torch.arange(side, device=device) + 0.5) * 2 / side - 1


def lattice(side: int, device: torch.device) -> Tensor:
    """The same as (1, side * side, 2), row by row."""
    along = ticks(side, device)
    return torch.stack([along.repeat(side), along[:, None].expand(side, side).flatten()], -1)[None]


def resample(views: Tensor, axes: Tensor, side: int) -> Tensor:
    """Views span [-1, 1], and so does the crop. `axes` is (faces, 3, 2): its x axis, y axis and origin in a view."""
    along, (across, down, origin) = ticks(side, views.device)[:, None], axes[:, :, None, None].unbind(1)
    places = (origin + across * along) + down * along[:, None]
    return functional.grid_sample(views, places, padding_mode="border", align_corners=False)


def as_axes(frame: Tensor) -> Tensor:
    x, y, a, b = frame.unbind(-1)
    return torch.stack([a, b, -b, a, x, y], -1).reshape(-1, 3, 2)


def standardise(views: Tensor) -> Tensor:
    centred = views - views.mean((2, 3), keepdim=True)
    return centred / (centred.square().mean((2, 3), keepdim=True).sqrt() + 1)


def has_bfloat16(like: Tensor) -> bool:
    return bool(
        torch.cuda.is_bf16_supported(False) if like.is_cuda else torch.cpu.get_capabilities().get("avx512_bf16")
    )


def reduced_precision(like: Tensor) -> torch.autocast:
    """bfloat16 while learning, where the processor has it."""
    return torch.autocast(like.device.type, torch.bfloat16, enabled=torch.is_grad_enabled() and has_bfloat16(like))
