"""More scenes from the close-ups that have iBUG's 68 points: masked faces, sunglasses and repeats of profiles."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from edge_align.data.schemes import IBUG_68, recognise_scheme
from edge_align.kernels.layout import BOX_WIDTH
from edge_align.runtime.frames import as_points, fit_frame
from edge_align.training.augmentation.accessories import draw_glasses, draw_mask
from edge_align.training.detector.scenes import PIVOT, Scene
from edge_align.training.shape_model import impute, mean_shape

_MASKED, _SUNGLASSES = 0.3, 0.12  # The shares of the faces that are added again, wearing one.
_PROFILE_MISSING = 20  # A face with more points missing is taken for a profile.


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
        result += [scene] * (3 if np.isnan(known[at]).sum() > _PROFILE_MISSING else 1)
        masked, sunglasses = random.random(2) < (_MASKED, _SUNGLASSES)
        if masked or sunglasses:
            height, width = scene.image.shape
            square = np.pad(scene.image, ((0, max(width - height, 0)), (0, max(height - width, 0)))).astype(np.float32)
            if masked:
                draw_mask(square, shape, random)
            if sunglasses:
                draw_glasses(square, shape, True, random)
            result.append(replace(scene, image=square[:height, :width].round().clip(0, 255).astype(np.uint8)))
    return result
