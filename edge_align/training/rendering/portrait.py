"""Fitting the head to a portrait, which then gives it its skin."""

from typing import NamedTuple

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from edge_align.training.compiling import loop
from edge_align.training.rendering.convention import corrected_picks
from edge_align.training.rendering.head import BODY_END, IDENTITIES, Head

_FIT_WEIGHTS = np.r_[np.full(17, 0.4), np.full(10, 0.5), np.ones(9), np.full(32, 1.5)]
_IDENTITY_RIDGE, _EXPRESSION_RIDGE = 0.06, 0.25


class Person(NamedTuple):
    weights: np.ndarray
    texture: np.ndarray  # The portrait, 0 to 1, with smooth skin in place of all that surrounds the face.
    uv: np.ndarray  # Each vertex's place in it.
    smooth: np.ndarray  # Each vertex's tone, without detail.
    skin_tone: float
    hair_tone: float
    iris_tone: float


def fit_head(head: Head, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return weights, and the matrix and shift after which the head's landmarks meet (68, 3) points, y up."""
    mean, basis = head.neutral[head.landmarks], head.landmark_basis
    weights, trust = np.zeros(len(basis)), _FIT_WEIGHTS[:, None] * (1, 1, 0.15)
    ridge = np.diag(np.where(np.arange(len(basis)) < IDENTITIES, _IDENTITY_RIDGE, _EXPRESSION_RIDGE))
    for _ in range(2):
        own = mean + np.tensordot(weights, basis, 1)
        own_centre, centre = own[17:].mean(0), points[17:].mean(0)
        rotation = Rotation.align_vectors(points - centre, own - own_centre, _FIT_WEIGHTS)[0].as_matrix()
        rotated = (own - own_centre) @ rotation.T
        scale = (rotated * (points - centre) * trust**2).sum() / (rotated**2 * trust**2).sum()
        shift = centre - scale * rotation @ own_centre
        design = (basis @ rotation.T * trust).reshape(len(basis), -1)
        gram = design @ design.T + ridge
        target = design @ (((points - shift) / scale - mean @ rotation.T) * trust).ravel()
        free = np.r_[np.ones(IDENTITIES, bool), ["Look" not in name for name in head.names]]
        for _ in range(3):  # Expressions cannot be negative.
            weights = np.zeros(len(basis))
            weights[free] = np.linalg.solve(gram[free][:, free], target[free])
            free[IDENTITIES:] &= weights[IDENTITIES:] > 0
        weights[IDENTITIES:] = weights[IDENTITIES:].clip(0, 1)
    return weights, scale * rotation.T, shift


def person_from(head: Head, portrait: np.ndarray, points: np.ndarray) -> Person:
    """Take a grey portrait and its (70, 3) points: 68 landmarks and the irises, in pixels, with z away."""
    points = corrected_picks(points)
    weights, matrix, shift = fit_head(head, points[:68] * (1, -1, -1))
    scale, image = float(np.linalg.norm(matrix[0])), portrait.astype(np.float32) / 255

    to_pixels = (np.vstack([matrix, shift])[:, :2] * (1, -1)).astype(np.float32)

    def in_portrait(vertices: np.ndarray) -> np.ndarray:
        return vertices.astype(np.float32) @ to_pixels[:3] + to_pixels[3]

    def tones(source: np.ndarray, places: np.ndarray) -> np.ndarray:
        columns, rows = places.T[:, None].astype(np.float32, order="C")
        return cv2.remap(source, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)[0]

    uv = in_portrait(head.vertices(weights)[:BODY_END])
    anchors = uv[head.landmarks]
    _warp(uv, np.flatnonzero(head.photographed), anchors, np.float32(points[:68, :2] - anchors), scale)
    skin_tone = float(np.median(tones(image, np.linspace(points[[2, 14], :2], points[29, :2], 9)[2:].reshape(-1, 2))))
    crown = in_portrait(np.linspace((-4, 12, 4), (4, 13, 4), 15))

    forehead = in_portrait(np.array([(6.6, 7.5, 5), (4, 11, 6), (-4, 11, 6), (-6.6, 7.5, 5)]))
    outline = np.r_[points[:17, :2], forehead]
    outline[:, 0] += 0.07 * (outline[:, 0].mean() - outline[:, 0])
    outline[4:13] += 0.03 * (outline[4:13] - points[27, :2])
    mask = cv2.fillPoly(np.zeros_like(image), [outline.round().astype(np.int32)], 1)
    wide, narrow = ((2 * round(radius * scale) + 1,) * 2 for radius in (1.5, 0.3))
    smooth = (cv2.blur(image * mask, wide) + 0.05 * skin_tone) / (cv2.blur(mask, wide) + 0.05)
    texture = smooth + cv2.blur(mask, narrow) * (image - smooth)
    front = np.clip(head.neutral[:BODY_END, 2] / 5, 0, 1)
    base = skin_tone + front * (tones(smooth, uv) - skin_tone)
    hair_tone, iris_tone = np.quantile(tones(image, crown), 0.3), tones(image, points[68:, :2]).mean()
    return Person(weights, texture, uv, base, skin_tone, float(hair_tone), float(iris_tone))


@loop
def _warp(uv: np.ndarray, which: np.ndarray, anchors: np.ndarray, moves: np.ndarray, scale: float) -> None:
    """Move rows `which` of `uv` by Shepard's interpolation of the anchors' moves. `scale` is in pixels per cm."""
    for index in which:
        total, x, y = (5 * scale) ** -4, 0.0, 0.0
        for k in range(len(anchors)):
            squared = (uv[index, 0] - anchors[k, 0]) ** 2 + (uv[index, 1] - anchors[k, 1]) ** 2
            weight = 1 / (squared + (0.25 * scale) ** 2) ** 2
            total, x, y = total + weight, x + weight * moves[k, 0], y + weight * moves[k, 1]
        uv[index, 0] += x / total
        uv[index, 1] += y / total
