"""`export` to TFLite and ONNX. An int8 file is written only once it has been measured against the float model."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import NamedTuple, TypeGuard

import numpy as np

from edge_align.converters.cutting import chosen_landmarks, cut_card
from edge_align.converters.detector_graphs import box_drift, detector_graphs
from edge_align.converters.network_file import read_network
from edge_align.converters.notice import all_terms, notice
from edge_align.data.faces import OpenPicture, Tally, each_picture
from edge_align.data.pictures import find_pictures, thin_evenly
from edge_align.data.portraits import portraits, warped_portrait
from edge_align.data.schemes import IBUG_68, scheme_named
from edge_align.errors import EdgeAlignError, needing
from edge_align.evaluation.metrics import usual_errors
from edge_align.files import PathLike, check_output, write_together
from edge_align.kernels.layout import BOX_WIDTH, CENTRE_DOWN, EYE_FRAME_SCALE, Engine, Tag
from edge_align.runtime.aligner import Aligner
from edge_align.runtime.face import EYES
from edge_align.runtime.loading import load_aligner, model_path, open_file, open_graph
from edge_align.runtime.model_file import ModelFile

MOST_DRIFT = 0.6  # A drift that is independent of an error of 3.6 adds 0.05 to it.
_CHECKED_PICTURES = 100

Drift = Callable[[np.ndarray, np.ndarray], float]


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
    beside: tuple[str, ...] = ()  # The other files that were written.
    rotation: int = 0  # Of the camera that it was adapted to.
    left_out: tuple[str, ...] = ()  # The networks that the model carries, but that cannot be exported again.
    stale: tuple[str, ...] = ()  # Files beside it that are named as its own networks would be, but are another's.


class _Quantised(NamedTuple):
    contents: list[bytes]  # A graph for each network.
    normalisation: str
    drifts: list[float]  # For each face.


def export_graph(
    model: PathLike,
    kind: str,
    out: Path,
    int8: bool | None = None,
    data: Sequence[Path] = (),
    most_drift: float | None = None,
    landmarks: str | None = None,
) -> GraphReport:
    """`kind` is "tflite" or "onnx". The default is int8, whose drift is measured on `data` or on a portrait.

    The detector and the eye network that the model carries are written beside it.
    """
    file, tally = open_file(model), Tally()
    check_output(out, [model_path(model)], (f".{kind}",))
    _refuse_unexportable(file, model, kind, landmarks, int8 is not None or bool(data) or most_drift is not None)
    kept = None if landmarks is None else chosen_landmarks(file, landmarks)
    carried = {f".detector{out.suffix}": file.own_detector, f".eyes{out.suffix}": file.own_eyes}
    parts = {out: file} | {out.with_suffix(suffix): part for suffix, part in carried.items() if _has_floats(part)}
    left_out = tuple(part.card.name for part in carried.values() if part and not _has_floats(part))
    precision = "unchanged" if file.engine == Engine.ONNX else "float" if int8 is False else "int8"

    limit = MOST_DRIFT if most_drift is None else most_drift
    checked = {
        path: _quantised(part, kind, data, limit, tally if part is file else Tally())
        for path, part in parts.items()
        if precision == "int8"
    }
    files: dict[Path, bytes] = {}
    for path, part in parts.items():
        if kept and part is file:
            graphs = [to_graph(file, kind, bool(checked), kept)]
        else:
            graphs = checked[path].contents if checked else _graphs(part, kind, int8=False)
        files |= _named(path, graphs, kind)
    cards = [part.card for part in parts.values()]
    files[out.with_name(f"{out.name}.NOTICE")] = notice(cards)
    for path in files:
        check_output(path, [model_path(model)])
    write_together(files)

    beside = tuple(map(str, files))[1:]
    stale = tuple(str(path) for path in map(out.with_suffix, carried) if path not in files and path.exists())
    report = GraphReport(
        str(out), precision, len(files[out]), all_terms(cards), tally, beside=beside, rotation=file.card.rotation,
        left_out=left_out, stale=stale,
    )  # fmt: skip
    if own := checked.get(out):
        return replace(report, drift=fmean(own.drifts), normalisation=own.normalisation, faces=len(own.drifts))
    return report


def _has_floats(file: ModelFile | None) -> TypeGuard[ModelFile]:
    """A network that came from a C export has lost the float weights that a graph is made from."""
    return bool(file and file.section(Tag.WEIGHT_RESIDUALS))


def _refuse_unexportable(file: ModelFile, model: PathLike, kind: str, landmarks: str | None, quantising: bool) -> None:
    if file.engine == Engine.TREES or file.is_refined:
        raise EdgeAlignError(
            f"{model} is of kind {file.card.kind}, which exports only to C. Use --format c, or a slim network."
        )
    if file.engine == Engine.ONNX and (kind != "onnx" or landmarks is not None):
        raise EdgeAlignError(f"{model} is a {file.card.kind}, which exports only to ONNX, whole. Use a slim network.")
    if file.engine == Engine.ONNX and quantising:
        raise EdgeAlignError(
            f"{model} is a {file.card.kind}, which is exported in the precision that it is stored in. "
            "Leave out --precision, --data and --max-drift."
        )
    if landmarks is not None and file.card.kind in (EYES, "detector"):
        raise EdgeAlignError(f"{model} is of kind {file.card.kind}, which is exported whole. Leave out --landmarks.")


def _quantised(file: ModelFile, kind: str, data: Sequence[Path], most_drift: float, tally: Tally) -> _Quantised:
    contents = _graphs(file, kind, int8=True)
    normalisation, drift_of = _check(file, kind, contents, _graphs(file, kind, int8=False))
    drifts = _on_faces(drift_of, file, data, tally)
    if not (drift := fmean(drifts)) <= most_drift:
        raise EdgeAlignError(
            f"int8 moves the points of {file.card.name} by {drift:.2f}% ({normalisation}), over the limit of "
            f"{most_drift:g}, so nothing was written. Use --precision float, or raise --max-drift."
        )
    return _Quantised(contents, normalisation, drifts)


def _named(path: Path, graphs: list[bytes], kind: str) -> dict[Path, bytes]:
    """A detector has a second graph, and a TFLite file's attachments are also written alone."""
    files = dict(zip((path, path.with_suffix(f".refinement{path.suffix}")), graphs, strict=False))
    if kind == "tflite":
        from edge_align.converters.tflite import attachments_alone

        files |= {each.with_suffix(".decoder.zip"): attachments_alone(content) for each, content in files.items()}
    return files


