"""The oldest dependencies that setup.cfg allows, the newest Python, and an app that PyInstaller has frozen."""

import configparser
import json
import os
import re
import resource
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from packaging.requirements import Requirement
from PIL import Image
from pillow_heif import register_heif_opener

import edge_align
from edge_align.data.video.source import Video

pytestmark = pytest.mark.slow
NOBODY, MOST_PROCESSES = 65534, 40


def lowest_versions():
    """Of every dependency and extra. PyTorch is left out, as all the other tests run with its lowest."""
    setup = configparser.ConfigParser()
    setup.read(Path(__file__).parents[2] / "setup.cfg")
    extras = [lines for extra, lines in setup["options.extras_require"].items() if extra != "dev"]
    for line in filter(None, "\n".join([setup["options"]["install_requires"], *extras]).splitlines()):
        needed = Requirement(line)
        if needed.name != "torch" and (needed.marker is None or needed.marker.evaluate()):
            (lowest,) = (each.version for each in needed.specifier if each.operator == ">=")
            yield f"{needed.name}=={'.'.join([*lowest.split('.'), '0', '0'][:3])}.*"


@pytest.fixture(scope="module")
def newest(install, other_pythons):
    return install(other_pythons / "newest/bin/python", "pyinstaller")


def use_every_command(run, folder, make_pictures, make_clip, face):
    def command(line):
        return run("edge-align", *line.split(), cwd=folder).stdout

    make_clip(make_pictures(folder / "camera", 12) / "clip.avi", 12)
    register_heif_opener()
    for suffix in ("jpg", "heic", "avif"):
        Image.fromarray(face.image).save(folder / f"{suffix}.{suffix}")
    faces = json.loads(command("align jpg.jpg heic.heic avif.avif --out points --draw --json"))["faces"]
    (expected,) = edge_align.find_faces(face.image)
    assert len(faces) == 3 and all(abs(each["points"] - expected.points).mean() < 1 for each in faces)
    assert (
        "1 id" in command("track camera/clip.avi --out t.csv --draw t.mp4") and len(list(Video(folder / "t.mp4"))) == 12
    )
    command("label camera --out labels")
    assert json.loads(command("distill labels --out my.eam --json"))["improved"]
    assert (
        json.loads(command("evaluate my.eam labels --plot curve.png --json"))["sets"]["labels"]["error"]["inter-ocular"]
        < 3
    )
    command("export my.eam --target cortex-a9 --out board")
    assert (folder / "board/libedge_align.a").stat().st_size and (folder / "board/camera.c").stat().st_size


def test_the_lowest_versions_work(install, make_pictures, make_clip, face, tmp_path):
    run = install(sys.executable, *lowest_versions())
    use_every_command(run, tmp_path, make_pictures, make_clip, face)
    for name in ("my.onnx", "my.tflite"):
        run("edge-align", "export", "my.eam", "--out", name, cwd=tmp_path)
        assert "1 face aligned" in run("edge-align", "align", "jpg.jpg", "--model", name, cwd=tmp_path).stdout


def test_the_newest_python_works_and_names_a_missing_extra(newest, make_pictures, make_clip, face, tmp_path):
    use_every_command(newest, tmp_path, make_pictures, make_clip, face)
    assert (
        "pip install" in newest("edge-align", "export", "my.eam", "--out", "my.onnx", cwd=tmp_path, check=False).stderr
    )
    newest("python", "-c", "import importlib.resources as r; assert (r.files('edge_align') / 'py.typed').is_file()")


def test_the_documented_steps_bring_back_a_users_own_opencv(newest, face, tmp_path):
    def has_windows():
        built = newest("python", "-c", "import cv2; print(cv2.getBuildInformation())").stdout
        return "NONE" not in re.search("GUI:.*", built)[0]

    version = re.search("opencv-python-headless==(.*)", newest("pip", "freeze").stdout)[1]
    for name in ("opencv-python", "opencv-python-headless"):  # Theirs first, as if they had installed us afterwards.
        newest("pip", "install", "--no-compile", "--no-deps", "--force-reinstall", f"{name}=={version}")
    assert not has_windows()
    page = (Path(__file__).parents[2] / "docs/platforms/desktops.md").read_text()
    for step in re.findall("^pip .*opencv-python.*", page, re.MULTILINE):
        newest(*shlex.split(step))
    assert has_windows()
    Image.fromarray(face.image).save(tmp_path / "face.png")
    assert "1 face aligned" in newest("edge-align", "align", "face.png", cwd=tmp_path).stdout


FIRST_FACE = """
import subprocess, sys, numpy
sys.modules["numba"] = subprocess.Popen = None
import edge_align
print(edge_align.find_faces(numpy.load("face.npy"))[0].points.mean())
"""


def test_a_wheels_first_face_needs_no_numba(newest, face, tmp_path):
    np.save(tmp_path / "face.npy", face.image)
    done = newest("python", "-c", f"import os; os.environ['EDGE_ALIGN_CACHE'] = 'empty'{FIRST_FACE}", cwd=tmp_path)
    assert done.stderr == "" and np.float32(done.stdout) == edge_align.find_faces(face.image)[0].points.mean()
    assert [path.name.split("-")[0] for path in (tmp_path / "empty").iterdir()] == ["kernels"]


APP = """
import sys, numpy, edge_align
for model in ("dsn-slim", "dan"):
    print(edge_align.find_faces(numpy.load("face.npy"), model)[0].points.mean())
if sys.argv[1:]:
    print(edge_align.distill("camera", out="my.eam").student_adapted)
"""


@pytest.mark.parametrize("options", [[], ["--collect-all", "edge_align"]], ids=["plain", "collect-all"])
def test_a_frozen_app_works_with_an_empty_cache(newest, make_pictures, face, options):
    with tempfile.TemporaryDirectory() as name:  # Unlike pytest's folders, another user can reach this one.
        folder = Path(name)
        folder.chmod(0o777)
        (folder / "app.py").write_text(APP)
        np.save(folder / "face.npy", face.image)
        make_pictures(folder / "camera", 14, hard=True)
        # The second build is only of the runtime, which is far quicker.
        unused = ("numba", "cv2", "av", "matplotlib", "PIL", "scipy", "sklearn") if options else ()
        left_out = [f"--exclude-module={each}" for each in unused]
        newest("pyinstaller", "app.py", *options, *left_out, cwd=folder)
        # An app that starts itself again can take the machine down, and no limit on processes holds for root.
        is_root = os.geteuid() == 0
        most = MOST_PROCESSES + (0 if is_root else len(list(Path("/proc").glob("[0-9]*/task/*"))))
        done = subprocess.run(
            [folder / "dist/app/app", *([] if options else ["distill"])],
            cwd=folder,
            env={"HOME": name, "OPENBLAS_NUM_THREADS": "1", "NUMBA_NUM_THREADS": "2"},
            user=NOBODY if is_root else None,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NPROC, (most, most)),
            capture_output=True,
            text=True,
            timeout=300,
        )
    assert (done.returncode, done.stderr) == (0, "")
    slim, dan, *adapted = done.stdout.split()
    assert np.float32(slim) == edge_align.find_faces(face.image)[0].points.mean()
    assert float(dan) == pytest.approx(float(slim), abs=1) and adapted == ([] if options else ["True"])
