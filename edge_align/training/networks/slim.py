"""The slim Deep Shape Networks in PyTorch. The heads of their dense layer, and each head's loss, are declared here.

The heatmaps' centroids give a similarity transform. One dense layer maps the centroids, with that transform removed,
and a summary of the crop to its heads. Centroids move with the face, so the network need not learn translation.
"""

from itertools import accumulate, pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from edge_align.kernels.layout import EYEBALL, IRIS, SCALE_EPSILON, VISIBILITY_OUTPUTS
from edge_align.runtime.frames import as_points
from edge_align.training.networks import geometry
from edge_align.training.networks.architectures import Architecture
from edge_align.training.networks.base import LandmarkNetwork, Tensors, distances, known_mean, visibility_loss
from edge_align.training.networks.convnet import ConvNetwork

SUMMARY_GAIN = CENTROID_GAIN = 0.1  # These let the dense layer share the other layers' learning rate.
_OFFSETS = {"log_error": -3.0, "visibility": 1.5, "in_view": 1.5}  # What a head outputs before training, if not 0.
_COLUMN_BLOCK = 16
_LOST_ERROR = 0.6
_CLOSE = 0.122  # Landmarks that are nearer than this in the mean shape form a pair.


def head_columns(landmarks: int, components: int, visibility: bool = False, eye: bool = False) -> dict[str, slice]:
    """Lay out the heads of a new network's dense layer. The "shape" head grows to fill the last block of columns."""
    others = {"visibility": max(VISIBILITY_OUTPUTS) + 1} if visibility else {"in_view": 1} if eye else {}
    others["log_error"] = 1  # The file format keeps this one last.
    shape = min(components, 2 * landmarks)
    widths = {"shape": shape + -(shape + sum(others.values())) % _COLUMN_BLOCK, **others}
    ends = pairwise(accumulate(widths.values(), initial=0))
    return {name: slice(*each) for name, each in zip(widths, ends, strict=True)}


