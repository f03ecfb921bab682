import subprocess
from ctypes import sizeof
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from edge_align.compiler.build import compile
from edge_align.compiler.targets import TARGETS
from edge_align.converters.network import DetectorStage, Filters
from edge_align.converters.network_file import read_network, write_detector, write_network
from edge_align.converters.packages.parts import C_FILES
from edge_align.converters.toolchain import find_toolchain
from edge_align.kernels.file_records import CascadeHeader, HeadEntry, LayerRecord, NetworkHeader, StageRecord
from edge_align.kernels.layout import BOX_WIDTH, CENTRE_DOWN, REFINEMENT_SIDE, TILE_SIDE, Engine, Tag
from edge_align.kernels.records import Heads
from edge_align.runtime.binding import desktop_library
from edge_align.runtime.card import Card
from edge_align.runtime.frames import as_complex
from edge_align.runtime.loading import open_file
from edge_align.runtime.model_file import ModelFile, pack_model
from edge_align.training.networks.architectures import Architecture
from edge_align.training.trees.boosting import scatter_probes
from edge_align.training.trees.cascade import Cascade, Stage

SLOW = pytest.mark.slow
SUBSET = np.array([12, 0, 5], "<u2").tobytes()


def small_detector():
    """It takes anything for a face, so that a tracker has some."""
    random, stages = np.random.default_rng(0), []
    for side, strides in ((TILE_SIDE, [8]), (REFINEMENT_SIDE, [8, 6])):
        plan = Architecture(side, 1)
        for stride in strides:
            plan.add(16, (stride, stride), stride)
        shapes = [(16, layer.rows, layer.columns, 16 if layer.source else 1) for layer in plan.layers]
        filters = tuple(Filters(random.normal(0, 0.1, shape), np.zeros(16)) for shape in shapes)
        head = np.vstack([random.normal(0, 0.005, (16, 4)), (3, 0, 0, 0)])
        stages.append(DetectorStage(side, tuple(plan.layers), filters, head))
    file = ModelFile(write_detector(stages, Card("", "", "")), desktop_library())
    return pack_model(
        Engine.DETECTOR, 2, {tag: file.section(tag) for tag in (Tag.PROPOSAL_NETWORK, Tag.REFINEMENT_NETWORK)}
    )


def tree_section(start=None):
    random = np.random.default_rng(0)
    start = random.random(13) + 1j * random.random(13) if start is None else start
    cascade = Cascade(start, start - start.mean())
    for trees, depth, components in ((8, 3, 48), (4, 2, 16)):
        splits = random.integers(1 << 32, size=(trees << depth) - trees, dtype=np.uint32)
        stage = Stage.idle(scatter_probes(cascade.mean, 16, 1, 0.3, random), len(start), splits, trees)
        cascade = cascade.then(
            stage.with_regression(
                random.normal(0, 0.05, (trees << depth, components)), random.normal(size=(components, 2 * len(start)))
            )
        )
    return ModelFile(cascade.to_model(Card("", "", "")), desktop_library()).section(Tag.TREES)


def small_trees():
    section = tree_section()
    return pack_model(Engine.TREES, 13, {Tag.TREES: section, Tag.SUBSET: SUBSET})


def small_network(model, before=None):
    section = ModelFile(write_network(model, Card("", "", "")), desktop_library()).section(Tag.NETWORK)
    return pack_model(Engine.NETWORK, 13, (before or {}) | {Tag.NETWORK: section, Tag.SUBSET: SUBSET})


def trees_with_eyes(network):
    """Only a model of iBUG's points runs its eye network. This one finds every eye in view."""
    shape = as_complex(read_network(open_file("dsn-slim")).decoder.mean) / BOX_WIDTH + 0.5 + 1j * CENTRE_DOWN
    network.decoder.dense[-1, 14] = 100
    heads = bytes(HeadEntry(14, 1, Heads.in_view.offset)) + bytes(HeadEntry(15, 1, 0))
    section = ModelFile(write_network(network, Card("", "", "")), desktop_library()).section(Tag.NETWORK)
    eyes = pack_model(Engine.NETWORK, 8, {Tag.HEADS: heads, Tag.NETWORK: section})
    return pack_model(Engine.TREES, 68, {Tag.EYES: eyes, Tag.TREES: tree_section(shape)})


@pytest.mark.parametrize("engine", ["trees", "network", "heads", "refined", "detector", "eyes"])
@pytest.mark.parametrize(
    ("target", "cases"),
    [("host", 40_000), pytest.param("cortex-a9", 2_400, marks=SLOW), pytest.param("aarch64", 1_800, marks=SLOW)],
)
def test_no_damaged_model_or_odd_argument_touches_a_guard_page(need, random_network, tmp_path, engine, target, cases):
    emulator = TARGETS[target].emulator
    command = [emulator.program, "-cpu", emulator.cpu] if emulator else []
    need(*command[:1])
    toolchain, network = find_toolchain(target), random_network(0, 16)
    (tmp_path / "kernels.o").write_bytes(compile(toolchain.target))
    tree_bytes, heads = (
        sizeof(CascadeHeader) + 2 * sizeof(StageRecord),
        bytes(HeadEntry(14, 1, 0)) + bytes(HeadEntry(15, 1, 4)),
    )
    model, record_bytes, cases = {
        "trees": (small_trees(), tree_bytes, cases),
        "network": (
            small_network(replace(network, passes=2)),
            sizeof(NetworkHeader) + 11 * sizeof(LayerRecord),
            cases // 3,
        ),
        "heads": (small_network(network, {Tag.HEADS: heads}), len(heads), cases // 6),
        "refined": (small_network(network, {Tag.TREES: tree_section()}), tree_bytes, cases // 6),
        "eyes": (trees_with_eyes(random_network(0, 16, 8)), 512 + sizeof(NetworkHeader), cases // 8),
        "detector": (small_detector(), sizeof(NetworkHeader) + 4 * sizeof(LayerRecord), cases // 8),
    }[engine]
    (tmp_path / "small.eam").write_bytes(model)
    (tmp_path / "detector.eam").write_bytes(small_detector())
    sources = Path(__file__).with_name("fuzz.c"), tmp_path / "kernels.o"
    toolchain.compile("-O2", "-static", f"-I{C_FILES}", *sources, "-o", tmp_path / "fuzz")
    arguments = "small.eam", "1", str(cases), str(record_bytes // 4), "detector.eam"
    opened, corrupt, aligned = map(int, subprocess.check_output([*command, "./fuzz", *arguments], cwd=tmp_path).split())
    assert min(opened, corrupt, aligned) > cases / 20
