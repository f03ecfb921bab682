import os
import subprocess
import sys
import tempfile

import pytest

from edge_align import EdgeAlignError
from edge_align.compiler import build as compiler
from edge_align.compiler.cache import writable_cache


@pytest.fixture
def no_home(tmp_path, monkeypatch):
    """Not even root can make a folder under a file."""
    (tmp_path / "file").touch()
    monkeypatch.setenv("EDGE_ALIGN_CACHE", str(tmp_path / "file/cache"))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", None)
    return tmp_path / f"edge-align-cache-{os.getuid()}"


def test_with_no_home_kernels_are_still_compiled_only_once(no_home, monkeypatch):
    builds = []
    monkeypatch.setattr(compiler, "_build", lambda target: builds.append(target) or b"object code")
    assert compiler.compile("aarch64") == compiler.compile("aarch64") == b"object code"
    assert len(builds) == len(list(no_home.iterdir())) == 1


def cache_hits_of_a_loop():
    program = "import numpy; from edge_align.training.trees.loops import in_blocks as loop"
    program += "; assert loop(numpy.ones((1, 16), 'f4')).sum() == 16; print(len(loop.stats.cache_hits))"
    return int(subprocess.check_output([sys.executable, "-c", program]))


def test_a_damaged_loop_is_compiled_again(tmp_path, monkeypatch):
    monkeypatch.setenv("EDGE_ALIGN_CACHE", str(tmp_path))
    cache_hits_of_a_loop()
    (entry,) = tmp_path.glob("loops-*/*/loops.in_blocks-*.nbc")
    with entry.open("r+b") as stream:
        stream.seek(512)
        stream.write(bytes(4096))
    assert [cache_hits_of_a_loop() for _ in range(2)] == [0, 1]


def test_a_frozen_app_never_starts_itself_as_the_compiler(tmp_path, monkeypatch):
    monkeypatch.setattr(compiler, "read_cached", lambda name: None)
    monkeypatch.setattr(sys, "frozen", True, raising=False)
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: pytest.fail("a process was started"))
    with pytest.raises(EdgeAlignError, match="frozen app"):
        compiler.lowered()


def test_and_so_are_the_trainers_loops(no_home):
    assert [cache_hits_of_a_loop() for _ in range(2)] == [0, 1]
    assert list(no_home.glob("loops-*/*/loops.in_blocks-*.nbc"))


@pytest.mark.parametrize("fault", ["open to all", "a link"])
def test_a_spare_folder_that_others_could_fill_is_not_used(no_home, fault):
    if fault == "a link":
        no_home.symlink_to(no_home.parent)
    else:
        no_home.mkdir()
        no_home.chmod(0o777)
    assert writable_cache() is None
