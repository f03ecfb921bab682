"""The study's results, by the sets of faces that its tables speak of."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from edge_align.benchmarks.study.faces import CHALLENGING, COMMON, TESTS
from edge_align.benchmarks.study.plan import Trial
from edge_align.benchmarks.study.running import Errors
from edge_align.evaluation.metrics import FAILURE_LIMIT

FULL = "300w/full"
SUBSETS = {domain: f"{domain}, subset" for domain in TESTS}
PICKS_THE_SUBSETS = Trial("lbf")


class Scores:
    """Each trial's per-face errors, by set of faces. The trial None is the teacher."""

    def __init__(self, errors: Mapping[Trial | None, Errors]) -> None:
        picked = {
            domain: (errors[PICKS_THE_SUBSETS][name] > FAILURE_LIMIT) & (errors[None][name] <= FAILURE_LIMIT)
            for domain, name in TESTS.items()
        }
        self._errors = {
            trial: found
            | {FULL: np.concatenate([found[COMMON], found[CHALLENGING]])}
            | {SUBSETS[domain]: found[name][picked[domain]] for domain, name in TESTS.items()}
            for trial, found in errors.items()
        }
        self.kinds = list(dict.fromkeys(trial.kind for trial in errors if trial))

    def __contains__(self, trial: Trial) -> bool:
        return trial in self._errors

    def count(self, faces: str) -> int:
        return len(self._errors[None][faces])

    def seeds_of(self, trial: Trial) -> list[Trial]:
        return [each for each in self._errors if each and replace(each, seed=0) == trial]

    def means(self, trials: Sequence[Trial | None], faces: str) -> np.ndarray:
        return np.array([self._errors[trial][faces].mean() if self.count(faces) else np.nan for trial in trials])

    def failures(self, trials: Sequence[Trial | None], faces: str) -> float:
        """Return the failure rate over those trials, in %."""
        failed = sum(int((self._errors[trial][faces] > FAILURE_LIMIT).sum()) for trial in trials)
        return 100 * failed / (len(trials) * self.count(faces) or 1)

    def change(self, trials: Sequence[Trial], faces: str) -> float:
        """Return the trials' mean error relative to the base model's, as in -0.1 for a tenth lower."""
        return float(self.means(trials, faces).mean() / self.means([Trial(trials[0].kind)], faces)[0] - 1)
