"""A teacher in PyTorch: a fine-tuned DINOv2 (Oquab et al., 2023), with heatmaps and visibility on top."""

import math
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from edge_align.errors import EdgeAlignError, needing
from edge_align.training.checkpoint import read_safetensors
from edge_align.training.networks import geometry
from edge_align.training.networks.base import (
    LandmarkNetwork,
    Tensors,
    convolution_block,
    distances,
    heatmap_loss,
    reduced_precision,
    standardise,
    visibility_loss,
)

BACKBONE = "facebook/dinov2-small"
CREDIT = f"A backbone fine-tuned from DINOv2 ({BACKBONE}; Oquab et al., Meta AI; Apache 2.0)"
_PATCH, _PATCHES, _WIDTH, _HEADS = 14, 12, 384, 6  # The backbone sees the input shrunk to 12 x 12 patches of 14 pixels.
_CELLS, _STRIDE = 4, 4  # The heatmaps' cells across a patch, and the input's pixels across a cell.
SIDE = _PATCHES * _CELLS * _STRIDE
# Progressive resizing: the patches across the input until each share of the run. It saves a third of the time.
_PATCHES_UNTIL = ((8, 0.4), (10, 0.75))
_BLOCKS, _FROZEN_BLOCKS, _TAPPED = 10, 2, (4, 7, 10)  # The last two of its 12 blocks are left out, for size.
_TOP_RATE, _RATE_DECAY = 0.1, 0.85  # The last block's share of the learning rate, and the fall for each block below.
_CHANNELS = 64
# Our name for each of a block's layers, and the hub's.
_HUB_NAMES = {
    "norm1": "norm1",
    **{name: f"attention.attention.{name}" for name in ("query", "key", "value")},
    "mix": "attention.output.dense",
    "norm2": "norm2",
    "widen": "mlp.fc1",
    "narrow": "mlp.fc2",
}


