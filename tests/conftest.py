import fcntl
import json
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import settings

import edge_align
from edge_align.adaptation.refitting import fine_tuning, last_layer, leaves
from edge_align.benchmarks.emulation import emulated_python
from edge_align.cli.main import main
from edge_align.converters.network import Filters, SlimModel
from edge_align.data.images import to_grey, write_image
from edge_align.data.portraits import portraits, warped_portrait
from edge_align.data.pts import format_pts
from edge_align.data.simulated_camera import simulated_frame
from edge_align.runtime.decoder import Decoder
from edge_align.training.networks.architectures import Architecture

SHARED = Path(__file__).parents[2] / "shared"
LONGEST_FILES = {"test_versions", "test_harness", "test_bundled_models", "test_desktops", "test_docs", "test_training"}
HOUSE = np.array([[-1, 1], [1, 1], [1, -0.2], [0, -1], [-1, -0.2]])

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="count a skipped test as a failure")


def pytest_collection_modifyitems(items):
    """The longest files go first, so that neither worker is left with one of them at the end."""
    items.sort(key=lambda item: item.path.stem not in LONGEST_FILES)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", f"skips are not allowed: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def shared_data():
    if not (SHARED / "data").is_dir():
        pytest.skip("needs the face data in ../shared")
    return SHARED / "data"


@pytest.fixture(scope="session")
def need():
    def need(*programs):
        for program in programs:
            if shutil.which(program) is None:
                pytest.skip(f"needs {program}")

    return need


@pytest.fixture(scope="session")
def wheel(tmp_path_factory, worker_id):
    """Built from the sdist, once for all workers."""
    own = tmp_path_factory.getbasetemp()
    folder = (own if worker_id == "master" else own.parent) / "wheel"
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():  # From a copy, as building writes into the source.
            clutter = shutil.ignore_patterns(".*", "build", "demo", "tests", "*.egg-info", "__pycache__")
            source = shutil.copytree(Path(__file__).parents[1], folder / "source", ignore=clutter)
            subprocess.run([sys.executable, "-m", "build", "--outdir", folder, source], check=True)
    (built,) = folder.glob("*.whl")
    return built


@pytest.fixture
def few_samples(monkeypatch):
    """For adapting to a camera that shows one portrait, which needs far fewer samples than a real one."""
    monkeypatch.setattr(leaves, "_IMAGES", 500)
    monkeypatch.setattr(last_layer, "_SAMPLES", 1024)
    monkeypatch.setattr(fine_tuning, "_PART", 3)
    monkeypatch.setattr(fine_tuning, "MOST_STEPS", 40)


@pytest.fixture(scope="session")
def ert():
    return edge_align.load("ert")


@pytest.fixture(scope="session")
def slim():
    return edge_align.load("dsn-slim")


@pytest.fixture(scope="session")
def stage():
    """Draws a 640 x 480 frame with an oval portrait at each (centre, size, degrees); later ones lie in front."""
    people, random = [(to_grey(each.image), each.box) for each in portraits()], np.random.default_rng(0)
    wall = cv2.resize(random.uniform(70, 170, (12, 16)).astype(np.uint8), (640, 480), interpolation=cv2.INTER_CUBIC)

    def draw(*faces):
        frame = wall.copy()
        for index, (centre, size, degrees) in enumerate(faces):
            image, (left, top, side, _) = people[index % len(people)]
            middle, mask = (left + side / 2, top + side / 2), np.zeros_like(image)
            cv2.ellipse(mask, (middle, (1.25 * side, 1.6 * side), 0), 255, -1)
            placing = cv2.getRotationMatrix2D(middle, -degrees, size / side)
            placing[:, 2] += np.subtract((centre.real, centre.imag), middle)
            cv2.copyTo(*(cv2.warpAffine(each, placing, (640, 480)) for each in (cv2.blur(image, (2, 2)), mask)), frame)
        return frame

    return draw


