"""From a user's pictures and videos to faces with the teacher's labels: a training set and a validation set."""

from collections import defaultdict
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby
from pathlib import Path

import numpy as np

from edge_align.adaptation.frame_selection import ClipOptions, find_videos
from edge_align.adaptation.frame_storage import FrameStore, part_of_clip, source_of
from edge_align.adaptation.upright import Upright
from edge_align.adaptation.validation import validation_names
from edge_align.data.detection import Finder
from edge_align.data.faces import Label, OpenPicture, Tally, each_picture
from edge_align.data.pictures import DataSet, Picture, find_pictures, thin_evenly
from edge_align.data.video.frame import upright
from edge_align.errors import EdgeAlignError
from edge_align.evaluation.scoring import check_landmarks
from edge_align.runtime.card import Card
from edge_align.runtime.frames import as_complex, as_points
from edge_align.runtime.model_file import ModelFile
from edge_align.training.examples import Example, Shrinking, make_example
from edge_align.training.labelled_data import LabelledData
from edge_align.training.provenance import terms_of

_MOST_OWN_COPIES = 5  # Of a person's label, for one of the teacher's.
_SCARCE = 1 / 3  # Of a folder's faces.


@dataclass(frozen=True)
class LabelledFace:
    picture: Picture
    label: Label
    example: Example
    data_set: int
    rotation: int = 0  # The label is in the picture's own pixels, and the example is upright.
    completed_by: str | None = None  # The teacher that filled in a partial label.

    @property
    def is_own(self) -> bool:
        return self.label.teacher is None

    @property
    def is_complete(self) -> bool:
        return not np.isnan(self.label.points).any()

    @property
    def has_users_box(self) -> bool:
        return bool(self.picture.rows) and not part_of_clip(self.picture.path)

    def with_points(self, points: np.ndarray) -> "LabelledFace":
        """Return the face with other points, given in the picture's pixels."""
        box, own = self.label.some_box, self.example.box
        x_axis = 1j ** (self.rotation // 90) * own[2:].sum() / box[2:].sum()
        in_patch = as_points(as_complex(points - box[:2] - box[2:] / 2) * x_axis) + own[:2] + own[2:] / 2
        label, example = replace(self.label, points=points, box=box), replace(self.example, points=in_patch)
        return replace(self, label=label, example=example)


@dataclass
class Collection:
    tally: Tally
    training: list[LabelledFace] = field(default_factory=list)
    validation: list[LabelledFace] = field(default_factory=list)
    uncertain: list[str] = field(default_factory=list)  # Pictures with a face that was left out.

    def __len__(self) -> int:
        return len(self.training) + len(self.validation)

    @property
    def terms(self) -> list[str]:
        return [term for face in self.training + self.validation for term in face.label.terms]

    def by_data_set(self) -> list[list[Example]]:
        """Return the training set's examples, in a list for each data set. People's labels are repeated."""
        own = sum(face.is_own for face in self.training)
        copies = int(np.clip((len(self.training) - own) // max(own, 1), 1, _MOST_OWN_COPIES))
        folders: dict[int, list[Example]] = defaultdict(list)
        for face in self.training:
            folders[face.data_set] += [face.example] * (copies if face.is_own else 1)
        return list(folders.values())

    def card(self, parent: ModelFile, base: LabelledData | None = None) -> Card:
        """Return the card of a model that has learnt these faces."""
        teachers = dict.fromkeys(filter(None, (face.label.teacher or face.completed_by for face in self.training)))
        by_model = sum(not face.is_own for face in self.training)
        data = f"{len(self.training):,} faces from its user's pictures, {by_model:,} of them model-labelled"
        return replace(
            parent.card,
            name=f"adapted {parent.card.kind}",
            training_data=(*parent.card.training_data, *(base.descriptions if base else ()), data),
            terms=tuple(dict.fromkeys((*parent.card.terms, *self.terms, *(base.terms if base else ())))),
            teacher=", ".join(teachers) or None,
            parent=parent.card.identity(parent.checksum),
        )


def find_data(
    sources: Sequence[Path], store: FrameStore, options: ClipOptions, limit: int | None, tally: Tally
) -> list[DataSet]:
    """Frames chosen from videos go into `store`, unless `label` has chosen them already."""
    videos = {source: find_videos(source, options.raw) for source in sources}
    every_video = list({path.resolve(): path for some in videos.values() for path in some}.values())
    data_sets = [find_pictures(source, videos=some) for source, some in videos.items() if source not in some]
    folders = {each.path.parents[1] for data in data_sets for each in data.pictures if part_of_clip(each.path)}
    written = set(map(source_of, folders))
    if fresh := [path for path in every_video if path.resolve() not in written]:
        options = replace(options, frames=-(-limit // len(fresh))) if limit else options
        data_sets.append(store.add(fresh, options, tally))
    # Those with no pictures are read no further, so what was passed over in them is noted here.
    tally.skipped += [problem for data in data_sets if not data.pictures for problem in data.problems]
    if not any(data.pictures for data in data_sets):
        raise EdgeAlignError(f"{', '.join(map(str, sources))} gave no frame with a face.{tally.why_so_few()}")
    return [data for data in data_sets if data.pictures]


def choose_pictures(data_sets: list[DataSet], held_out: Container[Picture], limit: int | None) -> None:
    """Drop pictures named twice or held out, then thin the rest down to the limit."""
    seen: set[Path] = set()
    # A label folder goes first, so that its corrections count when its pictures are named too.
    for data in sorted(data_sets, key=lambda data: data.pictures[0].journal is None):
        data.pictures = [each for each in data.pictures if each.path.resolve() not in seen and each not in held_out]
        seen |= {each.path.resolve() for each in data.pictures}
    if not any(data.pictures for data in data_sets):
        raise EdgeAlignError(
            "every picture is in the holdout too, which leaves none to learn from. Keep the two apart."
        )
    thin_evenly(data_sets, limit)


def collect(
    data_sets: list[DataSet],
    labels_of: Callable[[OpenPicture], list[Label]],
    finder: Finder,
    landmarks: int | None,
    shrinking: Shrinking,
    tally: Tally,
) -> Collection:
    """Label every picture, and split off a validation set. Without `landmarks`, any number will do."""

    def work(data_set: int, opened: OpenPicture) -> list[LabelledFace]:
        source = data_sets[data_set].source
        labels = [replace(each, terms=terms_of(source, opened.picture, each)) for each in labels_of(opened)]
        for label in labels:
            check_landmarks(opened, label, landmarks or len(label.points))
        rotation = opened.finder.rotation
        view, image = Upright(rotation, opened.image.shape), upright(opened.image, rotation)
        labels = [view.boxed(each) for each in labels]
        examples = (
            make_example(image, view.box(each.some_box), view.points(each.points), shrinking) for each in labels
        )
        return [LabelledFace(opened.picture, *pair, data_set, rotation) for pair in zip(labels, examples, strict=True)]

    result, faces = Collection(tally), list[LabelledFace]()
    for index, data in enumerate(data_sets):
        for picture, found in each_picture([data], partial(work, index), tally, f"Labelling {data.name}", finder):
            if not found:
                tally.no_face.append(str(picture.path))
            result.uncertain += [str(picture.path) for face in found if face.label.uncertain]
            faces += [face for face in found if not face.label.uncertain]
    validating = _validation_pictures(faces)
    for face in faces:
        (result.validation if face.picture.path in validating else result.training).append(face)
    return result


def _validation_pictures(faces: Sequence[LabelledFace]) -> set[Path]:
    """While people's labels are few, they are worth more for training than for scoring."""
    eligible, chosen = list[Path](), set[Path]()
    for _, group in groupby(faces, lambda face: face.data_set):
        some = list(group)
        own = [face.picture.path for face in some if face.is_own]
        scarce = set(own) if len(own) < _SCARCE * len(some) else set()
        paths = {face.picture.name: face.picture.path for face in some if face.picture.path not in scarce}
        chosen |= {paths[name] for name in validation_names(list(paths))}
        eligible += paths.values()
    if not chosen:  # Each folder was too small to spare any.
        chosen = set(map(Path, validation_names([path.as_posix() for path in eligible])))
    # Neighbouring frames are nearly the same picture, so a stretch of a clip is chosen whole.
    stretches = set(map(part_of_clip, chosen)) - {None}
    return chosen | {path for path in eligible if part_of_clip(path) in stretches}
