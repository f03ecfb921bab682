"""The int8 engine's layers in PyTorch, which the slim networks and the detector share."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from edge_align.kernels.layout import INPUT_SIGMAS
from edge_align.training.networks.architectures import Architecture
from edge_align.training.networks.base import Network, reduced_precision, standardise


class Convolution(nn.Module):
    """With batch norm. Weights are (outputs, rows x columns x inputs), as the engine and Muon want them."""

    def __init__(self, inputs: int, outputs: int, rows: int, columns: int, gain: float) -> None:
        super().__init__()
        self.shape = (outputs, rows, columns, inputs)
        self.matrix = nn.Parameter(torch.randn(outputs, rows * columns * inputs) / (3 * rows * columns * inputs) ** 0.5)
        self.norm = nn.BatchNorm2d(outputs)
        nn.init.constant_(self.norm.weight, gain)

    def forward(self, tensor: Tensor, stride: int, padding: tuple[int, int]) -> Tensor:
        weights = self.matrix.view(self.shape).permute(0, 3, 1, 2)
        return self.norm(functional.conv2d(tensor, weights, None, stride, padding))


class ConvNetwork(Network):
    hidden_layers = ("body",)

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture, channels = architecture, [1, *(layer.channels for layer in architecture.layers)]
        self.convolutions = [
            Convolution(channels[layer.source], layer.channels, layer.rows, layer.columns, 0.3 if layer.skip else 1)
            for layer in architecture.layers
        ]
        self.body = nn.ModuleList(self.convolutions)

    def activations(self, inputs: Tensor) -> list[Tensor]:
        """Return the standardised input, and then each layer's output."""
        tensors = [standardise(inputs).clamp(-INPUT_SIGMAS, INPUT_SIGMAS)]
        with reduced_precision(inputs):
            for layer, convolution in zip(self.architecture.layers, self.body, strict=True):
                output = convolution(tensors[layer.source], layer.stride, layer.padding)
                if layer.skip:
                    skip = tensors[layer.skip]
                    output += skip if skip.shape == output.shape else functional.interpolate(skip, output.shape[2:])
                tensors.append(output.relu_())
        return tensors

    @torch.no_grad()
    def reset_norm_statistics(self, inputs: Tensor) -> None:
        """Give each batch norm these inputs' statistics without changing its function, so that training can go on."""

        def reset(norm: nn.BatchNorm2d, given: tuple[Tensor]) -> None:
            assert norm.running_mean is not None and norm.running_var is not None
            variance, mean = torch.var_mean(given[0], (0, 2, 3))
            gain = norm.weight / (norm.running_var + norm.eps).sqrt()
            norm.bias.add_(gain * (mean - norm.running_mean))
            norm.weight.copy_(gain * (variance + norm.eps).sqrt())
            norm.running_mean.copy_(mean)
            norm.running_var.copy_(variance)

        hooks = [each.register_forward_pre_hook(reset) for each in self.modules() if isinstance(each, nn.BatchNorm2d)]
        self.eval().activations(inputs)
        for hook in hooks:
            hook.remove()
