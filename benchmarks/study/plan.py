"""The models that the study makes."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

TREE_KINDS = ("lbf", "ert")
DOMAINS = ("pitch", "lowlight", "shadow")
LARGE_DOMAINS, NOISY_DOMAIN = DOMAINS[:2], "lowlight"

ALL_PICTURES = 600
FEW_PICTURES, PUBLISHED_PICTURES = (25, 75), (150, 300, 450, ALL_PICTURES)
# Ways of choosing are judged on the pictures after the pool, so that no test face decides a default.
POOL, CHOSEN_PICTURES, CHOOSING_KIND = 450, (50, 150), "lbf"
# The first pictures are weighted as `distill` weights them. In the other choices, all count alike.
FIRST, RANDOM, HARDEST = "first", "random", "hardest"


@dataclass(frozen=True)
class Trial:
    """A base model, or one adapted from the base model of seed 0."""

    kind: str
    domains: tuple[str, ...] = ()
    pictures: int = ALL_PICTURES  # Of each domain, at most.
    with_base: bool = False
    seed: int = 0
    choice: str = FIRST
    in_turn: bool = False  # One domain after another.
    denoise: bool = False

    @property
    def name(self) -> str:
        how = ["then".join(self.domains) if self.in_turn else "+".join(self.domains), self.choice, self.pictures]
        parts = [self.kind, *(how if self.domains else ["base"]), *["with-base"] * self.with_base]
        parts += [*["denoising"] * self.denoise, f"seed{self.seed}"]
        return "-".join(map(str, parts))


def trials(kind: str, seeds: int) -> Iterator[Trial]:
    """Yield the trials of one kind of student, its base model first. The network's base is the bundled model."""
    trees, both = kind in TREE_KINDS, (False, True)
    yield from (Trial(kind, seed=seed) for seed in range(seeds if trees else 1))
    for seed, with_base, domain in product(range(seeds), both, DOMAINS):
        yield Trial(kind, (domain,), ALL_PICTURES, with_base, seed)
    for seed, with_base in product(range(seeds), both) if trees else ():
        yield Trial(kind, (NOISY_DOMAIN,), ALL_PICTURES, with_base, seed, denoise=True)
    yield from (Trial(kind, DOMAINS, with_base=with_base) for with_base in (both if trees else [False]))
    yield Trial(kind, DOMAINS, in_turn=True)
    for domain in LARGE_DOMAINS if trees else ():
        yield from (Trial(kind, (domain,), *how) for how in product(PUBLISHED_PICTURES[:-1], both))
        yield from (Trial(kind, (domain,), pictures) for pictures in FEW_PICTURES)
    for domain in LARGE_DOMAINS if kind == CHOOSING_KIND else ():
        yield from (Trial(kind, (domain,), pictures, choice=HARDEST) for pictures in CHOSEN_PICTURES)
        for pictures, seed in product((*CHOSEN_PICTURES, POOL), range(seeds)):
            yield Trial(kind, (domain,), pictures, seed=seed, choice=RANDOM)
        yield from (Trial(kind, (domain,), POOL, seed=seed) for seed in range(1, seeds))
