"""Times dlib's own trainer on a labelled folder, and scores its result, to set beside `edge-align train ert`.

python -m edge_align.benchmarks.dlib_trainer TRAINING_DATA TEST_DATA...
"""

import sys
import time
from pathlib import Path

import dlib

from edge_align.benchmarks.faces import errors, labelled
from edge_align.benchmarks.job import dlib_box
from edge_align.benchmarks.python_runner import dlib_points, dlib_rectangle
from edge_align.data.schemes import IBUG_68
from edge_align.parallel import thread_count


def main(training: Path, *tests: Path) -> None:
    images, shapes = [], []
    for image, box, truth in labelled(training):
        width = image.shape[1]
        mirrored = image[:, ::-1].copy(), (width - 1 - box[0] - box[2], *box[1:]), IBUG_68.flipped(truth, width)
        for pixels, corners, points in ((image, box, truth), mirrored):
            parts = [dlib.point(*point) for point in points.round().astype(int).tolist()]
            images.append(pixels)
            shapes.append([dlib.full_object_detection(dlib_rectangle(dlib_box(*corners)), parts)])
    options = dlib.shape_predictor_training_options()
    options.oversampling_amount, options.num_threads = 10, thread_count()
    began = time.perf_counter()
    predictor = dlib.train_shape_predictor(images, shapes, options)
    print(f"dlib trained in {time.perf_counter() - began:.0f} s")
    for test in tests:
        found = [dlib_points(predictor(image, dlib_rectangle(dlib_box(*box)))) for image, box, _ in labelled(test)]
        print(f"{test}: inter-ocular error {errors(found, labelled(test)).mean():.2f}")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
