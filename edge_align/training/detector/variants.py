"""More scenes from the close-ups that have iBUG's 68 points: masks, sunglasses, surroundings and more profiles."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from edge_align.data.schemes import IBUG_68, recognise_scheme
from edge_align.kernels.layout import BOX_WIDTH
from edge_align.runtime.frames import as_points, fit_frame
from edge_align.training.augmentation.accessories import draw_glasses, draw_mask
from edge_align.training.detector.scenes import PIVOT, Scene
from edge_align.training.shape_model import impute, mean_shape

_MASKED, _SUNGLASSES = 0.3, 0.12  # The shares of the faces that are added again, wearing one.
_PROFILE_MISSING = 20  # A face with more points missing is taken for a profile.
_TIGHT, _MARGIN = 1.8, 0.45  # In face widths: a picture narrower than the first is extended by the second.
_EXTENDED = 0.75  # The share of such pictures that are.


def with_variants(scenes: Sequence[Scene], seed: int) -> list[Scene]:
    """Return the scenes and their variants. Those with 68 points also get their `tracked` box."""
    known = {at: each.shape for at, each in enumerate(scenes) if each.shape is not None and len(each.shape) == 68}
    shapes = np.reshape([*known.values()], (-1, 68))
    if np.isnan(shapes).all(0).any() or recognise_scheme(as_points(shapes)) != IBUG_68:
        return list(scenes)
    centres, sizes = np.array([(scenes[at].centres, scenes[at].sizes) for at in known]).swapaxes(0, 1)
    origins, units = centres + PIVOT * sizes, sizes / BOX_WIDTH
    boxed = impute((shapes - origins) / units)
    mean, random = mean_shape(boxed), np.random.default_rng(seed)
    result = [scene for at, scene in enumerate(scenes) if at not in known]
    for at, shape in zip(known, origins + units * boxed, strict=True):
        centre, x_axis = map(complex, fit_frame(mean, shape))
        scene = replace(scenes[at], tracked=(centre - PIVOT * BOX_WIDTH * x_axis, BOX_WIDTH * x_axis))
        copies = 3 if np.isnan(known[at]).sum() > _PROFILE_MISSING else 1
        result += [_with_surroundings(scene, random) for _ in range(copies)]
        masked, sunglasses = random.random(2) < (_MASKED, _SUNGLASSES)
        if masked or sunglasses:
            height, width = scene.image.shape
            square = np.pad(scene.image, ((0, max(width - height, 0)), (0, max(height - width, 0)))).astype(np.float32)
            if masked:
                draw_mask(square, shape, random)
            if sunglasses:
                draw_glasses(square, shape, True, random)
            image = square[:height, :width].round().clip(0, 255).astype(np.uint8)
            result.append(_with_surroundings(replace(scene, image=image), random))
    return result


def _with_surroundings(scene: Scene, random: np.random.Generator) -> Scene:
    """Extend a tight crop with its warped mirror image. Else a border would be what tells a profile from background."""
    size, (height, width) = float(scene.sizes[0]), scene.image.shape
    if min(height, width) >= _TIGHT * size or random.random() > _EXTENDED:
        return scene
    margin = round(_MARGIN * size)
    pixels = np.dstack(np.meshgrid(*(np.arange(-margin, extent + margin) for extent in (width, height))))
    outside = np.linalg.norm(pixels - pixels.clip(0, (width - 1, height - 1)), axis=2, keepdims=True)
    warp = cv2.resize(random.normal(0, 0.4, (5, 5, 2)), outside.shape[1::-1], interpolation=cv2.INTER_CUBIC)
    maps = np.moveaxis(pixels + outside * warp, 2, 0).astype(np.float32)
    image, shift = (
        cv2.remap(scene.image, maps[0], maps[1], cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT),
        margin * (1 + 1j),
    )
    tracked = scene.tracked and (scene.tracked[0] + shift, scene.tracked[1])
    return Scene(image, scene.centres + shift, scene.sizes, complete=False, tracked=tracked)
