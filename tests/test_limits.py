"""Input past a stated limit is refused without using much memory, and below the limits memory use does not grow."""

import os
import resource
import struct
import subprocess
import sys
import tracemalloc
import zlib
from contextlib import redirect_stdout
from pathlib import Path

import pytest

import edge_align
from edge_align.cli.main import main
from edge_align.data.images import write_image

CAP = 400 << 20


def refusal_under_a_cap(folder, *arguments):
    done = subprocess.run(
        [sys.executable, "-m", "edge_align", *arguments],
        cwd=folder,
        env=os.environ | dict.fromkeys(("NUMBA_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP)),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1 and "Traceback" not in done.stderr
    return done.stderr


def blank_png(side):
    def chunk(kind, content):
        return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))

    rows = zlib.compress(bytes((side // 8 + 1) * side), 1)
    header = struct.pack(">2I5B", side, side, 1, 0, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")


def test_a_small_file_of_too_many_pixels_is_not_unpacked(slim, tmp_path):
    (tmp_path / "wide.png").write_bytes(blank_png(24_000))
    assert "limit of 16384 pixels" in refusal_under_a_cap(tmp_path, "align", "wide.png")


@pytest.mark.parametrize(
    ("name", "command"),
    [("a.jpg", "align a.jpg"), ("a.eam", "info a.eam"), ("a.xml", "align a.xml"), ("boxes.csv", "align .")],
)
def test_a_huge_file_is_not_read(slim, face, tmp_path, name, command):
    write_image(tmp_path / "face.png", face.image)
    with (tmp_path / name).open("wb") as sparse:
        sparse.truncate(3 << 30)
    assert f"{name} is over the limit" in refusal_under_a_cap(tmp_path, *command.split())


def test_xml_that_unfolds_without_end_is_refused(slim, tmp_path):
    entities = "".join(f"<!ENTITY e{depth + 1} '{f'&e{depth};' * 10}'>" for depth in range(10))
    (tmp_path / "a.xml").write_text(f"<!DOCTYPE dataset [<!ENTITY e0 'face'>{entities}]><dataset>&e10;</dataset>")
    assert "cannot be read as imglab XML" in refusal_under_a_cap(tmp_path, "align", "a.xml")


def test_too_many_faces_or_landmarks_are_refused(slim, face, tmp_path):
    write_image(tmp_path / "a.png", face.image)
    (tmp_path / "a.pts").write_text("".join(f"{index} 5\n" for index in range(1025)))
    assert "1025 points, not 2 to 1024" in refusal_under_a_cap(tmp_path, "evaluate", "lbf", ".")
    rows = (f"a.png,{index / 100},0,50,50" for index in range(1025))
    (tmp_path / "boxes.csv").write_text("\n".join(["image,left,top,width,height", *rows]))
    assert "limit of 1,024 faces" in refusal_under_a_cap(tmp_path, "align", ".")


def test_tracking_leaks_no_memory(stage):
    tracker, frames = edge_align.Tracker("lbf"), [stage((320 + 240j, 150, 0))] * 40 + [stage()] * 10

    def run(laps):
        return sum(len(tracker.update(frame)) for _ in range(laps) for frame in frames)

    tracemalloc.start()
    try:
        run(5)
        before, faces = tracemalloc.get_traced_memory()[0], run(50)
        grown = tracemalloc.get_traced_memory()[0] - before
    finally:
        tracemalloc.stop()
    assert faces > 1000 and grown < faces


@pytest.mark.parametrize("options", [("--out", "points"), ("--json",)])
def test_aligns_memory_does_not_grow_with_the_faces(face, monkeypatch, tmp_path, options):
    def peak(pictures):
        rows = [f"{index}.png,{80 + shift},60,140,140" for index in range(pictures) for shift in range(10)]
        for index in range(pictures):
            write_image(tmp_path / f"{pictures}/{index}.png", face.image)
        (tmp_path / f"{pictures}/boxes.csv").write_text("\n".join(["image,left,top,width,height", *rows]))
        monkeypatch.setattr(sys, "argv", ["edge-align", "align", str(pictures), "--model", "lbf", *options])
        tracemalloc.start()
        try:
            with Path(os.devnull).open("w") as sink, redirect_stdout(sink), pytest.raises(SystemExit, match="0"):
                main()
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NUMBA_NUM_THREADS", "1")  # So that few pictures' faces are in flight at the peak.
    _, many, few = peak(1), peak(66), peak(6)
    assert (many - few) / 600 < 1000  # Bytes a face. Its points alone would be 13,000.
