"""Adds the lowered kernels to a wheel. Everything else is in setup.cfg."""

import platform
import shutil
import sys
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py


class BuildWithKernels(build_py):
    def run(self) -> None:
        package = Path(self.build_lib, "edge_align")
        shutil.rmtree(package, ignore_errors=True)  # An earlier build's modules would change the bitcode's name.
        super().run()
        # A checkout lowers them on first use, as they may change. A 32-bit board has no Numba, and uses an export.
        if not self.editable_mode and platform.machine() not in ("armv7l", "armv8l"):
            sys.path.insert(0, str(Path(__file__).parent.absolute()))
            from edge_align.compiler.build import ship_lowered

            ship_lowered(package)


setup(cmdclass={"build_py": BuildWithKernels})
