"""Error and faces found on 300W common, by apparent skin tone and age.

python -m edge_align.benchmarks.groups DATA [MODEL]...

`groups.csv` is model-labelled: a vision-language model judged each face from a crop.
"""

import csv
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from scipy.stats import sem

from edge_align import find_faces
from edge_align.benchmarks.faces import Sample, errors, labelled
from edge_align.benchmarks.report import markdown_table
from edge_align.data.boxes import same_face
from edge_align.data.pictures import find_pictures
from edge_align.runtime.aligner import Aligner
from edge_align.runtime.loading import DEFAULT_MODEL, load_aligner

GROUPS = {"skin tone": ("light", "medium", "dark"), "age": ("child", "adult", "older adult")}


def members(folder: Path) -> dict[str, np.ndarray]:
    """Return each group's mask over the folder's pictures, of which each has one labelled face."""
    with Path(__file__).with_name("groups.csv").open(encoding="utf-8") as file:
        rows = {row["image"]: row for row in csv.DictReader(file)}
    in_order = [rows[picture.name] for picture in find_pictures(folder).pictures]
    return {
        group: np.array([row[column] == group for row in in_order])
        for column, groups in GROUPS.items()
        for group in groups
    }


def is_found(aligner: Aligner, face: Sample) -> bool:
    found = find_faces(face.image, aligner, eyes=False)
    return same_face(face.box, [np.array(each.box) for each in found]) is not None


def main(data: Path, models: Annotated[list[str] | None, typer.Argument()] = None) -> None:
    faces, masks = labelled(data / "300w/common"), members(data / "300w/common")
    rows = [["", *masks], ["Faces", *(str(mask.sum()) for mask in masks.values())]]
    for at, aligner in enumerate(map(load_aligner, models or [DEFAULT_MODEL])):
        if at == 0:
            found = np.array([is_found(aligner, face) for face in faces])
            rows.append(["Found", *(f"{found[mask].mean():.1%}" for mask in masks.values())])
        own = errors([aligner.align(image, box) for image, box, _ in faces], faces)
        cells = (f"{own[mask].mean():.2f} ± {1.96 * sem(own[mask]):.2f}" for mask in masks.values())
        rows.append([f"`{aligner.card.name}`", *cells])
    print(markdown_table(rows))


if __name__ == "__main__":
    typer.run(main)