class SlimNetwork(ConvNetwork, LandmarkNetwork):
    projection: Tensor
    offsets: Tensor
    pairs: Tensor

    def __init__(
        self, architecture: Architecture, mean: np.ndarray, basis: np.ndarray, context: float, columns: dict[str, slice]
    ) -> None:
        """`basis` is complex, with a row for each column of the "shape" head."""
        super().__init__(architecture)
        self.set_input(mean, architecture.side, context)
        self.columns, outputs = columns, max(each.stop for each in columns.values())
        self.losses = {"points": self._points_loss, "centroids": _centroids_loss, "log_error": _log_error_loss}
        self.losses |= {"visibility": _visibility_loss} if "visibility" in columns else {}
        self.losses |= {"points": _eye_points_loss, "in_view": _in_view_loss} if "in_view" in columns else {}
        channels = [1, *(layer.channels for layer in architecture.layers)]
        self.heatmaps = nn.Parameter(torch.randn(len(mean), channels[-1]) / (3 * channels[-1]) ** 0.5)
        apart = abs(mean[:, None] - mean) + np.tri(len(mean), k=1)  # This leaves out neighbours along an outline.
        pairs = np.array(np.nonzero(apart < _CLOSE))[:, : 4 * len(mean)]
        self.register_buffer("pairs", torch.from_numpy(pairs), persistent=False)
        self.shape_layer = geometry.ShapeLayer(mean, basis)

        # The "shape" head starts as the projection of the centroids onto the basis.
        projection, offsets = torch.zeros(outputs, 2 * len(mean)), torch.zeros(outputs)
        projection[columns["shape"]] = torch.tensor(np.linalg.pinv(as_points(basis).reshape(len(basis), -1), 1e-5).T)
        for name, where in columns.items():
            offsets[where] = _OFFSETS.get(name, 0)
        self.register_buffer("projection", projection)
        self.register_buffer("offsets", offsets, persistent=False)
        self.from_centroids = nn.Parameter(torch.zeros_like(projection))
        self.from_summary = nn.Parameter(torch.zeros(outputs, channels[architecture.summary]))
        self.bias = nn.Parameter(torch.zeros(outputs))

    def dense(self) -> tuple[Tensor, Tensor]:
        """Return the dense layer's (outputs, 2 x landmarks + summary) matrix, and its bias."""
        matrix = torch.cat([self.projection + CENTROID_GAIN * self.from_centroids, SUMMARY_GAIN * self.from_summary], 1)
        return matrix, SUMMARY_GAIN * self.bias + self.offsets

    def heads(self, inputs: Tensor) -> Tensors:
        """Return "points", "centroids", and the dense layer's heads other than "shape" as (batch, columns)."""
        tensors = self.activations(inputs)
        side, features = tensors[-1].shape[-1], tensors[-1].permute(0, 2, 3, 1).flatten(1, 2).float()
        probabilities = (features @ self.heatmaps.T).transpose(1, 2).softmax(2)
        # The outermost cells stand for the crop's edges.
        centroids = probabilities @ geometry.pixel_grid(side, inputs.device) * (self.context * side / (side - 1))
        frame = geometry.fit_frame(self.mean, centroids)
        aligned = geometry.transform(geometry.invert(frame, SCALE_EPSILON), centroids) - self.mean
        summary = tensors[self.architecture.summary].flatten(1).float()
        outputs = functional.linear(torch.cat([aligned.flatten(1), summary], 1), *self.dense())
        heads = {name: outputs[:, where] for name, where in self.columns.items()}
        return {"points": self.shape_layer(heads.pop("shape"), frame), "centroids": centroids, **heads}

    def _points_loss(self, heads: Tensors, targets: Tensors, progress: float) -> Tensor:
        errors = distances(heads["points"], targets["points"])
        # Eyelids and lips lie so close that their gaps would count for almost nothing among those distances.
        if self.pairs.numel():
            found, truth = (each["points"][:, self.pairs].diff(dim=1)[:, 0] for each in (heads, targets))
            errors = errors + known_mean((found - truth.nan_to_num()).abs().sum(2), truth[..., 0])
        return (errors * ~targets["lost"]).mean()


def _centroids_loss(heads: Tensors, targets: Tensors, progress: float) -> Tensor:
    """Early in training, this makes each heatmap find its own landmark."""
    return max(0.5 - progress, 0.05) * (distances(heads["centroids"], targets["points"]) * ~targets["lost"]).mean()


def _visibility_loss(heads: Tensors, targets: Tensors, progress: float) -> Tensor:
    truth = targets["visibility"].masked_fill(targets["lost"][:, None], 0)
    return visibility_loss({"visibility": heads["visibility"][:, VISIBILITY_OUTPUTS]}, {"visibility": truth}, progress)


def _eye_points_loss(heads: Tensors, targets: Tensors, progress: float) -> Tensor:
    """Each part has one weight in every sample. A mean of the known points would favour faces with only irises."""
    off = heads["points"] - targets["points"]
    parts = torch.cat([off, off[:, [1, 2, IRIS]] - off[:, [5, 4, EYEBALL]]], 1).nan_to_num()  # The gaps, and the gaze.
    weights = off.new_tensor([*[1 / 6] * IRIS, 0.5, 0.1, 0.8, 0.8, 0.4])
    return (((parts.square().sum(2) + 1e-7).sqrt() @ weights) * ~targets["lost"]).mean()


def _in_view_loss(heads: Tensors, targets: Tensors, progress: float) -> Tensor:
    return 0.1 * functional.binary_cross_entropy_with_logits(heads["in_view"][:, 0], targets["in_view"])


def _log_error_loss(heads: Tensors, targets: Tensors, progress: float) -> Tensor:
    errors = distances(heads["points"].detach(), targets["points"]).clamp(max=_LOST_ERROR)
    wanted = torch.where(targets["lost"], _LOST_ERROR, errors).log()
    return 0.003 * functional.smooth_l1_loss(heads["log_error"][:, 0], wanted, beta=0.5)
