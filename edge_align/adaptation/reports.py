"""What `distill` returns. The fields are also the keys of its JSON report."""

from dataclasses import dataclass, field

from edge_align.data.faces import Tally


@dataclass
class Report:
    out: str
    tally: Tally = field(default_factory=Tally)
    doubtful: list[str] = field(default_factory=list)  # Pictures with a face whose label was too uncertain to use.
    learnt_from: int = 0
    scored: int = 0  # Faces that the student did not learn from.
    improved: bool = False
    seconds: float = 0.0


@dataclass
class DistillReport(Report):
    """A landmark model's. Errors are means, in %."""

    picture: str = ""  # Before and after.
    against: str = "teacher"  # Or "holdout".
    normalisation: str = ""
    error_before: float = 0.0
    error_after: float = 0.0
    teacher_error: float | None = None  # With a holdout.
    should_denoise: bool = False  # Whether the camera is so noisy that `denoise` would gain much.


@dataclass
class DetectorReport(Report):
    """A detector's. Recall is in %, and `false_finds_*` are the false positives per empty validation scene."""

    empty_scenes: int = 0
    recall_before: float = 0.0
    recall_after: float = 0.0
    false_finds_before: float | None = None
    false_finds_after: float | None = None