@pytest.fixture(scope="session")
def make_clip(stage):
    """Writes a video of a face that wanders and leans, or of the bare wall."""

    def make(path, frames, rotation=0, empty=False):
        writer = None
        for index in range(frames):
            face = (320 + 240j + 90 * np.exp(index / 25 * 1j), 130 + 25 * np.sin(index / 9), 20 * np.sin(index / 7))
            frame = np.ascontiguousarray(np.rot90(stage(*[] if empty else [face]), rotation // 90))
            writer = writer or cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 10, frame.shape[::-1], False)
            writer.write(frame)
        writer.release()
        return path

    return make


@pytest.fixture(scope="session")
def armhf_root(need):
    need("qemu-arm")
    root = Path(__file__).parents[1] / "build/armhf"
    if not (root / "complete").exists():
        pytest.skip("needs an armhf root: run .ci/arm-root armhf build/armhf")
    return root


@pytest.fixture(scope="session")
def board_python(armhf_root):
    """The command for a Cortex-A9's Python, which has NumPy and tflite-runtime."""
    return emulated_python(["qemu-arm", "-cpu", "cortex-a9"], armhf_root)


@pytest.fixture(scope="session")
def random_network():
    """Makes a small slim network with every kind of layer."""

    def make(seed, side=32, landmarks=13, width=16, kernel=(3, 3), passes=1):
        random, plan = np.random.default_rng(seed), Architecture(side, 1)
        plan.downsample(width, 4 + seed % 2)
        fine = plan.residual(width)
        plan.add(32, kernel, 2)
        coarse = plan.residual(32)
        if plan.layers[-1].side > 8:
            plan.downsample(16)
        plan.summarise(16)
        plan.merge(width, coarse, fine)
        channels, filters = [1, *(layer.channels for layer in plan.layers)], []
        for layer in plan.layers:
            weights = random.normal(size=(layer.channels, layer.rows, layer.columns, channels[layer.source]))
            gain = random.uniform(0.3, 1.5) * (layer.skip > 0)
            filters.append(Filters(weights * 1.5 / weights[0].size ** 0.5, random.normal(5, 5, layer.channels), gain))
        shapes = [(landmarks, 2), (width, landmarks), (2 * landmarks + 17, 16), (16, 2 * landmarks)]
        arrays = [
            random.normal(0, size, shape).astype("f4")
            for size, shape in zip((0.5, 0.02, 0.01, 0.1), shapes, strict=True)
        ]
        return SlimModel(side, tuple(plan.layers), tuple(filters), passes, plan.summary, Decoder(1.25, *arrays))

    return make


@pytest.fixture(scope="session")
def dan():
    return edge_align.load("dan")


@pytest.fixture(scope="session")
def face():
    colour, box = warped_portrait(portraits()[0], (320, 270), 140, np.random.default_rng(1))
    return SimpleNamespace(colour=colour, image=to_grey(colour), box=tuple(box))


@pytest.fixture(scope="session")
def make_pictures():
    """Writes pictures of a portrait, with a boxes.csv."""

    def make(folder, count, seed=0, boxes=True, hard=False):
        random, portrait, rows = np.random.default_rng(seed), portraits()[0], ["image,left,top,width,height"]
        for index in range(count):
            image, box = (
                simulated_frame(portrait, random) if hard else warped_portrait(portrait, (220, 220), 110, random)
            )
            write_image(folder / f"{index:03}.png", image)
            rows.append(",".join([f"{index:03}.png", *(f"{each:.1f}" for each in box)]))
        if boxes:
            (folder / "boxes.csv").write_text("\n".join(rows) + "\n")
        return folder

    return make


@pytest.fixture(scope="session")
def draw_houses():
    """Writes a labelled folder of shapes that are not faces."""

    def draw(folder, count, seed):
        random, rows = np.random.default_rng(seed), ["image,left,top,width,height"]
        for index in range(count):
            corners = 64 + 30 * (HOUSE + random.normal(0, 0.15, HOUSE.shape))
            image = random.normal(60, 8, (128, 128)).astype(np.uint8)
            cv2.fillPoly(image, [np.round(corners * 16).astype(np.int32)], 190, cv2.LINE_AA, 4)
            write_image(folder / f"{index}.png", image)
            (folder / f"{index}.pts").write_text(format_pts(corners))
            rows.append(f"{index}.png,30,30,68,68")
        (folder / "boxes.csv").write_text("\n".join(rows))
        return folder

    return draw


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Runs the command line in the test's own folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["edge-align", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main()
        out, err = capsys.readouterr()
        status = stopped.value.code or 0
        if isinstance(status, str):
            status, err = 1, f"{err}{status}\n"
        document = json.loads(out) if "--json" in arguments and status == 0 else None
        return SimpleNamespace(status=status, out=out, err=err, json=document)

    return run


@pytest.fixture
def refused(cli):
    """Runs a command that must fail with one line, and returns that line."""

    def run(*arguments):
        done = cli(*arguments)
        assert (done.status, done.out) == (1, "")
        (line,) = done.err.splitlines()
        assert line.startswith("error: ")
        return line

    return run
