"""Tracking in Chromium, beside MediaPipe's web face mesh: `python -m edge_align.benchmarks.browser CLIP MEDIAPIPE`.

MEDIAPIPE is the folder of npm's @mediapipe/face_mesh. It needs Playwright, and Chromium on the PATH.
"""

import argparse
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from edge_align.benchmarks.building import SOURCES
from edge_align.benchmarks.faces import FaceChoice, chosen_faces
from edge_align.benchmarks.report import markdown_table
from edge_align.converters.c_library import export_c
from edge_align.converters.toolchain import find_toolchain
from edge_align.data.faces import Tally
from edge_align.errors import EdgeAlignError
from edge_align.runtime.loading import DEFAULT_MODEL

_SIZE = (640, 480)


class _Handler(SimpleHTTPRequestHandler):
    def end_headers(self) -> None:
        # Only an isolated page gets a timer that is finer than 0.1 ms.
        self.send_header("Cross-Origin-Opener-Policy", "same-origin")
        self.send_header("Cross-Origin-Embedder-Policy", "require-corp")
        super().end_headers()

    def log_message(self, *_: Any) -> None:
        pass


@contextmanager
def open_page(folder: Path, camera: Path | None = None) -> Iterator[tuple[Any, str]]:
    """Serve `folder` on loopback, and yield a headless Playwright page and the address. `camera` is a Y4M clip."""
    from playwright.sync_api import sync_playwright

    if (chromium := shutil.which("chromium")) is None:
        raise EdgeAlignError("chromium is not on the PATH. Install Debian's chromium.")
    fake = ["--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream"]
    flags = [*fake, f"--use-file-for-fake-video-capture={camera}"] if camera else []
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_Handler, directory=str(folder))) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            with sync_playwright() as driver, driver.chromium.launch(executable_path=chromium, args=flags) as browser:
                yield browser.new_page(), f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clip", type=Path)
    parser.add_argument("mediapipe", type=Path)
    arguments = parser.parse_args()
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        export_c(DEFAULT_MODEL, find_toolchain("wasm"), folder)
        shutil.copytree(arguments.mediapipe, folder / "mediapipe")
        shutil.copy(SOURCES / "browser.html", folder)
        frames = [
            each.image for each in chosen_faces(FaceChoice(frame=_SIZE, colour=True, clip=arguments.clip), Tally())
        ]
        np.pad(np.array(frames)[..., ::-1], [(0, 0)] * 3 + [(0, 1)], constant_values=255).tofile(folder / "frames")
        with open_page(folder) as (page, address):
            page.goto(f"{address}browser.html")
            renderer, runs = page.evaluate("(size) => measure(...size)", _SIZE)
    print(f"{len(frames)} frames of {_SIZE[0]} x {_SIZE[1]}. WebGL: {renderer}")
    rows = [["", "Median ms", "Mean ms", "Frames with a face", "Download, MB"]]
    for name, run in runs.items():
        times = f"{np.median(run['times']):.2f}", f"{np.mean(run['times']):.2f}"
        rows.append([name, *times, f"{run['held'] / len(run['times']):.0%}", f"{run['bytes'] / 1e6:.2f}"])
    print(markdown_table(rows))


if __name__ == "__main__":
    main()
