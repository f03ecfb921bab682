"""`export` to TFLite and ONNX. An int8 file is written only once it has been measured against the float model."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edge_align.converters.cutting import chosen_landmarks, cut_card
from edge_align.converters.network_file import read_network
from edge_align.data.faces import OpenPicture, Tally, each_picture
from edge_align.data.pictures import find_pictures, thin_evenly
from edge_align.data.portraits import portraits, warped_portrait
from edge_align.data.schemes import IBUG_68, scheme_named
from edge_align.errors import EdgeAlignError, needing
from edge_align.evaluation.metrics import usual_errors
from edge_align.files import PathLike, check_output, write_atomically
from edge_align.kernels.layout import Engine, Tag
from edge_align.runtime.aligner import Aligner
from edge_align.runtime.loading import model_path, open_file, open_graph
from edge_align.runtime.model_file import ModelFile

MOST_DRIFT = 0.6  # A drift that is independent of an error of 3.6 adds 0.05 to it.
_CHECKED_PICTURES = 100


@dataclass(frozen=True)
class GraphReport:
    """Drift is the mean distance between the file's points and the float model's, in %."""

    out: str
    precision: str
    file_bytes: int
    terms: tuple[str, ...]
    tally: Tally
    drift: float | None = None
    normalisation: str | None = None
    faces: int = 0


def export_graph(
    model: PathLike,
    kind: str,
    out: Path,
    int8: bool | None = None,
    data: Sequence[Path] = (),
    most_drift: float | None = None,
    landmarks: str | None = None,
) -> GraphReport:
    """`kind` is "tflite" or "onnx". The default is int8, whose drift is measured on `data` or on a portrait."""
    file, suffix, tally = open_file(model), f".{kind}", Tally()
    check_output(out, [model_path(model)], (suffix,))
    if file.engine in (Engine.TREES, Engine.DETECTOR) or file.is_refined:
        raise EdgeAlignError(
            f"{model} is of kind {file.card.kind}, which exports only to C. Use --format c, or a slim network."
        )
    if file.engine == Engine.ONNX:
        if kind != "onnx" or landmarks is not None:
            raise EdgeAlignError(
                f"{model} is a {file.card.kind}, which exports only to ONNX, whole. Use a slim network."
            )
        if int8 is not None or data or most_drift is not None:
            raise EdgeAlignError(
                f"{model} is a {file.card.kind}, which is exported in the precision that it is stored in. "
                "Leave out --precision, --data and --max-drift."
            )
        with needing("exporting to ONNX", "onnx", "onnx"):
            from edge_align.converters.onnx_graph import with_card
        content = with_card(file.section(Tag.GRAPH), file.card)
        write_atomically(out, content)
        return GraphReport(str(out), "unchanged", len(content), file.card.terms, tally)

    int8, most_drift = int8 is not False, MOST_DRIFT if most_drift is None else most_drift
    kept = None if landmarks is None else chosen_landmarks(file, landmarks)
    content = to_graph(file, kind, int8)
    exported = open_graph(content, suffix, str(out))
    drift, normalisation, faces = None, None, 0
    if int8:
        exact = open_graph(to_graph(file, kind, int8=False), suffix, str(out))
        found, wanted = _answers([exported, exact], data, tally)
        normalisation, drifts = usual_errors(found, wanted, scheme_named(file.card.scheme))
        drift, faces = float(drifts.mean()), len(drifts)
        if not drift <= most_drift:
            raise EdgeAlignError(
                f"int8 moves the points of {model} by {drift:.2f}% ({normalisation}), over the limit of "
                f"{most_drift:g}, so {out} was not written. Use --precision float, or raise --max-drift."
            )
    content = content if kept is None else to_graph(file, kind, int8, kept)
    write_atomically(out, content)
    precision = "int8" if int8 else "float"
    return GraphReport(str(out), precision, len(content), file.card.terms, tally, drift, normalisation, faces)


def to_graph(file: ModelFile, kind: str, int8: bool, kept: list[int] | None = None) -> bytes:
    """A slim network as a "tflite" or "onnx" file."""
    with needing(f"exporting to {kind}", "onnx" if kind == "onnx" else "ai-edge-litert", kind):
        if kind == "onnx":
            from edge_align.converters.onnx_graph import to_onnx as convert
        else:
            from edge_align.converters.tflite import to_tflite as convert
    return convert(read_network(file), cut_card(file.card) if kept else file.card, int8, kept)


def _answers(aligners: list[Aligner], data: Sequence[Path], tally: Tally) -> np.ndarray:
    """(aligners, faces, landmarks, 2)"""

    def work(opened: OpenPicture) -> list[list[np.ndarray]]:
        boxes = [label.some_box for label in opened.labels] if opened.picture.has_labels else opened.boxes
        return [[each.align(opened.image, box) for each in aligners] for box in boxes]

    if data:
        data_sets = [find_pictures(source) for source in data]
        thin_evenly(data_sets, _CHECKED_PICTURES)
        found = [face for _, faces in each_picture(data_sets, work, tally, "Checking") for face in faces]
        if not found:
            raise EdgeAlignError(
                f"{', '.join(map(str, data))} gave no face to check the export on.{tally.why_so_few()}"
            )
    elif aligners[0].card.scheme == IBUG_68.name:
        random, portrait = np.random.default_rng(0), portraits()[0]
        warps = (
            warped_portrait(portrait, (300, 300), random.uniform(70, 180), random) for _ in range(_CHECKED_PICTURES)
        )
        found = [[each.align(image, box) for each in aligners] for image, box in warps]
    else:
        raise EdgeAlignError(
            f"the model marks {aligners[0].card.scheme} points, so it may not be for faces, and its int8 export cannot "
            "be checked on a portrait. Name a few of its pictures with --data."
        )
    return np.array(found).swapaxes(0, 1)
