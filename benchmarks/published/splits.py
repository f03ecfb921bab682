"""The folders that the published networks train and validate on."""

import zlib
from collections.abc import Container
from pathlib import Path
from tempfile import TemporaryDirectory

from edge_align.converters.npz_labels import link_labelled_folder
from edge_align.data.boxes import BOXES_FILE, read_boxes

_VALIDATION_ONE_IN = 12


def make_splits(data: Path, out: Path) -> None:
    """Links `300w-train`, `validation` and `wild` in `out`, unless that has been done."""
    if out.exists():
        return
    source = data / "300w/train"
    names = {row.image for row in read_boxes(source / BOXES_FILE)}
    validation = {name for name in names if zlib.crc32(_photographer(name).encode()) % _VALIDATION_ONE_IN == 0}
    out.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=out.parent) as scratch:
        made = Path(scratch, out.name)
        _link(source, names - validation, made / "300w-train")
        _link(source, validation, made / "validation")
        link_labelled_folder(data / "wild-labels.npz", data / "wild", made / "wild")
        made.rename(out)


def _photographer(name: str) -> str:
    """AFW's and HELEN's names end in a count within one photo or album, whose faces belong on one side."""
    return name if name.startswith("lfpw") else name.rpartition("_")[0]


def _link(source: Path, names: Container[str], out: Path) -> None:
    out.mkdir(parents=True)
    rows = [row for row in read_boxes(source / BOXES_FILE) if row.image in names]
    for path in (source / row.image for row in rows):
        for file in (path, path.with_suffix(".pts")):
            (out / file.name).symlink_to(file.resolve())
    lines = ["image,left,top,width,height", *(",".join((row.image, *row.fields)) for row in rows)]
    (out / BOXES_FILE).write_text("\n".join(lines) + "\n")
