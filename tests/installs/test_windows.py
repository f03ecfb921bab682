"""Windows' own Python, under Wine."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

pytestmark = pytest.mark.slow

PROGRAM = """
import copy, sys, numpy, edge_align
image = numpy.load("face.npy")
tracker = copy.deepcopy(edge_align.Tracker(interval=1))
found = [edge_align.find_faces(image, model)[0] for model in ("ert", "dsn-slim")] + tracker.update(image)
numpy.save(sys.platform, [*(face.points for face in found), edge_align.load().align(image, found[0].box)])
"""


def test_windows_compiles_the_kernels_and_gives_the_same_bits(need, other_pythons, face, monkeypatch, tmp_path):
    need("wine")
    monkeypatch.chdir(tmp_path)
    np.save("face.npy", face.image)
    exec(PROGRAM, {})
    variables = os.environ | {
        "WINEPREFIX": str(tmp_path / "wine"),
        "WINEDEBUG": "-all",
        "WINEDLLOVERRIDES": "mscoree=;mshtml=;ucrtbase=n,b",
        "PYTHONPATH": f"Z:{Path(__file__).parents[2]}",
    }
    variables.pop("EDGE_ALIGN_CACHE", None)
    for command in (["winecfg", "-v", "win10"], [other_pythons / "windows/python.exe", "-c", PROGRAM]):
        done = subprocess.run(["wine", *command], env=variables, input="", capture_output=True, text=True, timeout=600)
        assert done.returncode == 0, done.stderr
    np.testing.assert_array_equal(np.load("win32.npy"), np.load("linux.npy"))
