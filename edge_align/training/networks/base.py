"""What every PyTorch network declares to the trainer, and the pieces that they share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from edge_align.runtime.frames import as_points
from edge_align.training.networks import geometry

_IMPUTED_WEIGHT = 0.05

Tensors = dict[str, Tensor]
# Takes a network's heads, the batch's targets (both by name), and the share of the training that is done.
Loss = Callable[[Tensors, Tensors, float], Tensor]


class Network(nn.Module, ABC):
    """Maps float (batch, 1, side, side) grey pixels, from 0 to 255, to named heads."""

    losses: dict[str, Loss]  # For each head.
    hidden_layers: tuple[str, ...] = ()  # The submodules whose matrices Muon trains. Adam trains the rest.
    # Submodules with few weights on many pixels, which soon settle. Their gradients are worked out only now and then.
    early_layers: tuple[str, ...] = ()
    rate_shares: Mapping[str, float] = {}  # The submodules that Adam trains more slowly, and their shares of the rate.

    @abstractmethod
    def heads(self, inputs: Tensor) -> Tensors: ...

    def loss(self, inputs: Tensor, targets: Tensors, progress: float) -> Tensor:
        """Sum the heads' losses. A network whose parts train apart overrides this."""
        heads = self.heads(inputs)
        losses = [self.losses[name](heads, targets, progress) for name in heads]
        if "imputed_points" in targets:  # Nothing else would say where the points that no label shows belong.
            unlabelled = targets["points"].isnan() & ~targets["lost"][:, None, None]
            imputed = targets["imputed_points"].masked_fill(~unlabelled, torch.nan)
            losses.append(_IMPUTED_WEIGHT * distances(heads["points"], imputed).mean())
        return torch.stack(losses).sum()


class LandmarkNetwork(Network):
    """Its input shows the square [-context, context] of a frame, and it returns (batch, landmarks, 2) in that frame."""

    mean: Tensor
    side: int
    context: float
    outputs: tuple[str, ...] = ("points",)  # The heads that its ONNX graph gives.
    quantisable_layers: tuple[str, ...] = ()  # The submodules that become int8 in its ONNX graph.
    dynamic_layers: tuple[str, ...] = ()  # Those whose dense layers become int8, with ranges measured at each call.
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
        fixed = self.training and inputs.is_cpu and not axes.requires_grad
        resample = geometry.resample_without_gradient if fixed else geometry.resample
        return resample(inputs, axes * inputs.new_tensor([[reach], [reach], [1]]) / self.context, side)


def distances(points: Tensor, truth: Tensor) -> Tensor:
    """Return each face's mean distance between (batch, landmarks, 2) points, leaving out true points that are NaN."""
    return known_mean(((points - truth.nan_to_num()).square().sum(-1) + 1e-7).sqrt(), truth[..., 0])


def known_mean(losses: Tensor, truth: Tensor) -> Tensor:
    """Return the mean of each row of (batch, n) `losses`, over the columns where `truth` is not NaN."""
    known = ~truth.isnan()
    return (losses * known).sum(1) / known.sum(1).clamp(min=1)


def heatmap_loss(logits: Tensor, truth: Tensor) -> Tensor:
    """Cross-entropy of (batch, landmarks, side, side) logits with Gaussians. `truth` is in cells from the middle."""
    centres = torch.arange(logits.shape[-1], device=logits.device) - (logits.shape[-1] - 1) / 2
    across, down = (-(centres - truth.nan_to_num()[..., None]).square()).softmax(-1).unbind(2)
    expected = ((logits @ across[..., None])[..., 0] * down).sum(-1)
    return known_mean(logits.flatten(2).logsumexp(-1) - expected, truth[..., 0]).mean()


def visibility_loss(heads: Tensors, targets: Tensors, progress: float) -> Tensor:
    truth = targets["visibility"]
    losses = functional.binary_cross_entropy_with_logits(heads["visibility"], truth.nan_to_num(), reduction="none")
    return 0.02 * (losses * ~truth.isnan()).mean()


def convolution_block(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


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
