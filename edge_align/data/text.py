"""Reading the small text files that come with pictures."""

from pathlib import Path

from edge_align.errors import EdgeAlignError


def read_text(path: Path, most_megabytes: int) -> str:
    try:
        if path.stat().st_size > most_megabytes << 20:
            raise EdgeAlignError(
                f"{path} is over the limit of {most_megabytes} MB for such a file. Split it or move it."
            )
        text = path.read_text("utf-8-sig")
    except OSError as error:
        raise EdgeAlignError(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise EdgeAlignError(f"{path} is not UTF-8 text. Save it as UTF-8.")
    return text
