"""Aligning every face in some pictures, and writing the points and drawings."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from edge_align.data.detection import DEFAULT_FINDER, Finder
from edge_align.data.faces import OpenPicture, Tally, each_picture
from edge_align.data.images import write_image
from edge_align.data.journal import Journal
from edge_align.data.pictures import DataSet, Picture, find_all_pictures
from edge_align.data.pts import format_pts
from edge_align.data.schemes import scheme_named
from edge_align.errors import EdgeAlignError
from edge_align.evaluation.drawing import GREEN, draw_points, in_colour
from edge_align.evaluation.tracking import named_numbers
from edge_align.files import check_output, write_atomically
from edge_align.runtime.aligner import Aligner

_MARK = ".aligned"


@dataclass(frozen=True)
class AlignedFace:
    image: str
    box: list[float]
    points: list[list[float]]
    pts: str | None
    confidence: float
    pose: dict[str, float | None]


@dataclass
class AlignReport:
    faces: list[AlignedFace] = field(default_factory=list)
    tally: Tally = field(default_factory=Tally)


def align_pictures(
    aligner: Aligner, sources: Sequence[Path], out: Path | None, draw: bool, finder: Finder = DEFAULT_FINDER
) -> AlignReport:
    report = AlignReport()
    data_sets = find_all_pictures(sources, report.tally.skipped)
    folders = {} if out is None else _output_folders(data_sets, out)
    scheme = scheme_named(aligner.card.scheme)

    def work(opened: OpenPicture) -> list[AlignedFace]:
        picture, folder = opened.picture, folders.get(opened.picture.path)
        # Nothing checks these finds, as the teacher's doubt does for labels, so the detector must be sure.
        boxes = opened.boxes if picture.rows else finder.find(opened.image, sure=True)
        faces = [aligner.measure(opened.image, box) for box in boxes]
        shapes = [face.points for face in faces]
        files = [folder / picture.pts_name(face) if folder else None for face in range(len(shapes))]
        for points, file in zip(shapes, files, strict=True):
            if file:
                write_atomically(file, format_pts(points).encode())
        if draw and folder and shapes:
            canvas = in_colour(opened.image)
            for points in shapes:
                draw_points(canvas, points, scheme, GREEN)
            write_image(folder / f"{picture.stem}.drawn.jpg", canvas)
        return [
            AlignedFace(
                str(picture.path),
                _rounded(box),
                _rounded(face.points),
                str(file) if file else None,
                round(face.confidence, 3),
                named_numbers(face.pose, 2),
            )
            for box, face, file in zip(boxes, faces, files, strict=True)
        ]

    read = 0
    for picture, faces in each_picture(data_sets, work, report.tally, "Aligning", finder):
        read += 1
        report.faces += faces
        report.tally.no_face += [] if faces else [str(picture.path)]
    if not read:
        raise EdgeAlignError(
            report.tally.skipped[-1]
            if report.tally.pictures <= 1
            else f"no picture could be aligned.{report.tally.why_so_few()}"
        )
    return report


def _rounded(numbers: np.ndarray) -> list:
    return numbers.astype(float).round(3).tolist()


def _output_folders(data_sets: list[DataSet], out: Path) -> dict[Path, Path]:
    """Where each picture's files go: as in its input, under the input's name where there are several folders."""
    check_output(out / "any.pts")
    several = sum(data.source.is_dir() for data in data_sets) > 1
    folders: dict[Path, Path] = {}
    claimed: dict[Path, Picture] = {}
    for data in data_sets:
        for picture in data.pictures:
            folder = (out / (data.name if several and data.source.is_dir() else "") / picture.name).parent
            other = claimed.setdefault(folder / picture.stem, picture)
            if other.path != picture.path:
                raise EdgeAlignError(
                    f"{picture.path} and {other.path} would share one output. Align them in separate runs."
                )
            folders[picture.path] = folder
    homes = {path.parent.resolve() for path in folders}
    for folder in {each.resolve() for each in folders.values()}:
        # There our answers would overwrite labels, or later pass for them.
        others_files = not (out / _MARK).exists() and any(path.suffix.lower() == ".pts" for path in folder.glob("*"))
        if folder in homes or others_files or any(map(Journal.is_in, (folder, *folder.parents))):
            raise EdgeAlignError(f"{folder} holds the input pictures, or labels. Choose another --out.")
    if folders:
        write_atomically(out / _MARK, b"`edge-align align` wrote the .pts files here, and may replace them.\n")
    return folders
