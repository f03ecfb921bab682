"""What `distill` returns. The fields are also the keys of its JSON report."""

from dataclasses import dataclass, field

from edge_align.data.faces import Tally


@dataclass
class DistillReport:
    """Errors are means in %, over faces that the student did not learn from."""

    out: str
    picture: str  # Before and after.
    tally: Tally = field(default_factory=Tally)
    doubtful: list[str] = field(default_factory=list)  # Pictures with a face whose label was too uncertain to use.
    learnt_from: int = 0
    scored: int = 0
    against: str = "teacher"  # Or "holdout".
    normalisation: str = ""
    error_before: float = 0.0
    error_after: float = 0.0
    teacher_error: float | None = None  # With a holdout.
    improved: bool = False
    should_denoise: bool = False  # Whether the camera is so noisy that `denoise` would gain much.
    seconds: float = 0.0


@dataclass
class DetectorReport:
    """On faces and empty scenes that it did not learn from. Recall is in %, and false finds are for each picture."""

    out: str
    tally: Tally = field(default_factory=Tally)
    doubtful: list[str] = field(default_factory=list)
    learnt_from: int = 0
    scored: int = 0
    empty_scenes: int = 0
    recall_before: float = 0.0
    recall_after: float = 0.0
    false_finds_before: float | None = None
    false_finds_after: float | None = None
    improved: bool = False
    seconds: float = 0.0
