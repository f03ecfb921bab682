"""A slim network's hidden layers in ncnn's format, to measure that runtime on the same work as ours."""

import io
import struct
import zipfile
from collections import Counter

import numpy as np

from edge_align.converters.network import ConvNet

_INT8_WEIGHTS, _FLOAT_WEIGHTS = struct.pack("<I", 0x000D4B38), bytes(4)  # The tags before a layer's weights.
_DEQUANTISING, _REQUANTISING = 2, 102  # Values of a convolution's parameter 8.


def to_ncnn(stored: ConvNet, int8: bool) -> bytes:
    """A zip of "param" and "bin". Tensor i is the blob "t{i}".

    As ncnn's own quantiser does, it keeps a tensor in int8 only where one convolution alone reads it.
    """
    model, maxima = stored.with_plain_skips()
    skips = Counter(layer.skip for layer in model.layers if layer.skip)
    readers = Counter(layer.source for layer in model.layers) + skips
    lines, weights, taken = ["Input t0 0 1 t0"], [], Counter[int]()

    def read(tensor: int) -> str:
        """A blob has one reader, so a tensor with more is split."""
        taken[tensor] += 1
        return f"t{tensor}.{taken[tensor]}" if readers[tensor] > 1 else f"t{tensor}"

    def add(kind: str, inputs: list[str], outputs: list[str], settings: str = "") -> None:
        lines.append(f"{kind} {outputs[0]} {len(inputs)} {len(outputs)} {' '.join(inputs + outputs)} {settings}")

    for index, (layer, filters) in enumerate(zip(model.layers, model.filters, strict=True), 1):
        name, (top, left) = f"t{index}", layer.padding
        settings = f"0={layer.channels} 1={layer.columns} 11={layer.rows} 3={layer.stride} 4={left} 14={top} 5=1"
        settings += f" 6={filters.weights.size} 9={int(not layer.skip)}"
        if int8:
            quantised, scales, _, _ = filters.quantised_for(1)
            chained = not layer.skip and readers[index] == 1 and not skips[index]
            settings += f" 8={_REQUANTISING if chained else _DEQUANTISING}"
            floats = [filters.biases, 1 / scales, [127 / maxima[layer.source]], [127 / maxima[index]] * chained]
            weights += [_INT8_WEIGHTS, quantised.transpose(0, 3, 1, 2).tobytes()]
        else:
            floats = [filters.weights.transpose(0, 3, 1, 2).ravel(), filters.biases]
            weights.append(_FLOAT_WEIGHTS)
        weights.append(np.concatenate(floats).astype("<f4").tobytes())
        add("Convolution", [read(layer.source)], [f"{name}.branch" if layer.skip else name], settings)
        if layer.skip:
            addend = read(layer.skip)
            if model.layers[layer.skip - 1].side != layer.side:
                add("Interp", [addend], [addend := f"{name}.enlarged"], "0=1 1=2.0 2=2.0")
            add("BinaryOp", [f"{name}.branch", addend], [f"{name}.sum"], "0=0")
            add("ReLU", [f"{name}.sum"], [name])
        if readers[index] > 1:
            add("Split", [name], [f"{name}.{copy + 1}" for copy in range(readers[index])])
    blobs = sum(int(line.split()[3]) for line in lines)
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("param", "\n".join(["7767517", f"{len(lines)} {blobs}", *lines, ""]))
        archive.writestr("bin", b"".join(weights))
        archive.comment = f"{model.side} t{len(model.layers)}".encode()  # The input's side, and the last blob.
    return buffer.getvalue()
