"""Training the three published networks until they stop gaining on validation faces, and measuring them.

python -m edge_align.benchmarks.published train DATA OUT, or measure DATA MODEL...
"""

import cmath
import copy
import json
import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import typer

from edge_align.benchmarks.faces import Sample, errors, labelled
from edge_align.benchmarks.report import markdown_table
from edge_align.benchmarks.suite import median_seconds
from edge_align.converters.complete_faces import link_pictures
from edge_align.converters.npz_labels import link_labelled_folder
from edge_align.data.boxes import BOXES_FILE, BoxRow, read_boxes
from edge_align.data.images import resample
from edge_align.evaluation.evaluating import evaluate_model
from edge_align.files import write_atomically
from edge_align.runtime.aligner import Aligner
from edge_align.runtime.frames import as_complex, as_points
from edge_align.runtime.graph_aligner import GraphAligner
from edge_align.runtime.loading import load, model_path
from edge_align.training.allocator import keep_freed_memory
from edge_align.training.networks.settings import NetworkOptions, checkpoint_path
from edge_align.training.training import train_model

FIRST_EFFORTS = {"dsn": 4, "dsn-stn": 2, "dsn-cascade": 2}
_LEAST_GAIN = 0.01  # Of the validation error, for twice the samples.
_VALIDATION_ONE_IN, _TIMED_FACES, _ROLLS = 12, 30, (15, 30, 45, 60, 75, 90)
_CREDIT = (
    "Faces of 300W's training set (AFW, LFPW, HELEN), with the iBUG group's points",
    "7,813 model-labelled faces from Faces in the Wild (Berg et al.)",
)


app = typer.Typer(add_completion=False)


@app.command()
def train(data: Path, out: Path) -> None:
    """Train dsn, dsn-stn and dsn-cascade into OUT/best/KIND.eam. Run it again to resume."""
    make_splits(data, out / "data")
    for kind, effort in FIRST_EFFORTS.items():
        record = out / f"{kind}.json"
        history: dict[str, float] = json.loads(record.read_text()) if record.exists() else {}
        while len(earlier := list(history.values())) < 2 or earlier[-1] < (1 - _LEAST_GAIN) * earlier[-2]:
            # Each leg resumes from the last one's checkpoint, with a schedule twice as long.
            leg = effort * 2 ** len(history)
            error = _train_leg(kind, leg, out)
            if error < min(earlier, default=np.inf):
                write_atomically(out / f"best/{kind}.eam", (out / f"{kind}.eam").read_bytes())
            history[f"{leg:g}"] = error
            write_atomically(record, json.dumps(history).encode())
            print(f"{kind} at effort {leg:g}: validation error {error:.3f}", flush=True)


def _train_leg(kind: str, effort: float, out: Path) -> float:
    model = out / f"{kind}.eam"
    options = NetworkOptions(
        start=() if kind == "dsn" else (str(checkpoint_path(out.resolve() / "dsn.eam")),),
        freeze=("regressor",) if kind == "dsn-cascade" else (),
        resume=checkpoint_path(model).exists(),
    )
    sources = [*[out / "data/300w-train"] * 3, out / "data/wild"]
    train_model(kind, sources, model, effort, kind, credit=_CREDIT, options=options)
    (score,) = evaluate_model(load(model), [out / "data/validation"]).sets.values()
    error = score.error["inter-ocular"]
    assert error is not None  # 300W labels every point.
    return error


def make_splits(data: Path, out: Path) -> None:
    """Make the folders `300w-train`, `validation` and `wild` in `out`, of links, unless that has been done."""
    if out.exists():
        return
    rows = read_boxes(data / "300w/train" / BOXES_FILE)
    out.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=out.parent) as scratch:
        made = Path(scratch, out.name)
        _link(data / "300w/train", [row for row in rows if not _is_validation(row.image)], made / "300w-train")
        _link(data / "300w/train", [row for row in rows if _is_validation(row.image)], made / "validation")
        link_labelled_folder(data / "wild-labels.npz", data / "wild", made / "wild")
        made.rename(out)


def _is_validation(name: str) -> bool:
    """AFW's and HELEN's names end in a count within one photo or album, whose faces belong on one side."""
    album = name if name.startswith("lfpw") else name.rpartition("_")[0]
    return zlib.crc32(album.encode()) % _VALIDATION_ONE_IN == 0


def _link(source: Path, rows: list[BoxRow], out: Path) -> None:
    link_pictures(source, rows, out)
    for path in ((source / row.image).with_suffix(".pts") for row in rows):
        (out / path.name).symlink_to(path.resolve())


@app.command()
def measure(data: Path, models: list[str]) -> None:
    """Print each model's error on 300W, upright and rolled, and its time."""
    common = labelled(data / "300w/common", grey=False)
    full = common + labelled(data / "300w/challenging", grey=False)
    rows = [["Model", "common", "challenging", "full", *(f"{roll}°" for roll in _ROLLS), "ms", "MB", "full, run once"]]
    for model in models:
        aligner = load(model)
        by_roll = [errors_at_roll(aligner, full, roll) for roll in (0, *_ROLLS)]
        means = [each.mean() for each in (*np.split(by_roll[0], [len(common)]), *by_roll)]
        milliseconds = 1e3 * median_seconds(aligner.align, [face[:2] for face in common[:_TIMED_FACES]])
        cells = [*means, milliseconds, model_path(model).stat().st_size / 1e6, _error_in_one_run(aligner, full)]
        rows.append([f"`{aligner.card.name}`", *(f"{cell:.2f}" for cell in cells)])
    print(markdown_table(rows))


def _error_in_one_run(aligner: Aligner, faces: Sequence[Sample]) -> float:
    """Return the error with no second pass and no mirrored crop."""
    if isinstance(aligner := copy.copy(aligner), GraphAligner):
        aligner.convention = replace(aligner.convention, passes=1, mirror=None)
    return float(errors_at_roll(aligner, faces, 0).mean())


def errors_at_roll(aligner: Aligner, faces: Sequence[Sample], degrees: float) -> np.ndarray:
    """Return each face's error with its picture rotated about the box's centre, in alternate directions."""
    found = []
    for index, (image, box, _) in enumerate(faces):
        centre, step = complex(*(box[:2] + box[2:] / 2)), cmath.rect(1, np.radians(degrees) * (-1) ** index)
        rolled = resample(image, centre - step * centre, step, image.shape[1::-1], extend=True)
        found.append(as_points(centre + step * (as_complex(aligner.align(rolled, box)) - centre)))
    return errors(found, faces)


if __name__ == "__main__":
    keep_freed_memory()
    app()
