"""The shape of an ERT, and how hard to train it."""

from dataclasses import dataclass

from edge_align.training.augmentation import Augmentation
from edge_align.training.trees.boosting import Growth
from edge_align.training.trees.loops import TRIED_TOGETHER
from edge_align.training.trees.samples import Draw

# With 68 landmarks these fill 3 MB and 280,000 Cortex-A9 instructions.
STAGES, TREES, DEPTH, ANCHORS = 14, 196, 5, 96
COARSE_STAGES = 6  # These move the whole face, and need only 16 components.


@dataclass(frozen=True)
class StagePlan:
    draw: Draw
    anchors: int
    pool_anchors: int
    pool_groups: int
    radius: float  # How far pixels lie from their anchors, in the face's frame.
    components: int
    trial: Growth
    growth: Growth
    ridge: float
    solver_steps: int
    robustness: float


@dataclass(frozen=True)
class Recipe:
    stages: tuple[StagePlan, ...]
    stages_per_draw: int


def ert_recipe(effort: float = 1.0) -> Recipe:
    """Effort scales the samples, not the model's size or speed. 1 fits in 1 GB; the bundled model had 40."""
    return Recipe(tuple(_stage_plan(index, effort) for index in range(STAGES)), stages_per_draw=3)


def _stage_plan(index: int, effort: float) -> StagePlan:
    """Early stages train on hard faces and care most for the lost ones; late stages train for precision."""
    late = index / (STAGES - 1)

    def ramp(first: float, last: float) -> float:
        return first + (last - first) * late

    def geometric(first: float, last: float) -> float:
        return first * (last / first) ** late

    hardness, radius = ramp(1, 0.05), geometric(0.4, 0.075)
    window, reach = round(42074 * (effort / 40) ** 0.34), 0.31 * radius**0.5
    return StagePlan(
        draw=Draw(
            views=round(360_000 * (effort / 40) ** 1.05),
            starts=min(max(round(10 * effort**-0.3), 4), 10),
            augmentation=Augmentation(
                0.7 * hardness, hidden=0.2 * hardness, shaded=0.3 * hardness, noisy=0.2, gamma=0.2
            ),
            roll=0.3 * hardness,
            shift=0.03,
            scale=0.06,
            favour_unusual=ramp(1.8, -0.5),
        ),
        anchors=ANCHORS,
        pool_anchors=128,
        pool_groups=3,
        radius=radius,
        components=16 if index < COARSE_STAGES else 32,
        trial=Growth(208, 4, 64, window, 4, reach),
        growth=Growth(TREES, DEPTH, TRIED_TOGETHER * round(68 * (effort / 40) ** 0.085), window, 8, reach),
        ridge=geometric(400, 3000) * min(effort, 1),
        solver_steps=round(10 * effort**0.1),
        robustness=ramp(0.2, 1),
    )
