"""The docs' examples, run as they are written but with short training."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

import edge_align
from edge_align.adaptation.labelling import label_folder
from edge_align.adaptation.refitting import fine_tuning, leaves
from edge_align.adaptation.teacher import find_teacher
from edge_align.data.images import write_image
from edge_align.data.terms import TERMS_300W
from edge_align.runtime.loading import model_path

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path for path in (ROOT / "README.md", *sorted((ROOT / "docs").glob("**/*.md")))}
# These need a board, a camera, an SDK or the face data. Other tests give them stand-ins.
NEEDS_MORE = re.compile(r"--ssh|track 0|rtsp://|\$CC|DATA|tflite_runtime|on the board")
SHORT_TRAINING = {
    "ert": "--effort 0.03",
    "dsn-slim": "--effort 0.001 --width 0.1",
    "dan": "--effort 0.008 --width 0.06",
    "detector": "--effort 0.008 --width 0.4",
}


def examples(page):
    """Each `edge-align` command as its words, and each Python block as its text."""
    for language, block in re.findall(r"```(sh|python)\n(.*?)```", PAGES[page].read_text(), re.DOTALL):
        if language == "python" and not NEEDS_MORE.search(block):
            yield block
        for line in block.splitlines() if language == "sh" else ():
            if line.startswith("edge-align ") and not NEEDS_MORE.search(line):
                words = shlex.split(line, comments=True)[1:]
                yield words + SHORT_TRAINING[words[1]].split() if words[0] == "train" else words


def run_page(page, cli, names):
    for example in examples(page):
        if isinstance(example, str):
            exec(example, names)
        else:
            done = cli(*example)
            assert done.status == 0, (example, done.err)


@pytest.fixture(autouse=True)
def few_augmented_samples(few_samples, monkeypatch):
    monkeypatch.setattr(leaves, "_IMAGES", 300)
    monkeypatch.setattr(fine_tuning, "MOST_STEPS", 10)


@pytest.fixture(scope="module")
def users_files(make_pictures, make_clip, stage, face, tmp_path_factory):
    folder = tmp_path_factory.mktemp("user")
    make_pictures(folder / "my-pictures", 14, hard=True)
    label_folder(make_pictures(folder / "others", 12, seed=1), folder / "labelled", find_teacher("dsn-medium"))
    (folder / "clips").mkdir()
    make_clip(folder / "clips/walk.avi", 50), make_clip(folder / "clip.mp4", 15)
    make_clip(folder / "empty-room.mp4", 15, empty=True)
    write_image(folder / "photo.jpg", face.colour)
    frame = np.rot90(stage((320 + 240j, 130, 0)))[:480].repeat(2, 1)[:, :640]
    (folder / "dump.raw").write_bytes(np.dstack([frame, np.full_like(frame, 128)]).tobytes() * 3)
    shutil.copy(model_path("dsn-slim"), folder / "my.eam")
    return folder


def runnable_pages():
    """Those that train, adapt or build for another platform are slow, except for the README."""
    for page in PAGES:
        learns = any(each[0] == "train" or "distill" in str(each) for each in examples(page))
        if any(examples(page)) and page != "commercial-use.md":
            slow = (learns and page != "README.md") or PAGES[page].parent.name == "platforms"
            yield pytest.param(page, marks=[pytest.mark.slow] * slow)


@pytest.mark.parametrize("page", list(runnable_pages()))
def test_a_pages_examples_run(page, users_files, face, cli, need, tmp_path):
    need(*["javac"] * (page == "android.md"))
    shutil.copytree(users_files, tmp_path, dirs_exist_ok=True)
    frames = [(face.colour, index / 30) for index in range(15)]
    run_page(page, cli, {"image": face.colour, "frames": frames})


@pytest.mark.slow
def test_models_from_a_users_own_data_carry_none_of_the_bundled_terms(draw_houses, cli, tmp_path):
    draw_houses(tmp_path / "labelled", 200, 0), draw_houses(tmp_path / "my-pictures", 40, 1)
    for path in (tmp_path / "my-pictures/boxes.csv", *tmp_path.glob("my-pictures/*.pts")):
        path.unlink()
    run_page("commercial-use.md", cli, {})
    for path in ("product.eam", "product/model.eam", "product/detector.eam"):
        assert edge_align.load(path).card.terms == ("Ours.",)
    exported = [path.read_bytes() for path in (tmp_path / "product").rglob("*.eam")]
    assert exported and not any(TERMS_300W.encode() in content for content in exported)


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", PAGES[page].read_text()):
        target = PAGES[page].parent / file if file else PAGES[page]
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], anchor
