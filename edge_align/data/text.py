"""Reading the small text files that come with pictures."""

import io
from pathlib import Path

from edge_align.errors import EdgeAlignError
from edge_align.files import read_bytes


def read_text(path: Path, most_megabytes: int) -> str:
    try:
        text = io.TextIOWrapper(io.BytesIO(read_bytes(path, most_megabytes, "Split it or move it")), "utf-8-sig").read()
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise EdgeAlignError(f"{path} is not UTF-8 text. Save it as UTF-8.")
    return text
