"""300W as downloaded: its training and test faces lie under one folder, and must not be mixed."""

from pathlib import Path, PurePosixPath

from edge_align.data.pictures import DataSet, Picture, find_pictures
from edge_align.errors import EdgeAlignError

_PARTS = {"afw": "train", "trainset": "train", "testset": "common", "ibug": "challenging"}
_PARTS |= {"01_indoor": "private", "02_outdoor": "private"}
_TEST_PARTS = ("common", "challenging", "private")


def _part_of(picture: Picture) -> str | None:
    return next((_PARTS[name] for name in PurePosixPath(picture.name.lower()).parts[:-1] if name in _PARTS), None)


def training_set(source: Path) -> DataSet:
    """Return the pictures of `source` that are not in 300W's test sets."""
    data = find_pictures(source)
    data.pictures = [picture for picture in data.pictures if _part_of(picture) in (None, "train")]
    if not data.pictures:
        raise EdgeAlignError(f"{source} holds only 300W's test sets. Add afw, helen/trainset and lfpw/trainset.")
    return data


def test_sets(source: Path) -> dict[str, DataSet]:
    """Return 300W's test sets in `source` by name, or all of `source` if it holds none of them."""
    data = find_pictures(source)
    parts = {part: [each for each in data.pictures if _part_of(each) == part] for part in _TEST_PARTS}
    found = {f"{source} ({part})": DataSet(source, pictures) for part, pictures in parts.items() if pictures}
    if not found:
        return {str(source): data}
    next(iter(found.values())).problems = data.problems
    return found
