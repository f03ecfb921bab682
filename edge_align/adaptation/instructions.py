"""An estimate of a student's Cortex-A9 instructions for one grey face, from its structure and with no emulator."""

from edge_align.converters.network_file import read_network
from edge_align.kernels.layout import Engine, Tag
from edge_align.runtime.model_file import ModelFile
from edge_align.training.trees.cascade import Cascade

# Fitted to counts under QEMU. docs/performance.md lists the inner loops.
_PER_MULTIPLY_ADD, _PER_CROP_PIXEL = 0.242, 95  # The second covers decoding too.
_PER_STAGE, _PER_PIXEL, _PER_DENOISED_PIXEL = 4200, 10.4, 41
_PER_NODE, _PER_LEAF_WEIGHT, _PER_BASIS_WEIGHT = 8.5, 0.27, 0.47


def estimate_instructions(file: ModelFile) -> int:
    total = 0.0
    if file.engine == Engine.NETWORK:
        model = read_network(file)
        inputs = [1, *(layer.channels for layer in model.layers)]
        products = sum(
            each.side**2 * each.rows * each.columns * each.channels * inputs[each.source] for each in model.layers
        )
        total += model.passes * (_PER_MULTIPLY_ADD * products + _PER_CROP_PIXEL * model.side**2)
    if file.section(Tag.TREES):
        cascade = Cascade.from_model(file)
        for stage in cascade.stages:
            total += _PER_STAGE + stage.probes.offsets.size * (_PER_DENOISED_PIXEL if cascade.denoises else _PER_PIXEL)
            total += stage.trees * (_PER_NODE * stage.depth + _PER_LEAF_WEIGHT * len(stage.basis))
            total += _PER_BASIS_WEIGHT * stage.basis.size
    return round(total)
