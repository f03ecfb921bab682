"""Clean environments, outside the checkout, with the wheel that the sdist builds."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def other_pythons():
    if not (ROOT / "build/pythons/complete").exists():
        pytest.skip("needs other Pythons: run .ci/other-pythons build/pythons")
    return ROOT / "build/pythons"


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    # From a copy, as building writes into the source, and another worker may be doing so too.
    clutter = shutil.ignore_patterns(".*", "build", "demo", "tests", "*.egg-info", "__pycache__")
    subprocess.run(
        [sys.executable, "-m", "build", "--outdir", folder, shutil.copytree(ROOT, folder / "source", ignore=clutter)],
        check=True,
    )
    (built,) = folder.glob("*.whl")
    return built


@pytest.fixture(scope="session")
def install(wheel, tmp_path_factory):
    """Makes an environment, and returns a function that runs one of its programs."""

    def make(python, *requirements):
        folder = tmp_path_factory.mktemp("environment")
        subprocess.run([python, "-m", "venv", folder / "venv"], check=True)

        def run(program, *arguments, cwd=folder, check=True):
            variables = os.environ | {"EDGE_ALIGN_CACHE": str(folder / "cache")}
            command = [folder / "venv/bin" / program, *arguments]
            done = subprocess.run(command, cwd=cwd, env=variables, capture_output=True, text=True)
            assert not (check and done.returncode), done.stderr
            return done

        run("pip", "install", "--no-compile", "--only-binary", ":all:", wheel, *requirements)
        return run

    return make
