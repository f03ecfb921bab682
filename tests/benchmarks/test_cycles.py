import shutil

import numpy as np
import pytest

from edge_align import EdgeAlignError
from edge_align.benchmarks.cycles import find_cycle_model
from edge_align.compiler.targets import find_target

MULTIPLY_IN_PLACE, MULTIPLY_APART = "00dc206e", "20dc216e"  # fmul v0.4s, v0.4s, v0.4s; and of v1.4s into v0.4s.
ARM_SQUARE, THUMB_SQUARE, THUMB_MOVE = "900000e0", "00fb00f0", "1146"  # mul r0, r0, r0; and mov r1, r2.


@pytest.fixture
def cycles_of(need):
    need("llvm-mca-22")

    def estimate(target, blocks, calls):
        return find_cycle_model(find_target(target), None).estimate(blocks, [np.array(call) for call in calls])

    return estimate


def test_a_call_costs_its_blocks_runs_and_a_dependency_costs_more(cycles_of):
    blocks, calls = [[MULTIPLY_IN_PLACE] * 8, [MULTIPLY_APART] * 8], [[[0, 10]], [[1, 10]], [[1, 30], [0, 20]]]
    chained, apart, mixed = cycles_of("aarch64", blocks, calls)
    assert 80 <= apart < chained / 3
    assert mixed == pytest.approx(2 * chained + 3 * apart)


def test_thumb_code_is_told_from_arm_code(cycles_of):
    blocks = [[ARM_SQUARE] * 8, [THUMB_SQUARE] * 8, [THUMB_MOVE, *[THUMB_SQUARE] * 8]]
    arm, *thumb = cycles_of("cortex-a9", blocks, [[[index, 1]] for index in range(3)])
    assert arm > 16 and thumb == pytest.approx([arm, arm], rel=0.1)


def test_a_core_with_no_model_is_named(cycles_of):
    with pytest.raises(EdgeAlignError, match="no model of cortex-a7"):
        find_cycle_model(find_target("cortex-a9", "cortex-a7"), None)


def test_bench_estimates_time_at_the_stated_clock(need, cli):
    need("qemu-arm", "llvm-mca-22")
    command = ["bench", "lbf", "--target", "cortex-a9", "--no-dlib", "--limit", "2"]
    shown = cli(*command, "--mhz", "500", "--save", "run.json").out
    assert "an estimate at 500 MHz" in shown and "leaves out cache misses" in shown
    (row,) = cli("bench", "--compare", "run.json", "--json").json["runs"][0]["rows"]
    assert 0.5 < row["estimated_cycles"] / row["median"] < 2  # The core issues at most two instructions a cycle.
    assert row["estimated_ms"] == pytest.approx(row["estimated_cycles"] / 500e3)
    assert cli("bench", "--mhz", "500").status == 2


def test_without_llvm_mca_the_counts_still_come(need, cli, monkeypatch):
    need("qemu-arm")
    monkeypatch.setattr(shutil, "which", lambda name, which=shutil.which: None if "mca" in name else which(name))
    done = cli("bench", "lbf", "--target", "cortex-a9", "--no-dlib", "--limit", "1")
    (line,) = done.err.splitlines()
    assert "Install Debian's llvm-22" in line and "median instr." in done.out and "est." not in done.out
