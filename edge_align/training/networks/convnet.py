"""The int8 engine's layers in PyTorch, which the slim networks and the detector share."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from edge_align.converters.network import Layer
from edge_align.kernels.layout import INPUT_SIGMAS, Opcode
from edge_align.training.networks.architectures import Architecture
from edge_align.training.networks.base import Network, reduced_precision, standardise


class Convolution(nn.Module):
    """A convolution, its batch norm, an optional skip and a ReLU."""

    def __init__(self, layer: Layer, inputs: int) -> None:
        super().__init__()
        self.layer, self.shape = layer, (layer.channels, layer.rows, layer.columns, inputs)
        fan_in = layer.rows * layer.columns * inputs  # The engine and Muon both want one row for each output.
        self.matrix = nn.Parameter(torch.randn(layer.channels, fan_in) / (3 * fan_in) ** 0.5)
        self.norm = nn.BatchNorm2d(layer.channels)
        nn.init.constant_(self.norm.weight, 0.3 if layer.skip else 1)

    def forward(self, tensors: list[Tensor]) -> Tensor:
        """`tensors` are the input and the outputs of all earlier layers."""
        layer, weights = self.layer, self.matrix.view(self.shape).permute(0, 3, 1, 2)
        output = self.norm(functional.conv2d(tensors[layer.source], weights, None, layer.stride, layer.padding))
        if layer.skip:
            skip = tensors[layer.skip]
            output += skip if skip.shape == output.shape else functional.interpolate(skip, output.shape[2:])
        return output.relu_()


OPERATIONS: dict[int, type[Convolution]] = {Opcode.CONVOLUTION: Convolution}


class ConvNetwork(Network):
    hidden_layers = ("body",)

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture, channels = architecture, [1, *(layer.channels for layer in architecture.layers)]
        self.convolutions = [OPERATIONS[each.opcode](each, channels[each.source]) for each in architecture.layers]
        self.body = nn.ModuleList(self.convolutions)

    def activations(self, inputs: Tensor) -> list[Tensor]:
        """Return the standardised input, and then each layer's output."""
        tensors = [standardise(inputs).clamp(-INPUT_SIGMAS, INPUT_SIGMAS)]
        with reduced_precision(inputs):
            for operation in self.body:
                tensors.append(operation(tensors))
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
