import json
from dataclasses import replace
from pathlib import Path
from typing import get_args

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import edge_align
from edge_align import EdgeAlignError
from edge_align.cli.train import Kind
from edge_align.kernels.layout import FORMAT_VERSION, Engine, Tag
from edge_align.runtime.aligner import KernelAligner
from edge_align.runtime.binding import desktop_library
from edge_align.runtime.card import Card
from edge_align.runtime.loading import model_path
from edge_align.runtime.model_file import ModelFile, pack_model, seal
from edge_align.runtime.onnx_backend import OnnxAligner

CARD = Card("test", "dan", "custom-2", terms=("none",))
SMALL = pack_model(Engine.ONNX, 2, {Tag.CARD: CARD.to_bytes(), Tag.GRAPH: b"graph"})


@given(st.binary(max_size=300), st.integers(0, 20_000), st.binary(max_size=37))
def test_the_kernel_checks_the_sum_that_zlib_makes(content, bright, tail):
    packed = bytearray(
        pack_model(Engine.ONNX, 2, {Tag.CARD: CARD.to_bytes(), Tag.GRAPH: content + b"\xff" * bright}) + tail
    )
    packed[16:20] = len(packed).to_bytes(4, "little")
    file = ModelFile(seal(bytes(packed)), desktop_library())
    assert (file.card, file.section(Tag.GRAPH)) == (CARD, content + b"\xff" * bright)


@given(st.integers(0, len(SMALL) - 1), st.integers(1, 255))
def test_any_changed_byte_is_noticed(at, flipped):
    with pytest.raises(EdgeAlignError):
        ModelFile(SMALL[:at] + bytes([SMALL[at] ^ flipped]) + SMALL[at + 1 :], desktop_library())


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda content: b"", "not an edge-align model"),
        (lambda content: b"<html>" + content, "not an edge-align model"),
        (lambda content: content[:100_000], "cut short"),
        (lambda content: content[:-100] + b"x" * 100, "checksum"),
        (lambda content: content[:8] + b"\2" + content[9:], "newer edge-align. Upgrade"),
        (lambda content: seal(content.replace(b'"kind"', b'"kine"')), "card"),
        (lambda content: SMALL, "network does not load"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, damage, cause):
    (tmp_path / "bad.eam").write_bytes(damage(model_path("ert").read_bytes()))
    with pytest.raises(EdgeAlignError, match=rf"bad\.eam.*{cause}"):
        edge_align.load(tmp_path / "bad.eam")


def test_a_later_releases_card_fields_are_passed_over():
    assert Card.from_bytes(json.dumps(json.loads(CARD.to_bytes()) | {"later": 1}).encode()) == CARD


def test_the_deployed_file_drops_only_the_trainers_section(ert):
    deployed = ModelFile(ert.file.deployed(), desktop_library())
    assert ert.file.section(Tag.TREE_PRIOR) and not deployed.section(Tag.TREE_PRIOR)
    assert (deployed.card, deployed.section(Tag.TREES)) == (ert.card, ert.file.section(Tag.TREES))


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
@pytest.mark.parametrize("kind", get_args(Kind))
def test_a_stored_model_of_each_kind_and_format_still_gives_its_answer(version, kind):
    stored = Path(__file__).with_name(f"format-{version}") / f"{kind}.eam"
    image, loaded = (np.arange(96 * 96) ** 2 % 251).astype(np.uint8).reshape(96, 96), edge_align.load(stored)
    if kind == "detector":
        found = np.float32([each.box for each in loaded.detect(image, smallest_face=50)])
    else:
        found = loaded.align(image, (20.5, 18.25, 50, 56))
    # Our kernels give the same bits everywhere, but ONNX Runtime does not.
    leeway = 0.05 if isinstance(loaded, OnnxAligner) else 0
    np.testing.assert_allclose(found, np.loadtxt(stored.with_suffix(".txt"), np.float32, ndmin=2), 0, leeway)


@given(st.integers(0, 6000), st.binary(min_size=1, max_size=8), st.booleans(), st.booleans())
def test_a_damaged_carried_detector_is_refused_or_runs(slim, face, at, junk, resealed, cut):
    whole = edge_align.load("detector").file.deployed()
    damaged = whole[: at + 1] if cut else whole[:at] + junk + whole[at + len(junk) :]
    carrier = slim.file.changed({Tag.DETECTOR: seal(damaged) if resealed and len(damaged) > 16 else damaged})
    try:
        faces = edge_align.find_faces(face.image, KernelAligner(ModelFile(carrier, slim.file.library)), most_faces=1)
    except EdgeAlignError:
        assert damaged != whole
    else:
        assert not cut and (resealed or damaged == whole) and len(faces) <= 1


def test_a_carried_model_that_is_no_detector_and_a_bad_rotation_are_refused(slim, ert, face):
    carrier = ModelFile(slim.file.changed({Tag.DETECTOR: ert.file.deployed()}), slim.file.library)
    with pytest.raises(EdgeAlignError, match="carries is corrupt"):
        edge_align.find_faces(face.image, KernelAligner(carrier))
    with pytest.raises(EdgeAlignError, match="rotation"):
        ModelFile(slim.file.changed({Tag.CARD: replace(slim.card, rotation=45).to_bytes()}), slim.file.library)
