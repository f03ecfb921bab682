"""The layers of the networks that our int8 engine runs."""

from dataclasses import dataclass, field

from edge_align.converters.network import Layer
from edge_align.kernels.layout import CHANNEL_BLOCK, MAX_CHANNELS, REFINEMENT_SIDE, TILE_SIDE


@dataclass
class Architecture:
    """A builder. Tensor 0 is the input, and each method appends layers and returns the index of the last tensor."""

    side: int
    width: float
    layers: list[Layer] = field(default_factory=list)
    summary: int = 0  # The 1 x 1 tensor that summarises the whole crop.
    components: int = 79  # Of the shape model, at most.

    def add(
        self, channels: int, kernel: tuple[int, int], stride: int = 1, source: int | None = None, skip: int = 0
    ) -> int:
        source = len(self.layers) if source is None else source
        side = (self.layers[source - 1].side if source else self.side) // stride
        blocks = min(max(round(channels * self.width / CHANNEL_BLOCK), 1), MAX_CHANNELS // CHANNEL_BLOCK)
        self.layers.append(Layer(source, skip, *kernel, stride, side, blocks * CHANNEL_BLOCK))
        return len(self.layers)

    def downsample(self, channels: int, kernel: int = 3) -> int:
        return self.add(channels, (kernel, kernel), 2)

    def residual(self, channels: int, times: int = 1) -> int:
        """Append residual blocks of a 3 x 1 and a 1 x 3 convolution."""
        for _ in range(times):
            skip = self.add(channels, (3, 1)) - 1
            self.add(channels, (1, 3), skip=skip)
        return len(self.layers)

    def summarise(self, channels: int) -> None:
        side = self.layers[-1].side
        self.summary = self.add(channels, (side, side), side)

    def merge(self, channels: int, coarse: int, fine: int) -> int:
        """Add an upsampled coarse tensor to a fine one, as a feature pyramid does."""
        return self.add(channels, (1, 1), source=fine, skip=self.add(channels, (1, 1), source=coarse))


def nano_architecture(width: float = 1.0) -> Architecture:
    """At width 1 it fills a quarter of a megabyte and 1 M Cortex-A9 instructions."""
    network = Architecture(64, width, components=31)
    network.add(16, (8, 8), 4), network.residual(16)
    network.downsample(32)
    fine = network.residual(32)
    network.downsample(64)
    coarse = network.residual(64)
    network.summarise(48)
    network.merge(32, coarse, fine)
    return network


def slim_architecture(width: float = 1.0) -> Architecture:
    """At width 1 it fills 0.6 MB and 3.2 M Cortex-A9 instructions."""
    network = Architecture(64, width)
    network.downsample(16, 4), network.residual(16)
    network.downsample(32), network.residual(32)
    network.downsample(64)
    fine = network.residual(64)
    network.downsample(96)
    coarse = network.residual(96)
    network.summarise(96)
    network.merge(64, coarse, fine), network.residual(64)
    return network


def medium_architecture(width: float = 1.0) -> Architecture:
    network = Architecture(96, width)
    network.downsample(16, 5), network.residual(16)
    network.downsample(32), network.residual(32)
    network.downsample(64)
    fine = network.residual(64, 2)
    network.downsample(96)
    middle = network.residual(96, 2)
    network.downsample(160)
    coarse = network.residual(160)
    network.summarise(160)
    network.merge(96, coarse, middle)
    network.merge(64, network.residual(96), fine), network.residual(64, 2)
    return network


def eye_architecture(width: float = 1.0) -> Architecture:
    """At width 1, two eyes take under 0.6 M Cortex-A9 instructions."""
    network = Architecture(32, width)
    network.downsample(16, 4)
    fine = network.downsample(32)
    network.downsample(32)
    coarse = network.residual(32)
    network.downsample(48)
    network.summarise(64)
    network.merge(16, coarse, fine)
    return network


def proposal_architecture(width: float = 1.0) -> Architecture:
    """The detector's first stage, which proposes faces in a tile."""
    network = Architecture(TILE_SIDE, width)
    network.add(16, (8, 8), 4)
    network.downsample(32)
    fine = network.residual(32)
    network.downsample(48)
    network.merge(32, network.residual(48), fine)
    return network


def refinement_architecture(width: float = 1.0) -> Architecture:
    """The detector's second stage, which scores each proposal and refines its box."""
    network = Architecture(REFINEMENT_SIDE, width)
    network.downsample(16, 4)
    network.downsample(32), network.residual(32)
    network.downsample(64), network.residual(64)
    network.downsample(96)
    network.summarise(96)
    return network
