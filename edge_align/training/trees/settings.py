"""The shape of each kind of cascade, and how hard to train it."""

from dataclasses import dataclass

from edge_align.kernels.layout import TREE_BLOCK
from edge_align.training.augmentation import Augmentation
from edge_align.training.trees.boosting import Growth
from edge_align.training.trees.loops import TRIED_TOGETHER
from edge_align.training.trees.samples import Draw


@dataclass(frozen=True)
class Design:
    method: str
    stages: int
    coarse_stages: int  # These move the whole face, and need only 16 components.
    trees: int
    anchors: int
    radii: tuple[float, float]  # How far pixels lie from their anchors, first and last, in the face's frame.
    local: float = 0.0  # With a forest for each landmark: how many of those radii from it a tree may read.
    components: int = 32
    depth: int = 5
    begins: float = 0.0  # How much of a whole cascade's work is done before its first stage.


# With 68 landmarks, the ERT fills 3 MB and 280,000 Cortex-A9 instructions, and the LBF 1.5 MB and 170,000.
REFINED = "dsn-trees"
DESIGNS = {
    "ert": Design("Boosted regression trees with jointly refitted leaves", 14, 6, 196, 96, (0.4, 0.075)),
    "lbf": Design(
        "A local forest for each landmark, and one regression a stage", 10, 3, 136, 96, (0.5, 0.085), local=1.5
    ),
    REFINED: Design(
        "Its parent's network, followed by regression trees",
        4,
        0,
        136,
        128,
        (0.11, 0.055),
        local=1.5,
        components=64,
        begins=0.8,
    ),
}


@dataclass(frozen=True)
class StagePlan:
    draw: Draw
    anchors: int
    pool_anchors: int
    pool_groups: int
    radius: float
    local_radius: float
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


def tree_recipe(kind: str, landmarks: int, effort: float = 1.0) -> Recipe:
    """Effort scales the samples, not the model's size or speed. 1 fits in 1 GB; the bundled models had 40."""
    design = DESIGNS[kind]
    return Recipe(tuple(_stage_plan(design, landmarks, index, effort) for index in range(design.stages)), 3)


def _stage_plan(design: Design, landmarks: int, index: int, effort: float) -> StagePlan:
    """Early stages train on hard faces and care most for the lost ones; late stages train for precision."""
    along = index / (design.stages - 1)
    late = design.begins + (1 - design.begins) * along

    def ramp(first: float, last: float) -> float:
        return first + (last - first) * late

    hardness, radius = ramp(1, 0.05), design.radii[0] * (design.radii[1] / design.radii[0]) ** along
    window, reach = round(42074 * (effort / 40) ** 0.34), 0.31 * radius**0.5
    trees = max(design.trees, landmarks + -landmarks % TREE_BLOCK) if design.local else design.trees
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
        anchors=design.anchors,
        pool_anchors=128,
        pool_groups=3,
        radius=radius,
        local_radius=design.local * radius,
        components=16 if index < design.coarse_stages else design.components,
        trial=Growth(208, 4, 64, window, 4, reach),
        growth=Growth(trees, design.depth, TRIED_TOGETHER * round(68 * (effort / 40) ** 0.085), window, 8, reach),
        ridge=400 * 7.5**late * min(effort, 1),
        solver_steps=round(10 * effort**0.1),
        robustness=ramp(0.2, 1),
    )
