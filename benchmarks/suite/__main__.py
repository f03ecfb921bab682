"""python -m edge_align.benchmarks.suite [--faces N]

N scales every input. It needs the tflite and onnx extras, and a C compiler.
"""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from edge_align.benchmarks.report import markdown_table
from edge_align.benchmarks.suite import calls
from edge_align.benchmarks.suite.commands import commands
from edge_align.benchmarks.suite.timing import shown


def main(faces: Annotated[int, typer.Option(min=15)] = 20) -> None:
    parts = (calls.interfaces, calls.pixel_formats, calls.frame_sizes, calls.many_faces)
    with TemporaryDirectory() as scratch:
        timings = [*(each for part in parts for each in part(faces)), *commands(Path(scratch), faces)]
    rows = [
        [each.feature, each.given, shown(each.seconds), f"{each.gap:.2f}x {each.floor_is}" if each.floor else ""]
        for each in sorted(timings, key=lambda each: -each.gap)
    ]
    print(markdown_table([["Feature", "Input", "Time", "Gap"], *rows]))


if __name__ == "__main__":
    typer.run(main)
