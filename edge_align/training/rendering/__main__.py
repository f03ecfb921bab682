"""`python -m edge_align.training.rendering`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from edge_align.errors import EdgeAlignError
from edge_align.training.rendering.folder import Renderer, write_renders


def main(
    open_data: Annotated[Path, typer.Argument(help="A folder with head.npz, portraits/ and scenes/.")],
    out: Annotated[Path, typer.Argument(help="The new folder to write.")],
    count: Annotated[int, typer.Option(min=1, help="How many faces to render.")] = 1000,
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same renders.")] = 0,
    size: Annotated[int, typer.Option(min=32, max=512, help="A face's width in pixels: half the picture's.")] = 110,
    yaw: Annotated[float, typer.Option(min=0, max=110, help="The largest yaw, in degrees.")] = 95,
    quality: Annotated[int, typer.Option(min=1, max=100, help="The JPEG quality.")] = 90,
    validation: Annotated[bool, typer.Option("--validation", help="Render only the held-out portraits.")] = False,
    portraits: Annotated[bool, typer.Option("--portraits", help="Label the portraits, and render nothing.")] = False,
) -> None:
    """Render labelled training faces from portraits and a 3D head."""
    try:
        renderer = Renderer(open_data, size, yaw, validation)
        faces = renderer.photographs(seed) if portraits else renderer.renders(count, seed)
        written = write_renders(faces, out, seed, quality)
    except (EdgeAlignError, OSError) as error:
        sys.exit(f"error: {error}")
    print(f"Wrote {written:,} faces to {out}.")


if __name__ == "__main__":
    typer.run(main)
