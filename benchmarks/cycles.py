"""Estimating cycles under emulation: each block's runs, times its cost in llvm-mca's model of the core's pipeline.

A block costs what one pass takes when it is repeated. Cache misses and mispredicted branches are left out.
"""

import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edge_align.compiler.targets import Target
from edge_align.converters.toolchain import run_tool
from edge_align.errors import EdgeAlignError

_USUAL_MHZ = {"cortex-a9": 792, "cortex-a53": 1200, "cortex-a72": 1500, "cortex-a76": 2400}  # i.MX6Q; Pi 3, 4 and 5.
_USUAL_MHZ |= {"cortex-m7": 480, "cortex-m55": 400}  # STM32H743; Alif Ensemble.
_OTHER_MHZ = 1000
_STAND_INS = {"cortex-a76": "neoverse-n1"}  # Its server version. LLVM would model an A76 as the much older A57.
_OLDEST_LLVM, _NEWEST_LLVM = 19, 40  # Older ones stop at an instruction that a model lacks.
_MODELLED_SHARE = 0.998  # Of the instructions that ran.
# A call costs one cycle, as the callee's blocks are counted too.
_OPTIONS = ("-iterations=40", "-call-latency=1", "-skip-unsupported-instructions=any", "-all-views=0", "-summary-view")
_ADDITION = {"armv7": "010080e2", "aarch64": "00040091", "thumbv7em": "0130", "thumbv8.1m.main": "0130"}
_FEATURES = {"armv7": "+neon", "aarch64": "+all"}  # A Cortex-M's name implies its own.
_SEPARATOR = {"arm": "ffdfffe7", "thumb": "ffde", "aarch64": "ffff0000"}  # Each is a `udf`, which no block holds.


@dataclass(frozen=True)
class CycleModel:
    program: Path
    release: int
    architecture: str
    core: str
    mhz: float

    def __str__(self) -> str:
        return f"llvm-mca {self.release}'s model of {self.core}"

    def estimate(self, blocks: Sequence[Sequence[str]], calls: Sequence[np.ndarray]) -> np.ndarray:
        """Each call's cycles. A block is its instructions in hex, and a call is rows of a block's index and runs."""
        lengths, every = np.array([len(block) for block in blocks]), np.concatenate(calls)
        runs = np.bincount(every[:, 0], every[:, 1], len(blocks))
        order = np.argsort(-runs * lengths, kind="stable")
        hot = order[: 1 + np.searchsorted(np.cumsum((runs * lengths)[order]), _MODELLED_SHARE * runs @ lengths)]
        costs, modes = np.zeros(len(blocks)), np.array([self._mode(blocks[index]) for index in hot])
        for mode in set(modes):
            costs[hot[modes == mode]] = self._costs([blocks[index] for index in hot[modes == mode]], mode)
        # The cold blocks, of which an interpreter has thousands, get the others' mean.
        costs = lengths * np.where(costs, costs, np.average(costs, weights=runs * lengths * (costs > 0)))
        return np.array([costs[call[:, 0]] @ call[:, 1] for call in calls])

    def _mode(self, block: Sequence[str]) -> str:
        """QEMU does not tell Thumb from ARM. A Thumb instruction has 2 bytes, or else a first halfword from 0xE800."""
        if self.architecture == "aarch64":
            return "aarch64"
        if self.architecture.startswith("thumb"):
            return "thumb"
        return "thumb" if any(len(each) == 4 for each in block) or all(each[2:4] >= "e8" for each in block) else "arm"

    def _costs(self, blocks: Sequence[Sequence[str]], mode: str) -> list[float]:
        """Each block's cycles for one instruction, or 0 if it could not be modelled."""
        triple, features = self.architecture.replace("arm", mode), _FEATURES.get(self.architecture, "")
        machine = [f"-mcpu={self.core}", f"-mattr={features}"]
        code = bytes.fromhex("".join("".join(block) + 2 * _SEPARATOR[mode] for block in blocks))
        disassembler = self.program.with_name(self.program.name.replace("mca", "mc"))
        listing = run_tool([disassembler, "--disassemble", f"-triple={triple}", *machine], " ".join(map(hex, code)))
        texts = re.split(r"(?:\tudf.*\n){1,2}", listing)[:-1]  # A misread instruction may swallow the first.
        regions = "".join(f"# LLVM-MCA-BEGIN {index}\n{text}# LLVM-MCA-END\n" for index, text in enumerate(texts))
        report = run_tool([self.program, f"-mtriple={triple}", *machine, *_OPTIONS], regions)
        found = re.findall(r"Region - (\d+)\s+Iterations.*\sInstructions: +(\d+)\sTotal Cycles: +(\d+)", report)
        costs = {int(index): int(cycles) / int(instructions) for index, instructions, cycles in found}
        return [costs.get(index, 0) for index in range(len(blocks))]


def find_cycle_model(target: Target, mhz: float | None) -> CycleModel:
    """Raises if there is no llvm-mca that is new enough, or if it has no model of the target's core."""
    for suffix in ("", *(f"-{release}" for release in range(_NEWEST_LLVM, _OLDEST_LLVM - 1, -1))):
        program = shutil.which(f"llvm-mca{suffix}")
        release = re.search(r"version (\d+)", run_tool([program, "--version"])) if program else None
        if program and release and int(release[1]) >= _OLDEST_LLVM:
            break
    else:
        raise EdgeAlignError(f"they need llvm-mca {_OLDEST_LLVM} or later. Install Debian's llvm-22.")
    core = target.emulator.cpu if target.emulator and target.cpu == "generic" else target.cpu
    clock, architecture = mhz or _USUAL_MHZ.get(core, _OTHER_MHZ), target.triple.partition("-")[0]
    model = CycleModel(Path(program), int(release[1]), architecture, _STAND_INS.get(core, core), clock)
    try:
        model.estimate([[_ADDITION[architecture]]], [np.array([[0, 1]])])
    except EdgeAlignError:
        raise EdgeAlignError(f"{Path(program).name} has no model of {core}. Name a similar --cpu.") from None
    return model
