"""The camera examples. The libraries' own tests are in test_c_library.py."""

import os
import runpy
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import pytest

EXAMPLES = Path(__file__).parents[3] / "examples"
LAYOUTS = {
    "grey": lambda luma: luma,
    "nv12": lambda luma: np.vstack([luma, luma[:240]]),
    "yuyv": lambda luma: np.dstack([luma, 255 - luma]),
    "uyvy": lambda luma: np.dstack([255 - luma, luma]),
    "y10": lambda luma: luma.astype("<u2") << 2,
    "y16": lambda luma: luma.astype("<u2") << 8,
}


def numbers(text):
    return [[float(word) for word in line.split() if not word.isalpha() or word == "nan"] for line in text.splitlines()]


@pytest.mark.parametrize(
    ("name", "driver"),
    [
        ("nv12", None),
        ("y16", None),
        ("yuyv", ("YUYV", 0)),
        ("grey", ("GREY", 0)),
        ("uyvy", ("UYVY", 1)),
        ("y10", ("Y10", 1)),
        ("nv12", ("NV12M", 1)),
    ],
)
def test_the_camera_example_tracks_as_python_does(need, exported, frames, tracked, tmp_path, name, driver):
    need("arm-linux-gnueabihf-gcc", "qemu-arm")
    folder, fake = exported("cortex-a9"), []
    given = np.array([*map(LAYOUTS["grey" if driver and name == "nv12" else name], frames)])
    if driver:
        fake = [Path(__file__).with_name("fake_camera.c"), "-Wl,--wrap=ioctl,--wrap=mmap", f"-DPLANAR={driver[1]}"]
        fake += [f"-DFOURCC=V4L2_PIX_FMT_{driver[0]}", f"-DPIXEL_BYTES={given.nbytes // frames.nbytes}"]
    build = ["-static", "-Wall", "-Wextra", "-Werror", folder / "camera.c", *fake, folder / "libedge_align.a"]
    subprocess.run(["arm-linux-gnueabihf-gcc", *build, "-o", tmp_path / "camera"], check=True)
    command = ["qemu-arm", "-cpu", "cortex-a9", tmp_path / "camera", folder / "model.eam", folder / "detector.eam"]
    arguments = ["/dev/null", name, "600", "400"] if driver else ["-", name, "640", "480"]
    done = subprocess.run([*command, *arguments], input=given.tobytes(), capture_output=True)
    assert (done.returncode, b"went away" in done.stderr) == ((1, True) if driver else (0, False))
    np.testing.assert_allclose(numbers(done.stdout.decode()), tracked(frames)[:, :12], atol=0.051)
    if driver:
        done = subprocess.run([*command, "/dev/null", "y12", "640", "480"], capture_output=True)
        assert b"does not give that format" in done.stderr


def test_the_gstreamer_example_tracks_with_the_exported_package(exported, frames, tracked, tmp_path):
    probe = "import gi, numpy; gi.require_version('GstVideo', '1.0')"
    if subprocess.run(["sh", "-c", f'/usr/bin/python3 -c "{probe}"']).returncode:
        pytest.skip("needs Debian's python3-gi, python3-numpy, gir1.2-gst-plugins-base-1.0, gstreamer1.0-plugins-base")
    frames[:, :, :638].tofile(tmp_path / "frames")  # GStreamer pads these rows.
    source = "filesrc location=frames ! rawvideoparse format=gray8 width=638 height=480 framerate=1000000/33333"
    command = ["/usr/bin/python3", EXAMPLES / "gstreamer.py", f"{source} plane-strides=<638> frame-size={638 * 480}"]
    variables = {"PYTHONPATH": str(exported("host") / "python"), "HOME": os.environ["HOME"]}
    printed = subprocess.check_output(command, cwd=tmp_path, env=variables, text=True)
    np.testing.assert_allclose(numbers(printed), tracked(frames[:, :, :638])[:, [1, 7, 8, 9]], atol=0.051)
    done = subprocess.run([*command[:2], source.replace("=frames", "=absent")], env=variables, capture_output=True)
    assert done.returncode == 1 and done.stderr.startswith(b"error: ")


def test_the_picamera2_example_tracks_a_mock_camera(frames, tracked, monkeypatch, capsys):
    requests = [MagicMock() for _ in frames]
    for at, (request, luma) in enumerate(zip(requests, frames, strict=True)):
        request.make_array.return_value = np.pad(luma, ((0, 240), (0, 64)))  # YUV420, at its stride.
        request.get_metadata.return_value = {"SensorTimestamp": at * 33_333_000}
    camera = MagicMock(**{"capture_request.side_effect": [*requests, KeyboardInterrupt]})
    monkeypatch.setitem(sys.modules, "picamera2", SimpleNamespace(Picamera2=lambda: camera))
    with pytest.raises(KeyboardInterrupt):
        runpy.run_path(EXAMPLES / "raspberry_pi.py")
    np.testing.assert_allclose(numbers(capsys.readouterr().out), tracked(frames)[:, [1, 7, 8, 9]], atol=0.051)
    assert all(request.release.call_count == 1 for request in requests)