def _graphs(file: ModelFile, kind: str, int8: bool) -> list[bytes]:
    with needing(f"exporting to {kind}", "onnx" if kind == "onnx" else "ai-edge-litert", kind):
        if file.engine == Engine.ONNX:
            from edge_align.converters.onnx_graph import with_card

            return [with_card(file.section(Tag.GRAPH), file.card)]
        return detector_graphs(file, kind, int8) if file.engine == Engine.DETECTOR else [to_graph(file, kind, int8)]


def to_graph(file: ModelFile, kind: str, int8: bool, kept: list[int] | None = None) -> bytes:
    """A slim network as a "tflite" or "onnx" file."""
    with needing(f"exporting to {kind}", "onnx" if kind == "onnx" else "ai-edge-litert", kind):
        if kind == "onnx":
            from edge_align.converters.onnx_graph import to_onnx as convert
        else:
            from edge_align.converters.tflite import to_tflite as convert
    return convert(read_network(file), cut_card(file.card) if kept else file.card, int8, kept)


def _check(file: ModelFile, kind: str, exported: list[bytes], exact: list[bytes]) -> tuple[str, Drift]:
    """Return what drift is a percentage of, and a function that gives it for an image and a face's box."""
    if file.engine == Engine.DETECTOR:
        return "box", box_drift(exported, exact, kind)
    aligners, scheme = (
        [open_graph(each, f".{kind}", file.origin) for (each,) in (exported, exact)],
        scheme_named(file.card.scheme),
    )
    if file.card.kind == EYES:
        return "inter-ocular", partial(_eye_drift, aligners, load_aligner(None))

    def drift(image: np.ndarray, box: np.ndarray) -> float:
        found, wanted = (each.align(image, box)[None] for each in aligners)
        return float(usual_errors(found, wanted, scheme)[1][0])

    mean = read_network(file).decoder.mean[None]
    return usual_errors(mean, mean, scheme)[0], drift


def _eye_drift(aligners: Sequence[Aligner], whole_face: Aligner, image: np.ndarray, box: np.ndarray) -> float:
    points = whole_face.align(image, box)
    (x, y), left_eye = points[[36, 39]].mean(0), points[[42, 45]].mean(0)
    side = math.dist((x, y), left_eye) * EYE_FRAME_SCALE * BOX_WIDTH
    found, wanted = (each.align(image, (x - side / 2, y - CENTRE_DOWN * side, side, side)) for each in aligners)
    return float(100 * np.linalg.norm(found - wanted, axis=1).mean() / math.dist(points[36], points[45]))


def _on_faces(drift: Drift, file: ModelFile, data: Sequence[Path], tally: Tally) -> list[float]:
    def work(opened: OpenPicture) -> list[float]:
        boxes = [label.some_box for label in opened.labels] if opened.picture.has_labels else opened.boxes
        return [drift(opened.image, box) for box in boxes]

    if data:
        data_sets = [find_pictures(source) for source in data]
        thin_evenly(data_sets, _CHECKED_PICTURES)
        if found := [face for _, faces in each_picture(data_sets, work, tally, "Checking") for face in faces]:
            return found
        raise EdgeAlignError(f"{', '.join(map(str, data))} gave no face to check the export on.{tally.why_so_few()}")
    if file.card.scheme != IBUG_68.name and file.card.kind not in (EYES, "detector"):
        raise EdgeAlignError(
            f"the model marks {file.card.scheme} points, so it may not be for faces, and its int8 export cannot "
            "be checked on a portrait. Name a few of its pictures with --data."
        )
    random, portrait = np.random.default_rng(0), portraits()[0]
    return [
        drift(*warped_portrait(portrait, (300, 300), random.uniform(70, 180), random)) for _ in range(_CHECKED_PICTURES)
    ]
