from json import dumps
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from edge_align.cli import options, output
from edge_align.cli.output import plural
from edge_align.runtime.loading import DEFAULT_MODEL, detector_for, load_aligner

_JSON_START = '{"faces": ['  # The document is printed face by face.


def align(
    inputs: Annotated[list[Path], Argument(help="Pictures, folders or label files.")],
    model: Annotated[str, Option(help="A bundled name or a model file.")] = DEFAULT_MODEL,
    out: Annotated[Path | None, Option(help="A folder for a .pts file for each face.")] = None,
    draw: Annotated[bool, Option("--draw", help="Write drawn pictures too, to --out or ./aligned.")] = False,
    detector: options.Detector = None,
    eyes: options.Eyes = "none",
    smallest_face: options.SmallestFace = None,
    framing: options.Framing = "ours",
    rotate: options.Rotate = None,
    json: options.Json = False,
) -> None:
    """Find the landmarks of the faces in pictures."""
    from edge_align.data.detection import Finder
    from edge_align.data.faces import Tally
    from edge_align.evaluation.aligning import align_pictures

    out, tally, count = Path("aligned") if draw and out is None else out, Tally(), 0
    aligner = load_aligner(model)
    rotation = aligner.card.rotation if rotate is None else rotate
    finder = Finder(detector_for(aligner, detector), smallest_face, framing, rotation)
    for face in align_pictures(aligner, inputs, out, draw, tally, finder, options.eyes(eyes)):
        if json:
            print(", " if count else _JSON_START, dumps(face), sep="", end="")
        elif out is None:
            output.say(f"{face['image']}: " + " ".join(f"{x:.1f},{y:.1f}" for x, y in face["points"]))
        count += 1
    output.warn_tally(tally)
    if json:
        print("" if count else _JSON_START, "], ", dumps(vars(tally)).removeprefix("{"), sep="")
    else:
        written = f", written to {out}" if out and count else ""
        output.say(f"{output.tally_line(tally)} {plural(count, 'face')} aligned{written}.")