class _Block(nn.Module):
    """A pre-norm transformer block with layer scale."""

    def __init__(self) -> None:
        super().__init__()
        self.norm1, self.norm2 = (nn.LayerNorm(_WIDTH, eps=1e-6) for _ in range(2))
        self.query, self.key, self.value, self.mix = (nn.Linear(_WIDTH, _WIDTH) for _ in range(4))
        self.widen, self.narrow = nn.Linear(_WIDTH, 4 * _WIDTH), nn.Linear(4 * _WIDTH, _WIDTH)
        self.scales = nn.Parameter(torch.full((2, _WIDTH), 0.1))

    def forward(self, tokens: Tensor) -> Tensor:
        normed, shape = self.norm1(tokens), (-1, tokens.shape[1], _HEADS, _WIDTH // _HEADS)
        query, key, value = (each(normed).reshape(shape).transpose(1, 2) for each in (self.query, self.key, self.value))
        attended = functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        tokens = tokens + self.mix(attended) * self.scales[0]
        return tokens + self.narrow(functional.gelu(self.widen(self.norm2(tokens)))) * self.scales[1]


class Dinov2(LandmarkNetwork):
    hidden_layers = ("upsample", "detail", "fuse")
    dynamic_layers = ("blocks", "upsample")
    positions: Tensor

    def __init__(self, mean: np.ndarray, context: float, visibility: bool) -> None:
        super().__init__()
        self.set_input(mean, SIDE, context)
        self.outputs = ("points", "visibility") if visibility else ("points",)
        self.patches = nn.Conv2d(1, _WIDTH, _PATCH, _PATCH).requires_grad_(False)
        self.register_buffer("positions", torch.zeros(1 + _PATCHES**2, _WIDTH))  # The class token's includes it.
        self.blocks = nn.ModuleList(_Block() for _ in range(_BLOCKS))
        self.blocks[:_FROZEN_BLOCKS].requires_grad_(False)
        self.rate_shares = {f"blocks.{at}": _TOP_RATE * _RATE_DECAY ** (_BLOCKS - 1 - at) for at in range(_BLOCKS)}

        self.upsample = nn.Sequential(
            nn.Linear(len(_TAPPED) * _WIDTH, 256), nn.GELU(), nn.Linear(256, _CHANNELS * _CELLS**2)
        )
        # Tokens know what is where, and these two convolutions know exactly where the edges are.
        self.detail = nn.Sequential(convolution_block(1, 16, stride=2), convolution_block(16, _CHANNELS, stride=2))
        self.fuse = nn.Sequential(*(convolution_block(_CHANNELS, _CHANNELS) for _ in range(2)))
        self.heatmaps, self.seen = (nn.Parameter(torch.zeros(len(mean), _CHANNELS)) for _ in range(2))
        self.from_summary = nn.Linear(_WIDTH, 3 * len(mean))
        for each in self.from_summary.parameters():
            nn.init.zeros_(each)
        self.losses = {"points": _points_loss, "heatmaps": self._heatmaps_loss, "visibility": visibility_loss}

    def forward(self, inputs: Tensor) -> list[Tensor]:  # type: ignore[override]
        heads = self.heads(inputs)
        return [heads[name].sigmoid() if name == "visibility" else heads[name] for name in self.outputs]

    def loss(self, inputs: Tensor, targets: Tensors, progress: float) -> Tensor:
        patches = next((count for count, until in _PATCHES_UNTIL if progress < until), _PATCHES)
        shrunk = functional.interpolate(inputs, (SIDE * patches // _PATCHES,) * 2, mode="bilinear", antialias=True)
        return super().loss(shrunk, targets, progress)

    def heads(self, inputs: Tensor) -> Tensors:
        """Return "points", the logits of "visibility" as (batch, landmarks), and those of the "heatmaps"."""
        image, tapped, side = standardise(inputs), [], int(inputs.shape[-1]) // _STRIDE
        patches = side // _CELLS
        shrunk = functional.interpolate(image, (_PATCH * patches,) * 2, mode="bilinear")
        positions = self.positions if patches == _PATCHES else _resize_positions(self.positions, patches)
        with reduced_precision(inputs):
            tokens = functional.pad(self.patches(shrunk).flatten(2).transpose(1, 2), (0, 0, 1, 0)) + positions
            for number, block in enumerate(self.blocks, 1):
                tokens = block(tokens)
                tapped += [functional.layer_norm(tokens, (_WIDTH,))] if number in _TAPPED else []
            cells = self.upsample(torch.cat(tapped, 2)[:, 1:])
            cells = cells.reshape(-1, patches, patches, _CELLS, _CELLS * _CHANNELS)
            coarse = cells.transpose(2, 3).reshape(-1, side, side, _CHANNELS).permute(0, 3, 1, 2)
            features = self.fuse(coarse + self.detail(image)).permute(0, 2, 3, 1).flatten(1, 2)
        logits = self.heatmaps @ features.float().transpose(1, 2)
        chances = logits.softmax(2)
        # The class token's offsets let a point lie outside the crop.
        summary = 0.03 * self.from_summary(tapped[-1][:, 0].float()).unflatten(1, (-1, 3))
        points = chances @ geometry.pixel_grid(side, inputs.device) * self.context + 0.1 * summary[..., :2]
        visibility = (chances.detach() @ features.float() * self.seen).sum(2) + 3 * summary[..., 2]
        return {"points": points, "visibility": visibility, "heatmaps": logits.unflatten(2, (side, side))}

    def _heatmaps_loss(self, heads: Tensors, targets: Tensors, progress: float) -> Tensor:
        in_cells = targets["points"] * (heads["heatmaps"].shape[-1] / (2 * self.context))
        return max(0.02 * (1 - 2 * progress), 0.003) * heatmap_loss(heads["heatmaps"], in_cells)

    def load_backbone(self) -> None:
        """Download the pretrained weights, and fit them to grey pictures of our size."""
        with needing("training a dinov2", "huggingface_hub", "train"):
            from huggingface_hub import hf_hub_download
        try:
            hub = read_safetensors(Path(hf_hub_download(BACKBONE, "model.safetensors")), "pt")[0]
        except OSError as error:
            raise EdgeAlignError(f"{BACKBONE} cannot be downloaded ({error}). Connect, or use --start.") from None
        positions = _resize_positions(hub["embeddings.position_embeddings"][0], _PATCHES)
        positions[0] += hub["embeddings.cls_token"][0, 0]
        own = {
            "positions": positions,
            "patches.weight": hub["embeddings.patch_embeddings.projection.weight"].sum(1, keepdim=True),
            "patches.bias": hub["embeddings.patch_embeddings.projection.bias"],
        }
        for at in range(_BLOCKS):
            ours, theirs = f"blocks.{at}.", f"encoder.layer.{at}."
            own[f"{ours}scales"] = torch.stack([hub[f"{theirs}layer_scale{number}.lambda1"] for number in (1, 2)])
            for name, hub_name in _HUB_NAMES.items():
                own |= {f"{ours}{name}.{part}": hub[f"{theirs}{hub_name}.{part}"] for part in ("weight", "bias")}
        self.load_state_dict(self.state_dict() | own)


def _resize_positions(positions: Tensor, patches: int) -> Tensor:
    """The first row is the class token's, and the others are a square grid's."""
    grid = positions[1:].T.unflatten(1, (math.isqrt(len(positions) - 1), -1))
    resized = functional.interpolate(grid[None], (patches, patches), mode="bicubic")
    return torch.cat([positions[:1], resized[0].flatten(1).T])


def _points_loss(heads: Tensors, targets: Tensors, progress: float) -> Tensor:
    return distances(heads["points"], targets["points"]).mean()
