"""The teacher: any accurate model, asked twice about each face so that its uncertainty can be measured."""

import os
import pkgutil
import re
import threading
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

import cv2
import numpy as np

from edge_align.adaptation.upright import Upright
from edge_align.data.faces import Label
from edge_align.data.pts import checked_points
from edge_align.data.schemes import recognise_scheme, scheme_named
from edge_align.data.video.frame import upright
from edge_align.errors import EdgeAlignError
from edge_align.files import PathLike
from edge_align.runtime.aligner import Aligner
from edge_align.runtime.loading import DEFAULT_MODEL, load_aligner

_LIMIT = 2.0  # Of the uncertainty. A label above it is not learnt from until a user corrects it.
_SURE = 0.9  # Most faces in ordinary light are under it.
_HANDICAP = 1.2  # On the negative's uncertainty, as a second try gives a non-face a second chance.

# On something that is no face, a model's answer follows the box, so moving the box exposes it.
_BOX_SHIFT = 0.05
# The bundled `dan` has not learnt profiles. It marks a head that is turned further as if it were at this yaw.
_FRONTAL_TEACHER, _MOST_YAW = "dan", 45


class Aligns(Protocol):
    def align(self, image: np.ndarray, box: Any) -> np.ndarray: ...


@dataclass(frozen=True)
class Teacher:
    model: Aligns
    identity: str
    terms: tuple[str, ...]
    scheme: str | None  # Unknown for a plug-in.
    aligner: Aligner | None = None  # The model itself, if it is one of ours.
    rotation: int = 0  # What sets the pictures upright.
    for_profiles: Aligner | None = None  # It labels the heads that are turned too far for `model`.

    def label(self, image: np.ndarray, box: np.ndarray) -> Label:
        """Where the teacher is unsure, it is asked about the negative too, which on some sensors looks more usual."""
        if self.rotation:
            view = Upright(self.rotation, image.shape)
            label = replace(self, rotation=0).label(upright(image, self.rotation), view.box(box))
            return replace(label, points=view.back(label.points), box=box)
        if self.for_profiles:
            face = self.for_profiles.measure(image, box)
            if abs(face.pose.yaw) > _MOST_YAW and face.confidence > 0.5:
                return replace(self, model=self.for_profiles, for_profiles=None).label(image, box)
        points, uncertainty = self._ask_twice(image, box)
        if uncertainty > _SURE:
            with suppress(EdgeAlignError):  # A plug-in may refuse a negative.
                other, others = self._ask_twice(255 - image, box)
                share = uncertainty**4 / (uncertainty**4 + (_HANDICAP * others) ** 4)
                points, uncertainty = points + share * (other - points), min(uncertainty, _HANDICAP * others)
        return Label(points, box, None, self.identity, self.terms, uncertainty, uncertainty > _LIMIT)

    def _ask_twice(self, image: np.ndarray, box: np.ndarray) -> tuple[np.ndarray, float]:
        """Average two answers, one for the mirrored picture. The uncertainty is their distance, in % of the box."""
        first = self._ask(image, box)
        scheme = scheme_named(self.scheme) if self.scheme else recognise_scheme(first[None])
        inwards = np.where(2 * box[:2] + box[2:] < image.shape[1::-1], 1, -1)
        shifted = np.concatenate([box[:2] + _BOX_SHIFT * inwards * box[2:], box[2:]])
        if scheme.mirror is None:
            second = self._ask(image, shifted)
        else:
            width = image.shape[1]
            second = self._ask(cv2.flip(image, 1), np.array([width - 1 - shifted[0] - shifted[2], *shifted[1:]]))
            second = scheme.flipped(second, width)
        return (first + second) / 2, float(100 * np.linalg.norm(first - second, axis=1).mean() / box[2:].max())

    def _ask(self, image: np.ndarray, box: np.ndarray) -> np.ndarray:
        points = np.asarray(self.model.align(image, tuple(box.tolist())), float)
        if points.ndim != 2 or points.shape[1] != 2:
            raise EdgeAlignError(f"the teacher {self.identity} answered with shape {points.shape}, not (landmarks, 2).")
        return checked_points(points, f"the answer of the teacher {self.identity}")


class _PlugIn:
    """A user's teacher, which may not expect to be called from several threads."""

    def __init__(self, model: Aligns) -> None:
        self._model, self._lock = model, threading.Lock()

    def align(self, image: np.ndarray, box: Any) -> np.ndarray:
        with self._lock:
            try:
                return np.asarray(self._model.align(image, box), float)
            except Exception as error:  # It is the user's code, and one picture must not end the run.
                raise EdgeAlignError(f"the teacher failed: {error!r}.") from error


def find_teacher(teacher: PathLike | Aligns) -> Teacher:
    """Open a teacher from a bundled name, a file, `module:name`, or an object with `align(image, box)`."""
    name = type(teacher).__name__
    if isinstance(teacher, str) and re.fullmatch(r"[\w.]{2,}:[\w.]+", teacher) and not Path(teacher).exists():
        name, model = teacher, _import_plug_in(teacher)
    else:
        model = load_aligner(teacher) if isinstance(teacher, str | os.PathLike) else teacher
    if isinstance(model, Aligner):
        helper = load_aligner(DEFAULT_MODEL) if teacher == _FRONTAL_TEACHER else None
        all_terms = tuple(dict.fromkeys(model.card.terms + (helper.card.terms if helper else ())))
        return Teacher(model, model.identity, all_terms, model.card.scheme, model, for_profiles=helper)
    if not callable(getattr(model, "align", None)):
        raise EdgeAlignError(f"the teacher {name} has no method align(image, box).")
    terms = getattr(model, "terms", f"The terms of its teacher, {name}, apply to it.")
    return Teacher(_PlugIn(model), name, (terms,) if isinstance(terms, str) else tuple(terms), None)


def _import_plug_in(name: str) -> Any:
    try:
        found = pkgutil.resolve_name(name)
        return found() if isinstance(found, type) else found
    except Exception as error:
        raise EdgeAlignError(f"the teacher {name} cannot be loaded ({error!r}). Check it, and PYTHONPATH.") from error
