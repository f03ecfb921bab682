import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import edge_align
from edge_align.benchmarks.browser import open_page
from edge_align.data.images import read_image

pytestmark = pytest.mark.slow

TYPED = """import { FaceTracker, type Face } from "edge-align";
const tracker = await FaceTracker.create({ rotation: 90, model: new URL("https://example.invalid/") });
const faces: Face[] = tracker.update(new ImageData(4, 4));
// @ts-expect-error
faces[0].pose.tilt;
"""


@pytest.fixture(scope="module")
def app(need, exported, tmp_path_factory):
    """A project that has installed the package as npm packs it."""
    need("node", "npm")
    folder = tmp_path_factory.mktemp("app")
    (folder / "package.json").write_text('{"type": "module"}')
    packed = subprocess.check_output(["npm", "pack", "--silent", exported("wasm")], cwd=folder, text=True).strip()
    subprocess.run(["npm", "install", "--silent", "--no-audit", packed, "typescript@5"], cwd=folder, check=True)
    return folder


def test_node_tracks_detects_and_aligns_as_python_does(app, frames, tracked, slim):
    np.repeat(frames[..., None], 4, 3).tofile(app / "frames")
    printed = subprocess.check_output(
        ["node", shutil.copy(Path(__file__).with_name("app.mjs"), app)], cwd=app, text=True
    )
    *rows, rest = printed.splitlines()
    settings = {"most_faces": 3, "interval": 5, "idle_interval": 9, "smallest_face": 70, "strictness": 0.5}
    settings |= {"smoothing": 2, "region": (1, 2, 630, 470), "camera": (500, 510, 320, 240)}
    np.testing.assert_array_equal(np.loadtxt(rows, np.float32), tracked(frames, **settings))
    found, points, refusals = json.loads(rest)
    expected = edge_align.load("detector").detect(frames[0])
    assert sorted((*each["box"], each["score"]) for each in found) == sorted(
        (*each.box, each.score) for each in expected
    )
    np.testing.assert_array_equal(points[0], slim.align(frames[0], found[0]["box"]).ravel())
    turned = slim.measure(frames[0], found[0]["box"], rotation=180, eyes=True)
    np.testing.assert_array_equal(points[1], turned.points.ravel())
    causes = (
        "not a setting",
        "not a setting",
        "out of range",
        "not an edge-align model",
        "do not hold",
        "not one of",
        "box",
    )
    assert [cause in refusal for cause, refusal in zip(causes, refusals, strict=True)] == [True] * len(causes)


def test_the_types_check(app):
    (app / "app.ts").write_text(TYPED)
    subprocess.run(
        ["npx", "tsc", "--strict", "--noEmit", "--module", "nodenext", "--target", "es2022", "app.ts"],
        cwd=app,
        check=True,
    )


def test_the_page_draws_on_a_webcam_and_fetches_only_its_own_files(need, exported, frames, tmp_path):
    need("chromium")
    planes = b"".join(b"FRAME\n" + frame.tobytes() + b"\x80" * (frame.size // 2) for frame in [frames[0]] * 3)
    (tmp_path / "camera.y4m").write_bytes(b"YUV4MPEG2 W640 H480 F30:1 Ip A1:1 C420jpeg\n" + planes)
    requests = []
    with open_page(exported("wasm"), tmp_path / "camera.y4m") as (page, address):
        page.on("request", lambda request: requests.append(request.url.removeprefix(address)))
        page.goto(f"{address}index.html")
        page.get_by_text("Face 2: yaw").wait_for()
        page.locator("canvas").screenshot(path=tmp_path / "page.png")
        assert "right eye open" in page.inner_text("#status")
    assert sorted(requests) == ["detector.eam", "edge_align.js", "edge_align.wasm", "index.html", "model.eam"]
    assert sum((exported("wasm") / name).stat().st_size for name in requests) < 1_200_000
    blue, green, red = np.moveaxis(read_image(tmp_path / "page.png").astype(int), 2, 0)
    face = edge_align.find_faces(frames[0])[0]
    columns, rows = face.points.round().astype(int).T
    assert (
        np.median((green - red)[rows, columns]) > 60 and (red - green > 60).sum() > 5 and (blue - red > 100).sum() > 5
    )
