"""Settings for the whole process. Only the command line may make them: the library runs in other people's programs."""

import io
import os
import re
import signal
import sys
from contextlib import AbstractContextManager, nullcontext, redirect_stderr
from typing import Any, TextIO

from edge_align.errors import without_secrets


def set_up() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A file's name may not be valid text.
    # As Ctrl-C does, so that outputs are closed and scratch files cleared away.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")  # We report an unreadable picture ourselves, by name.


class _Masking:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        return self._stream.write(without_secrets(text) if isinstance(text, str) else text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def urls_masked() -> AbstractContextManager[object]:
    """Mask passwords on standard error, where the argument parser repeats any misplaced argument."""
    # A space would hide from us where a URL ends in a message.
    sys.argv[:] = [each.replace(" ", "%20") if re.match(r"\w\w+://", each) else each for each in sys.argv]
    has_secret = any(without_secrets(argument) != argument for argument in sys.argv)
    return redirect_stderr(_Masking(sys.stderr)) if has_secret else nullcontext()
