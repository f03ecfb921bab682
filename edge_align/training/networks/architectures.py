"""The layers of the networks that our int8 engine runs."""

from dataclasses import dataclass, field

from edge_align.converters.network import Layer
from edge_align.kernels.layout import CHANNEL_BLOCK, MAX_CHANNELS, REFINEMENT_SIDE, TILE_SIDE


@dataclass
class Plan:
    """Tensor 0 is the crop, and each layer adds one. The last is what the heatmaps are read from."""

    side: int
    width: float
    layers: list[Layer] = field(default_factory=list)
    summary: int = 0  # The 1 x 1 tensor that sums up the whole crop.

    def add(
        self, channels: int, kernel: tuple[int, int], stride: int = 1, source: int | None = None, skip: int = 0
    ) -> int:
        source = len(self.layers) if source is None else source
        side = (self.layers[source - 1].side if source else self.side) // stride
        blocks = min(max(round(channels * self.width / CHANNEL_BLOCK), 1), MAX_CHANNELS // CHANNEL_BLOCK)
        self.layers.append(Layer(source, skip, *kernel, stride, side, blocks * CHANNEL_BLOCK))
        return len(self.layers)

    def halve(self, channels: int, kernel: int = 3) -> int:
        return self.add(channels, (kernel, kernel), 2)

    def refine(self, channels: int, times: int = 1) -> int:
        """Residual blocks of a 3 x 1 and a 1 x 3 convolution."""
        for _ in range(times):
            skip = self.add(channels, (3, 1)) - 1
            self.add(channels, (1, 3), skip=skip)
        return len(self.layers)

    def sum_up(self, channels: int) -> None:
        side = self.layers[-1].side
        self.summary = self.add(channels, (side, side), side)

    def merge(self, channels: int, coarse: int, fine: int) -> int:
        return self.add(channels, (1, 1), source=fine, skip=self.add(channels, (1, 1), source=coarse))


def slim_plan(width: float = 1.0) -> Plan:
    """At width 1 it fills half a megabyte and 3.5 M Cortex-A9 instructions."""
    plan = Plan(64, width)
    plan.halve(16, 4), plan.refine(16)
    plan.halve(32), plan.refine(32)
    plan.halve(64)
    fine = plan.refine(64)
    plan.halve(96)
    coarse = plan.refine(96)
    plan.sum_up(96)
    plan.merge(64, coarse, fine), plan.refine(64)
    return plan


def medium_plan(width: float = 1.0) -> Plan:
    plan = Plan(96, width)
    plan.halve(16, 5), plan.refine(16)
    plan.halve(32), plan.refine(32)
    plan.halve(64)
    fine = plan.refine(64, 2)
    plan.halve(96)
    middle = plan.refine(96, 2)
    plan.halve(160)
    coarse = plan.refine(160)
    plan.sum_up(160)
    plan.merge(96, coarse, middle)
    plan.merge(64, plan.refine(96), fine), plan.refine(64, 2)
    return plan


def scan_plan(width: float = 1.0) -> Plan:
    """The detector's first network, which proposes faces in a tile."""
    plan = Plan(TILE_SIDE, width)
    plan.add(16, (8, 8), 4)
    plan.halve(32)
    fine = plan.refine(32)
    plan.halve(48)
    plan.merge(32, plan.refine(48), fine)
    return plan


def look_plan(width: float = 1.0) -> Plan:
    """Its second, which takes a closer look at each."""
    plan = Plan(REFINEMENT_SIDE, width)
    plan.halve(16, 4)
    plan.halve(32), plan.refine(32)
    plan.halve(64), plan.refine(64)
    plan.halve(96)
    plan.sum_up(96)
    return plan
