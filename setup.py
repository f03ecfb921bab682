"""Adds the lowered kernels to a wheel, and leaves out what a 32-bit board cannot have. The rest is in setup.cfg."""

import shutil
import sys
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py

# 32-bit Raspberry Pi OS reports aarch64 on a Pi 4 or 5, so no environment marker can tell that it has no wheels.
IS_32_BIT = sys.maxsize < 2**32
NUMBA = "numba>=0.68,<0.69"  # As in setup.cfg.


class BuildWithKernels(build_py):
    def run(self) -> None:
        package = Path(self.build_lib, "edge_align")
        shutil.rmtree(package, ignore_errors=True)  # An earlier build's modules would change the bitcode's name.
        super().run()
        # A checkout lowers them on first use, as they may change. A 32-bit board has no Numba, and uses an export.
        if not self.editable_mode and not IS_32_BIT:
            sys.path.insert(0, str(Path(__file__).parent.absolute()))
            from edge_align.compiler.build import ship_lowered

            ship_lowered(package)


if IS_32_BIT:
    needs = {"install_requires": ["numpy>=1.24"], "extras_require": {"tflite": ["tflite-runtime>=2.14"]}}
else:
    needs = {"setup_requires": [NUMBA, "platformdirs>=4"]}
setup(cmdclass={"build_py": BuildWithKernels}, **needs)
