"""A stage of the detector in PyTorch. Each output cell gives the logit of a face, and that face's box."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from edge_align.converters.network import DetectorStage
from edge_align.training.detector.targets import IGNORED, POSITIVE
from edge_align.training.networks.architectures import Architecture
from edge_align.training.networks.base import Tensors
from edge_align.training.networks.convnet import ConvNetwork
from edge_align.training.networks.folding import channel_ranges, folded_filters, load_filters

_BOX_GAIN = 0.3
_OUTLIER_DISCOUNT = 0.35  # The worst mistakes weigh this much less, as some boxes are wrong or missing.


class DetectorNetwork(ConvNetwork):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__(architecture)
        self.head = nn.Linear(architecture.layers[-1].channels, 4)
        self.gains = torch.tensor([1, _BOX_GAIN, _BOX_GAIN, _BOX_GAIN])
        self.losses = {"logit": _focal_loss, "box": _box_loss}
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def forward(self, inputs: Tensor) -> Tensor:
        """Return (batch, cells, 4) in the stored order: the logit, and the box's x, y and log size."""
        cells = self.activations(inputs)[-1].permute(0, 2, 3, 1).flatten(1, 2).float()
        return self.head(cells) * self.gains.to(cells)

    def heads(self, inputs: Tensor) -> Tensors:
        outputs = self(inputs)
        return {"logit": outputs[..., 0], "box": outputs[..., 1:]}

    @torch.no_grad()
    def predict(self, pixels: np.ndarray) -> np.ndarray:
        return self.eval()(torch.from_numpy(pixels[:, None])).numpy()

    @torch.no_grad()
    def fold(self, pixels: np.ndarray, threshold: float = 0) -> DetectorStage:
        """Calibrate on (count, side, side) pixels. The kernels accept logits over 0, so `threshold` is subtracted."""
        head = (torch.vstack([self.head.weight.T, self.head.bias]) * self.gains).double().numpy()
        head[-1, 0] -= threshold
        stage = DetectorStage(self.architecture.side, tuple(self.architecture.layers), folded_filters(self), head)
        return stage.calibrated(channel_ranges(self, pixels[:1000]))

    @classmethod
    @torch.no_grad()
    def unfold(cls, stored: DetectorStage, pixels: np.ndarray, threshold: float = 0) -> "DetectorNetwork":
        """Undo `fold`, so that training can go on. The batch norms take the statistics of `pixels`."""
        stage = stored.with_plain_skips()[0]
        network = cls(Architecture(stage.side, 1, list(stage.layers)))
        load_filters(network, stage.filters)
        head = torch.tensor(stage.head) / network.gains
        head[-1, 0] += threshold
        network.head.load_state_dict({"weight": head[:-1].T, "bias": head[-1]})
        network.reset_norm_statistics(torch.from_numpy(pixels[:, None]))
        return network


def _focal_loss(heads: Tensors, targets: Tensors, progress: float) -> Tensor:
    positive = targets["labels"] == POSITIVE
    margins = torch.where(positive, heads["logit"], -heads["logit"])
    wrong = torch.sigmoid(-margins)
    losses = -functional.logsigmoid(margins) * wrong * (1 - _OUTLIER_DISCOUNT * wrong.detach() ** 8)
    return (losses * (targets["labels"] != IGNORED)).sum() / (positive.sum() + 1)


def _box_loss(heads: Tensors, targets: Tensors, progress: float) -> Tensor:
    positive = targets["labels"] == POSITIVE
    return ((heads["box"] - targets["boxes"]).abs().sum(-1) * positive).sum() / (positive.sum() + 1)
