"""Times dlib's own trainer on a labelled folder, and scores its result, to set beside `edge-align train ert`.

python -m edge_align.benchmarks.dlib_trainer TRAINING_DATA TEST_DATA...
"""

import sys
import time
from pathlib import Path

import dlib
import numpy as np

from edge_align.benchmarks.faces import FaceChoice, chosen_faces
from edge_align.benchmarks.job import dlib_box
from edge_align.benchmarks.python_runner import dlib_points, dlib_rectangle
from edge_align.data.faces import Tally
from edge_align.data.schemes import IBUG_68
from edge_align.evaluation.metrics import usual_errors
from edge_align.parallel import thread_count


def main(training: Path, *tests: Path) -> None:
    images, shapes = [], []
    for (image, box), truth in chosen_faces(FaceChoice([training]), Tally()):
        assert truth is not None
        edge = image.shape[1] - 1
        mirrored = IBUG_68.flipped(truth, image.shape[1])
        for pixels, corners, points in (
            (image, box, truth),
            (image[:, ::-1].copy(), (edge - box[0] - box[2], *box[1:]), mirrored),
        ):
            parts = [dlib.point(*point) for point in points.round().astype(int).tolist()]
            images.append(pixels)
            shapes.append([dlib.full_object_detection(dlib_rectangle(dlib_box(*corners)), parts)])
    options = dlib.shape_predictor_training_options()
    options.oversampling_amount, options.num_threads = 10, thread_count()
    began = time.perf_counter()
    predictor = dlib.train_shape_predictor(images, shapes, options)
    print(f"dlib trained in {time.perf_counter() - began:.0f} s")
    for test in tests:
        faces = chosen_faces(FaceChoice([test]), Tally())
        pairs = [
            (dlib_points(predictor(image, dlib_rectangle(dlib_box(*box)))), truth) for (image, box), truth in faces
        ]
        predicted, truths = map(np.array, zip(*pairs, strict=True))
        name, errors = usual_errors(predicted, truths, IBUG_68)
        print(f"{test}: {name} error {errors.mean():.2f}")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
