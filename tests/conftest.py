import json
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import settings

import edge_align
from edge_align.cli.main import main
from edge_align.data.images import to_grey, write_image
from edge_align.data.portraits import portraits, warped_portrait
from edge_align.data.simulated_camera import simulated_frame

SHARED = Path(__file__).parents[2] / "shared"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="count a skipped test as a failure")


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
def ert():
    return edge_align.load("ert")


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
