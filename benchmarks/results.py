"""Scoring a job's transcript, the same way for every target."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from edge_align.benchmarks.cycles import CycleModel
from edge_align.benchmarks.job import DLIB_NAME, MEDIAPIPE_NAME, REFERENCE, YUNET_NAME, Manifest
from edge_align.benchmarks.protocol import Measurements, parse_run, split_transcript
from edge_align.data.schemes import scheme_named
from edge_align.errors import EdgeAlignError
from edge_align.evaluation.metrics import usual_errors
from edge_align.files import read_text

MICROSECONDS, INSTRUCTIONS = "microseconds", "instructions"
NOTHING = "none"  # The unit under an emulator that cannot count. Only results are checked, and every cost is 0.
_RATIO_FIELDS = {DLIB_NAME: "times_dlib", MEDIAPIPE_NAME: "times_mediapipe", YUNET_NAME: "times_yunet"}
_ARM_PARTS = {"0xc07": "A7", "0xc08": "A8", "0xc09": "A9", "0xc0f": "A15", "0xd03": "A53", "0xd04": "A35"}
_ARM_PARTS |= {"0xd05": "A55", "0xd07": "A57", "0xd08": "A72", "0xd09": "A73", "0xd0b": "A76"}


@dataclass
class Row:
    """`median`, `p99` and `load` are in the run's unit."""

    model: str
    interface: str
    median: float
    p99: float
    load: float
    peak_memory_kb: int | None
    file_bytes: int
    error: float | None = None
    normalisation: str | None = None
    desktop_difference_px: float | None = None  # The largest, over all faces and points.
    times_dlib: float | None = None  # dlib's median over this one, through the same interface.
    times_mediapipe: float | None = None  # One pass of its network alone, over this median.
    times_yunet: float | None = None
    mean: float | None = None  # These three are for tracking.
    worst: float | None = None  # With several rounds, each frame counts at its median.
    held: float | None = None  # The frames with a face, in %.
    estimated_cycles: float | None = None  # Under emulation, for the median call, or for tracking the mean frame.
    estimated_ms: float | None = None
    estimated_worst_ms: float | None = None


@dataclass(frozen=True)
class Run:
    target: str
    cpu: str
    clock_mhz: float | None
    governor: str | None
    emulated: bool
    unit: str
    faces: int
    face_source: str
    rows: list[Row]
    cycle_model: str | None = None  # What the rows' estimates come from. They are for `clock_mhz`.

    def to_json(self) -> str:
        """Return the document that `bench --json` prints for this run."""
        return json.dumps({"runs": [asdict(self)]}, indent=1)

    @classmethod
    def read(cls, path: Path) -> "Run":
        text = read_text(path, 16)
        with suppress(ValueError, KeyError, TypeError):
            (stored,) = json.loads(text)["runs"]
            run = cls(**stored | {"rows": [Row(**row) for row in stored["rows"]]})
            plausible = all(0 < row.median <= row.p99 and row.load >= 0 for row in run.rows)
            if run.unit in (MICROSECONDS, INSTRUCTIONS) and run.rows and plausible:
                return run
        raise EdgeAlignError(f"{path} is not a run that `bench --save` wrote.")


def score_job(job: Path, transcript: str, unit: str = MICROSECONDS, model: CycleModel | None = None) -> Run:
    manifest, parts = Manifest.read(job), split_transcript(transcript)
    if f"job {manifest.identity}" not in parts or "machine" not in parts:
        raise EdgeAlignError(f"the results are cut short, or are not from the job in {job}. Run its run.sh again.")
    try:
        with np.load(job / REFERENCE, allow_pickle=False) as stored:
            reference = dict(stored)
    except (OSError, ValueError, BadZipFile):
        raise EdgeAlignError(f"{job / REFERENCE} is missing or damaged. Write the bundle again.") from None
    emulated, per_unit = unit != MICROSECONDS, {MICROSECONDS: 1000, INSTRUCTIONS: 1, NOTHING: np.inf}[unit]
    found = [parse_run(parts.get(f"run {index}", []), entry.model) for index, entry in enumerate(manifest.entries)]
    rows = [_row(manifest, index, each, reference, per_unit) for index, each in enumerate(found)]
    for row, each in zip(rows, found, strict=True):
        if model:
            cycles = model.estimate(each.blocks, each.runs)
            row.estimated_cycles = float(np.median(cycles) if row.mean is None else cycles.mean())
            row.estimated_ms = row.estimated_cycles / model.mhz / 1000
            row.estimated_worst_ms = row.worst and float(cycles.max()) / model.mhz / 1000
    for peer in (row for row, entry in zip(rows, manifest.entries, strict=True) if entry.peer and row.median):
        for row in rows:
            if peer.model != DLIB_NAME or peer.interface == row.interface:
                setattr(row, _RATIO_FIELDS[peer.model], peer.median / row.median)
    emulator = f"{manifest.cpu.replace('generic', manifest.target)} under QEMU"
    machine = (emulator, model.mhz if model else None, None) if emulated else _machine(parts["machine"])
    return Run(
        manifest.target, *machine, emulated, unit, manifest.count, manifest.faces, rows, str(model) if model else None
    )


def _row(manifest: Manifest, index: int, found: Measurements, reference: dict[str, Any], per_unit: float) -> Row:
    entry, count = manifest.entries[index], manifest.count
    if len(found.points) != count * entry.answers or len({points.shape for points in found.points}) > 1:
        raise EdgeAlignError(f"the results for {entry.model} lack some faces or points. Copy them again.")
    # The first round warms the caches and pages the model in.
    points, warm = np.array(found.points), np.divide(found.calls[count:] or found.calls, per_unit)
    median, p99 = np.percentile(warm, (50, 99)).tolist()
    peak = found.peak_kb if median else None  # Or it would be the emulator's.
    row = Row(entry.model, entry.interface, median, p99, found.load / per_unit, peak, entry.file_bytes)
    if "truth" in reference and reference["truth"].shape == points.shape:
        row.normalisation, errors = usual_errors(points, reference["truth"], scheme_named(entry.scheme))
        row.error = float(errors.mean())
    if (desktop := reference.get(f"desktop{index}")) is not None:
        row.desktop_difference_px = float(np.linalg.norm(points - desktop, axis=2).max())
    if manifest.tracking and entry.answers:
        row.mean, row.held = float(warm.mean()), 100 * float(np.mean(points.any((1, 2))))
        row.worst = float(np.median(np.reshape(found.calls, (-1, count)), 0).max()) / per_unit
    return row


def _machine(lines: list[str]) -> tuple[str, float | None, str | None]:
    """Return the CPU's name, clock in MHz and governor, from what `machine.sh` printed."""
    facts: dict[str, str] = {}
    for key, _, value in (line.partition(":") for line in lines):
        facts.setdefault(key.strip(), value.strip())
    name = facts.get("model name") or facts.get("architecture", "unknown")
    if facts.get("CPU implementer") == "0x41" and facts.get("CPU part") in _ARM_PARTS:
        name = f"ARM Cortex-{_ARM_PARTS[facts['CPU part']]}"
    if facts.get("Hardware"):
        name += f", {facts['Hardware']}"
    clock = None
    for key, per_megahertz in (("cpu MHz", 1), ("scaling_cur_freq", 1000)):
        if facts.get(key, "").replace(".", "", 1).isdecimal():
            clock = float(facts[key]) / per_megahertz
    return name, clock, facts.get("scaling_governor") or None
