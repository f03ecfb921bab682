"""Clean environments, outside the checkout, with the wheel that the sdist builds."""

import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def other_pythons():
    if not (ROOT / "build/pythons/complete").exists():
        pytest.skip("needs other Pythons: run .ci/other-pythons build/pythons")
    return ROOT / "build/pythons"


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
