"""The detector's two networks in PyTorch. Each cell answers with the logit of a face, and that face's box."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from edge_align.training.detector.samples import FACE, NOT_A_FACE, DetectorViewer, Places
from edge_align.training.networks.architectures import Plan
from edge_align.training.networks.convnet import Layered

_GAIN = 0.3
_HARDEST = 0.35  # How much less a mistake weighs the more hopeless it is: some marks are wrong or missing.


class Spotter(Layered):
    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self.head = nn.Linear(plan.layers[-1].channels, 4)
        self.gains = torch.tensor([1, _GAIN, _GAIN, _GAIN])
        nn.init.zeros_(self.head.weight)
        nn.init.constant_(self.head.bias, 0)

    def forward(self, views: Tensor) -> Tensor:
        """(views, cells, 4)"""
        cells = self.tensors(views)[-1].permute(0, 2, 3, 1).flatten(1, 2).float()
        return self.head(cells) * self.gains.to(cells)

    def loss(self, views: Tensor, truth: Tensor, lost: Tensor, done: float) -> Tensor:
        outputs, faces, others = self(views), lost == FACE, lost == NOT_A_FACE
        margins = torch.where(faces, outputs[..., 0], -outputs[..., 0])
        wrong = torch.sigmoid(-margins)
        # The focal loss, which spends itself on the few cells that are not easy.
        mistakes = -functional.logsigmoid(margins) * wrong * (1 - _HARDEST * wrong.detach() ** 8)
        misplaced = (outputs[..., 1:] - truth).abs().sum(-1)
        return (mistakes * (faces | others) + misplaced * faces).sum() / (faces.sum() + 1)


@torch.no_grad()
def find_decoys(scan: Spotter, viewer: DetectorViewer, tiles: int, least_logit: float, seed: int) -> Places:
    """Where the scan proposes faces that are not there."""
    found = []
    for batch in range(max(tiles // 128, 1)):
        shots, marked = viewer.scenery(128, np.random.default_rng((seed, batch)))
        outputs = scan.eval()(torch.from_numpy(marked.levels[:, None])).numpy()
        found.append(viewer.proposals(shots, outputs, (outputs[..., 0] > least_logit) & (marked.kinds == NOT_A_FACE)))
    return Places(*map(np.concatenate, zip(*found, strict=True)))
