"""Scoring a job's transcript, the same way for every target."""

import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from edge_align.benchmarks.job import DLIB_NAME, MEDIAPIPE_NAME, REFERENCE, YUNET_NAME, Entry, Manifest
from edge_align.benchmarks.protocol import Measurements, parse_run, split_transcript
from edge_align.data.schemes import scheme_named
from edge_align.data.text import read_text
from edge_align.errors import EdgeAlignError
from edge_align.evaluation.metrics import usual_errors

MICROSECONDS, INSTRUCTIONS = "microseconds", "instructions"
_ARM_PARTS = {"0xc07": "A7", "0xc08": "A8", "0xc09": "A9", "0xc0f": "A15", "0xd03": "A53", "0xd04": "A35"}
_ARM_PARTS |= {"0xd05": "A55", "0xd07": "A57", "0xd08": "A72", "0xd09": "A73", "0xd0b": "A76"}


@dataclass(frozen=True)
class Row:
    """`median`, `p99` and `load` are in the run's unit."""

    model: str
    interface: str
    median: float
    p99: float
    load: float
    peak_memory_kb: int | None
    file_bytes: int
    error: float | None
    normalisation: str | None
    desktop_difference_px: float | None  # The largest, over all faces and points.
    times_dlib: float | None = None  # dlib's median over this one, through the same interface.
    times_mediapipe: float | None = None  # One pass of its network alone, over this median.
    times_yunet: float | None = None
    mean: float | None = None  # These three are for tracking.
    worst: float | None = None  # With several rounds, each frame counts at its median.
    held: float | None = None  # The frames with a face, in %.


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

    def to_json(self) -> str:
        """As `bench --json` prints it."""
        return json.dumps({"runs": [asdict(self)]}, indent=1)

    @classmethod
    def read(cls, path: Path) -> "Run":
        text = read_text(path, 16)
        try:
            (stored,) = json.loads(text)["runs"]
            run = cls(**stored | {"rows": [Row(**row) for row in stored["rows"]]})
            if (
                run.unit in (MICROSECONDS, INSTRUCTIONS)
                and run.rows
                and all(0 < row.median <= row.p99 and row.load >= 0 for row in run.rows)
            ):
                return run
        except (ValueError, KeyError, TypeError):
            pass
        raise EdgeAlignError(f"{path} is not a run that `bench --save` wrote.")


def score_job(job: Path, transcript: str, emulated: bool) -> Run:
    manifest, parts = Manifest.read(job), split_transcript(transcript)
    if f"job {manifest.identity}" not in parts or "machine" not in parts:
        raise EdgeAlignError(f"the results are cut short, or are not from the job in {job}. Run its run.sh again.")
    try:
        with np.load(job / REFERENCE, allow_pickle=False) as stored:
            reference = dict(stored)
    except (OSError, ValueError, BadZipFile):
        raise EdgeAlignError(f"{job / REFERENCE} is missing or damaged. Write the bundle again.") from None
    rows = []
    for index, entry in enumerate(manifest.entries):
        found = parse_run(parts.get(f"run {index}", []), entry.model)
        if len(found.points) != manifest.count * entry.answers or len({points.shape for points in found.points}) > 1:
            raise EdgeAlignError(f"the results for {entry.model} lack some faces or points. Copy them again.")
        rows.append(
            _row(
                entry,
                found,
                manifest.count,
                1 if emulated else 1000,
                reference.get("truth"),
                reference.get(f"desktop{index}"),
            )
        )
        if manifest.tracking and entry.answers:
            frames = np.median(np.reshape(found.calls, (-1, manifest.count)), 0) / (1 if emulated else 1000)
            held = 100 * float(np.mean([points.any() for points in found.points]))
            mean = float(np.mean(found.calls[manifest.count :] or found.calls)) / (1 if emulated else 1000)
            rows[-1] = replace(rows[-1], mean=mean, worst=float(frames.max()), held=held)
    peers = [row for row, entry in zip(rows, manifest.entries, strict=True) if entry.peer]
    for peer in peers:
        for index, row in enumerate(rows):
            if peer.model == MEDIAPIPE_NAME:
                rows[index] = replace(row, times_mediapipe=peer.median / row.median)
            elif peer.model == YUNET_NAME:
                rows[index] = replace(row, times_yunet=peer.median / row.median)
            elif peer.model == DLIB_NAME and peer.interface == row.interface:
                rows[index] = replace(row, times_dlib=peer.median / row.median)
    machine = (
        (f"{manifest.cpu.replace('generic', manifest.target)} under QEMU", None, None)
        if emulated
        else _machine(parts["machine"])
    )
    return Run(
        manifest.target,
        *machine,
        emulated,
        INSTRUCTIONS if emulated else MICROSECONDS,
        manifest.count,
        manifest.faces,
        rows,
    )


def _row(entry: Entry, found: Measurements, count: int, per_unit: int, truth: Any, desktop: Any) -> Row:
    points, error, normalisation = np.array(found.points), None, None
    if truth is not None and truth.shape == points.shape:
        normalisation, errors = usual_errors(points, truth, scheme_named(entry.scheme))
        error = float(errors.mean())
    difference = None if desktop is None else float(np.linalg.norm(points - desktop, axis=2).max())
    # The first round warms the caches and pages the model in.
    median, p99 = np.percentile(found.calls[count:] or found.calls, (50, 99)) / per_unit
    return Row(
        entry.model,
        entry.interface,
        float(median),
        float(p99),
        found.load / per_unit,
        found.peak_kb,
        entry.file_bytes,
        error,
        normalisation,
        difference,
    )


def _machine(lines: list[str]) -> tuple[str, float | None, str | None]:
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
