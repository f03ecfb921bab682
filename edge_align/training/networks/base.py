"""What every PyTorch network declares to the trainer, and the pieces that they share."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from edge_align.runtime.frames import as_points
from edge_align.training.networks import geometry

Tensors = dict[str, Tensor]
# Takes a network's heads, the batch's targets (both by name), and the share of the training that is done.
Loss = Callable[[Tensors, Tensors, float], Tensor]


class Network(nn.Module, ABC):
    """Maps float (batch, 1, side, side) grey pixels, from 0 to 255, to named heads."""

    losses: dict[str, Loss]  # For each head.
    hidden_layers: tuple[str, ...] = ()  # The submodules whose matrices Muon trains. Adam trains the rest.

    @abstractmethod
    def heads(self, inputs: Tensor) -> Tensors: ...

    def loss(self, inputs: Tensor, targets: Tensors, progress: float) -> Tensor:
        """Sum the heads' losses. A network whose parts train apart overrides this."""
        heads = self.heads(inputs)
        return torch.stack([self.losses[name](heads, targets, progress) for name in heads]).sum()


class LandmarkNetwork(Network):
    """Its input shows the square [-context, context] of a frame, and it returns (batch, landmarks, 2) in that frame."""

    mean: Tensor
    side: int
    context: float
    quantisable_layers: tuple[str, ...] = ()  # The submodules that become int8 in its ONNX graph.
    averages_mirror_image = False  # Whether the runtime also runs its ONNX graph on the mirrored crop.

    def set_input(self, mean: np.ndarray, side: int, context: float) -> None:
        """`mean` is the complex mean shape."""
        self.side, self.context = side, context
        self.register_buffer("mean", torch.from_numpy(as_points(mean)))

    def forward(self, inputs: Tensor) -> Tensor:
        return self.heads(inputs)["points"]

    def crop(self, inputs: Tensor, axes: Tensor | None, reach: float, side: int) -> Tensor:
        """Resample the square [-reach, reach] of the frames with these (batch, 3, 2) axes, or of the input's own."""
        axes = inputs.new_tensor([geometry.IDENTITY_AXES]).expand(inputs.shape[0], 3, 2) if axes is None else axes
        return geometry.resample(inputs, axes * inputs.new_tensor([[reach], [reach], [1]]) / self.context, side)


def distances(points: Tensor, truth: Tensor) -> Tensor:
    """Return each face's mean distance between (batch, landmarks, 2) points."""
    return ((points - truth).square().sum(-1) + 1e-7).sqrt().mean(1)


def standardise(inputs: Tensor) -> Tensor:
    centred = inputs - inputs.mean((2, 3), keepdim=True)
    return centred / (centred.square().mean((2, 3), keepdim=True).sqrt() + 1)


def has_bfloat16(like: Tensor) -> bool:
    return bool(
        torch.cuda.is_bf16_supported(False) if like.is_cuda else torch.cpu.get_capabilities().get("avx512_bf16")
    )


def reduced_precision(like: Tensor) -> torch.autocast:
    """Use bfloat16 while training, if the tensor's device has it."""
    return torch.autocast(like.device.type, torch.bfloat16, enabled=torch.is_grad_enabled() and has_bfloat16(like))
