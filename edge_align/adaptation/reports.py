"""What `distill` returns. The fields are also the keys of its JSON report."""

from dataclasses import dataclass, field

from edge_align.data.faces import Tally


@dataclass(kw_only=True)
class DetectorScores:
    detector_adapted: bool = False
    improved: bool = False  # Whether enough faces were scored to say that it, or the student, is better.
    empty_scenes: int = 0
    recall_before: float | None = None  # In % of the validation faces.
    recall_after: float | None = None
    false_finds_before: float | None = None  # Per empty validation scene, or with none, per validation picture.
    false_finds_after: float | None = None


@dataclass
class Report(DetectorScores):
    out: str
    tally: Tally = field(default_factory=Tally)
    doubtful: list[str] = field(default_factory=list)  # Pictures with a face whose label was too uncertain to use.
    learnt_from: int = 0
    scored: int = 0  # Faces that the student did not learn from.
    seconds: float = 0.0
    rotation: int = 0
    rounds: int = 1  # Of searching the pictures, each with the detector that the last one adapted.


@dataclass(frozen=True)
class Candidate:
    student: str
    error: float
    instructions: int  # An estimate, for one grey face on a Cortex-A9.


@dataclass
class DistillReport(Report):
    """A landmark model's. Errors are means, in %."""

    student: str = ""  # The name of the parent.
    candidates: list[Candidate] = field(default_factory=list)  # The students that were tried.
    picture: str = ""  # Before and after.
    against: str = "teacher"  # Or "holdout".
    own_labels: int = 0  # Of the faces that it learnt from, and then of those scored, how many a person labelled.
    own_scored: int = 0
    corrected_points: list[int] = field(default_factory=list)  # Those whose correction was carried over to all faces.
    normalisation: str = ""
    error_before: float = 0.0
    error_after: float = 0.0
    change_interval: tuple[float, float] | None = None  # At 95%, in % of `error_before`.
    teacher_error: float | None = None  # With a holdout.
    student_adapted: bool = False
    other_framing: bool = False  # Whether the given boxes are unlike our detector's, so that it learnt from both.
    denoises: bool = False
    should_denoise: bool = False  # Whether denoising would gain much, and was forbidden.


class DetectorReport(Report):
    """A detector's."""
