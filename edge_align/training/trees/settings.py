"""The size of each kind of cascade, and how hard to train it."""

from dataclasses import dataclass, replace

from edge_align.kernels.layout import TREE_BLOCK
from edge_align.training.augmentation.faces import Augmentation
from edge_align.training.augmentation.geometric import Geometric
from edge_align.training.augmentation.photometric import Photometric
from edge_align.training.trees.boosting import ForestSettings
from edge_align.training.trees.loops import TRIED_TOGETHER
from edge_align.training.trees.samples import Sampling


@dataclass(frozen=True)
class TreeKind:
    method: str
    stages: int
    coarse_stages: int  # These move the whole face, and need only 16 components.
    trees: int
    anchors: int
    radii: tuple[float, float]  # How far pixels lie from their anchors, first and last, in the face's frame.
    local: float = 0.0  # With a forest for each landmark: how many of those radii from it a tree may read.
    components: int = 32
    begins: float = 0.0  # How much of a whole cascade's work is done before its first stage.


REFINED = "dsn-trees"
_ERT_METHOD = "Boosted regression trees with jointly refitted leaves"
_LBF_METHOD = "A local forest for each landmark, and one regression a stage"
_REFINED_METHOD = "Its parent's network, followed by regression trees"
# With 68 landmarks, the ERT fills 3 MB and 280,000 Cortex-A9 instructions, and the LBF 1.5 MB and 170,000.
TREE_KINDS = {
    "ert": TreeKind(_ERT_METHOD, 14, 6, 196, 96, (0.4, 0.075)),
    "lbf": TreeKind(_LBF_METHOD, 10, 3, 136, 96, (0.5, 0.085), local=1.5),
    REFINED: TreeKind(_REFINED_METHOD, 4, 0, 136, 128, (0.11, 0.055), local=1.5, components=64, begins=0.8),
}
_PHOTOMETRIC = Photometric(noisy=0.2, gamma=0.2, most_noise=0.04, base_noise=0)


@dataclass(frozen=True)
class StageSettings:
    sampling: Sampling
    anchors: int
    radius: float
    local_radius: float
    components: int
    trial: ForestSettings  # The forest that chooses the pixels from a larger pool.
    forest: ForestSettings
    ridge: float
    solver_steps: int
    robustness: float  # The power of `robust_weights`.


@dataclass(frozen=True)
class CascadeSettings:
    stages: tuple[StageSettings, ...]
    stages_per_draw: int


def cascade_settings(kind: str, landmarks: int, effort: float = 1.0) -> CascadeSettings:
    """Effort scales the samples, not the model's size or speed. 1 fits in 1 GB; the bundled models had 40."""
    sizes = TREE_KINDS[kind]
    return CascadeSettings(tuple(_stage_settings(sizes, landmarks, index, effort) for index in range(sizes.stages)), 3)


def _stage_settings(sizes: TreeKind, landmarks: int, index: int, effort: float) -> StageSettings:
    """Early stages train on hard faces and care most for the lost ones; late stages train for precision."""
    along = index / (sizes.stages - 1)
    late = sizes.begins + (1 - sizes.begins) * along

    def ramp(first: float, last: float) -> float:
        return first + (last - first) * late

    difficulty, radius = ramp(1, 0.05), sizes.radii[0] * (sizes.radii[1] / sizes.radii[0]) ** along
    window, reach = round(42074 * (effort / 40) ** 0.34), 0.31 * radius**0.5
    trees = max(sizes.trees, landmarks + -landmarks % TREE_BLOCK) if sizes.local else sizes.trees
    photometric = replace(_PHOTOMETRIC, occluded=0.2 * difficulty, unevenly_lit=0.3 * difficulty)
    return StageSettings(
        sampling=Sampling(
            images=round(360_000 * (effort / 40) ** 1.05),
            starts=min(max(round(10 * effort**-0.3), 4), 10),
            augmentation=Augmentation(Geometric(warped=1, warp_strength=0.7 * difficulty), photometric),
            roll=0.3 * difficulty,
            shift=0.03,
            scale=0.06,
            favour_unusual=ramp(1.8, -0.5),
            tight=0.12,
        ),
        anchors=sizes.anchors,
        radius=radius,
        local_radius=sizes.local * radius,
        components=16 if index < sizes.coarse_stages else sizes.components,
        trial=ForestSettings(208, 4, 64, window, 4, reach),
        forest=ForestSettings(trees, 5, TRIED_TOGETHER * round(68 * (effort / 40) ** 0.085), window, 8, reach),
        ridge=400 * 7.5**late * min(effort, 1),
        solver_steps=round(10 * effort**0.1),
        robustness=ramp(0.2, 1),
    )
