import subprocess
from pathlib import Path

import numpy as np
import pytest

from edge_align.compiler.build import compile
from edge_align.converters.c_library import C_FILES
from edge_align.converters.network import DetectorStage, Filters
from edge_align.converters.network_file import write_detector, write_network
from edge_align.converters.toolchain import find_toolchain
from edge_align.kernels.layout import (
    NET_WORDS,
    REFINEMENT_SIDE,
    STAGE_WORDS,
    TENSOR_WORDS,
    TILE_SIDE,
    TREES_WORDS,
    Engine,
    Tag,
)
from edge_align.runtime.binding import desktop_library
from edge_align.runtime.card import Card
from edge_align.runtime.model_file import ModelFile, pack_model
from edge_align.training.networks.architectures import Architecture
from edge_align.training.trees.boosting import scatter_probes
from edge_align.training.trees.cascade import Cascade, Stage

KEPT = np.array([12, 0, 5], "<u2").tobytes()


def small_detector():
    """It takes anything for a face, so that a tracker has some."""
    random, spotters = np.random.default_rng(0), []
    for side, strides in ((TILE_SIDE, [8]), (REFINEMENT_SIDE, [8, 6])):
        plan = Architecture(side, 1)
        for stride in strides:
            plan.add(16, (stride, stride), stride)
        shapes = [(16, layer.rows, layer.columns, 16 if layer.source else 1) for layer in plan.layers]
        filters = tuple(Filters(random.normal(0, 0.1, shape), np.zeros(16)) for shape in shapes)
        head = np.vstack([random.normal(0, 0.005, (16, 4)), (3, 0, 0, 0)])
        spotters.append(DetectorStage(side, tuple(plan.layers), filters, head))
    file = ModelFile(write_detector(spotters, Card("", "", "")), desktop_library())
    return pack_model(
        Engine.DETECTOR, 2, {tag: file.section(tag) for tag in (Tag.PROPOSAL_NETWORK, Tag.REFINEMENT_NETWORK)}
    )


def tree_section():
    random = np.random.default_rng(0)
    start = random.random(13) + 1j * random.random(13)
    cascade = Cascade(start, start - start.mean())
    for trees, depth, components in ((8, 3, 48), (4, 2, 16)):
        splits = random.integers(1 << 32, size=(trees << depth) - trees, dtype=np.uint32)
        stage = Stage.idle(scatter_probes(cascade.mean, 16, 1, 0.3, random), 13, splits, trees)
        cascade = cascade.then(
            stage.with_regression(
                random.normal(0, 0.05, (trees << depth, components)), random.normal(size=(components, 26))
            )
        )
    return ModelFile(cascade.to_model(Card("", "", "")), desktop_library()).section(Tag.TREES)


def small_trees():
    section = tree_section()
    return pack_model(Engine.TREES, 13, {Tag.TREES: section, Tag.SUBSET: KEPT})


def small_network(model, before=None):
    section = ModelFile(write_network(model, Card("", "", "")), desktop_library()).section(Tag.NETWORK)
    return pack_model(Engine.NETWORK, 13, (before or {}) | {Tag.NETWORK: section, Tag.SUBSET: KEPT})


@pytest.mark.parametrize("engine", ["trees", "network", "refined", "detector"])
@pytest.mark.parametrize(
    ("target", "emulator", "cases"),
    [
        ("host", [], 40_000),
        ("cortex-a9", ["qemu-arm", "-cpu", "cortex-a9"], 2_400),
        ("aarch64", ["qemu-aarch64"], 900),
    ],
)
def test_no_damaged_model_or_odd_argument_touches_a_guard_page(
    need, random_network, tmp_path, engine, target, emulator, cases
):
    need(*emulator[:1])
    toolchain = find_toolchain(target)
    (tmp_path / "kernels.o").write_bytes(compile(toolchain.target))
    model, head_words, cases = {
        "trees": (small_trees(), TREES_WORDS + 2 * STAGE_WORDS, cases),
        "network": (small_network(random_network(0, 16, passes=2)), NET_WORDS + 11 * TENSOR_WORDS, cases // 3),
        "refined": (
            small_network(random_network(0, 16), {Tag.TREES: tree_section()}),
            TREES_WORDS + 2 * STAGE_WORDS,
            cases // 6,
        ),
        "detector": (small_detector(), NET_WORDS + 4 * TENSOR_WORDS, cases // 8),
    }[engine]
    (tmp_path / "small.eam").write_bytes(model)
    (tmp_path / "detector.eam").write_bytes(small_detector())
    toolchain.compile(
        "-O2",
        "-static",
        f"-I{C_FILES}",
        Path(__file__).with_name("fuzz.c"),
        tmp_path / "kernels.o",
        "-o",
        tmp_path / "fuzz",
    )
    output = subprocess.check_output(
        [
            *emulator,
            tmp_path / "fuzz",
            tmp_path / "small.eam",
            "1",
            str(cases),
            str(head_words),
            tmp_path / "detector.eam",
        ]
    )
    opened, corrupt, aligned = map(int, output.split())
    assert min(opened, corrupt, aligned) > cases / 20
