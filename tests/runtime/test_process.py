"""The package as a guest in someone else's process."""

import copy
import gc
import multiprocessing
import operator
import pickle
import platform
import subprocess
import sys
from functools import partial

import numpy as np
import pytest

import edge_align
from edge_align.converters.graph_export import export_graph


def test_the_kernels_load_whatever_the_address_space_looks_like(slim):
    # Small holes on each side of a span of over 2 GB are what once parted the code from its constants.
    program = """
import mmap, numpy as np, edge_align
from edge_align.runtime.binding import desktop_library
frames = [np.zeros((480, 640), "u1") for _ in range(10000)]
for pages in (0, 1, 2, 4, 8, 16, 32, 64):
    kept = [mmap.mmap(-1, size) for size in (4096, 4096 * pages + 1, 3 << 30)]
    frames.append([kept.pop(1).close(), kept])
    desktop_library.cache_clear()
    print(edge_align.load().align(frames[0], (100, 100, 90, 90)).sum())
"""
    printed = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert [np.float32(each) for each in printed] == [
        slim.align(np.zeros((480, 640), "u1"), (100, 100, 90, 90)).sum()
    ] * 8


def call(model, image, box):
    return partial(model.detect, image) if isinstance(model, edge_align.Detector) else partial(model.align, image, box)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exports")
    exports = [export_graph("dsn-slim", kind, folder / f"a.{kind}", int8=False).out for kind in ("onnx", "tflite")]
    return ["ert", "dsn-trees", "dan", "detector", *exports]


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copy_outlives_its_original(models, face, duplicate):
    for name in models:
        model = edge_align.load(name)
        expected, twin = call(model, face.image, face.box)(), duplicate(model)
        del model
        gc.collect()
        np.testing.assert_equal(call(twin, face.image, face.box)(), expected)


def follow(tracker, frames, first):
    found = [tracker.update(frame, number / 30) for number, frame in enumerate(frames, first)]
    return [(face.id, face.points.tolist()) for faces in found for face in faces]


def test_models_and_a_tracker_in_mid_flight_go_to_another_process(models, face, stage):
    loaded, tracker = [edge_align.load(name) for name in models], edge_align.Tracker("ert", smoothing=2, interval=2)
    frames = [stage((200 + 240j + 4 * step, 130, step)) for step in range(12)]
    follow(tracker, [frames[0][:300]] * 4 + frames[:6], 0)
    twin, calls = copy.deepcopy(tracker), [call(model, face.image, face.box) for model in loaded]
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        answers = pool.map_async(operator.call, calls).get(120)
        (elsewhere,) = pool.apply_async(tracker.update, (frames[6], 10 / 30)).get(120)
    np.testing.assert_equal(answers, [each() for each in calls])
    followed = follow(tracker, frames[6:], 10)
    assert followed[0] == (elsewhere.id, elsewhere.points.tolist()) and [number for number, _ in followed] == [2] * 6
    del tracker
    gc.collect()
    assert follow(twin, frames[6:], 10) == followed


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")
@pytest.mark.slow
def test_fine_tuning_leaves_the_allocator_as_it_was(make_pictures, tmp_path):
    program = """
import os, sys, numpy as np, edge_align
from edge_align.adaptation.refitting import fine_tuning
def resident(): return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
fine_tuning.MOST_STEPS = 2
edge_align.distill("pictures", out="my.eam", teacher="dsn-medium")
before = resident()
np.ones(400 << 20, "u1")
assert resident() - before < 100 << 20
"""
    make_pictures(tmp_path / "pictures", 14)
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
