"""No command opens a connection, or leaves a file, that its user did not name."""

import os
import re
import subprocess
import sys

import pytest

from edge_align.compiler.cache import writable_cache

pytestmark = pytest.mark.slow

COMMANDS = [
    "align camera --model dan",
    "track camera/clip.avi --out t.csv --draw t.mp4",
    "label camera --out labels",
    "distill camera --out my.eam",
    "evaluate dan labels --plot curve.png",
    "train dan labels --width 0.06 --effort 0.0003 --out own.eam",
    "export my.eam --out my.onnx",
    "export my.eam --out my.tflite",
    "export my.eam --out board",
    "bench my.onnx --limit 3",
    "info dan",
]


@pytest.fixture
def watched(need, tmp_path):
    """Runs Python in an empty network namespace, with an empty home. Returns the sockets it made, and its files."""
    need("unshare", "strace")
    isolated = ["unshare", "--net", *([] if os.geteuid() == 0 else ["--map-root-user"])]
    if subprocess.run([*isolated, "true"]).returncode:
        pytest.skip("needs network namespaces")
    home, log = tmp_path / "home", tmp_path / "calls"
    (home / "tmp").mkdir(parents=True)
    # Nothing else is passed on, as ONNX Runtime keeps quiet where it sees the variables of a CI service.
    variables = {"PATH": os.environ["PATH"], "HOME": home, "TMPDIR": home / "tmp", "EDGE_ALIGN_CACHE": writable_cache()}

    def run(*arguments):
        tracer = ["strace", "--follow-forks", "--seccomp-bpf", "--trace=socket", "--output", log]
        subprocess.run([*isolated, *tracer, sys.executable, *arguments], cwd=tmp_path, env=variables, check=True)
        files = [
            path for path in home.rglob("*") if path.is_file() and not re.search("matplotlib|fontconfig", str(path))
        ]
        return re.findall(r"socket\(AF_INET.*", log.read_text()), files

    return run


def test_no_command_reports_to_anyone(watched, make_pictures, make_clip, tmp_path):
    make_clip(make_pictures(tmp_path / "camera", 12) / "clip.avi", 6)
    for command in COMMANDS:
        assert watched("-m", "edge_align", *command.split()) == ([], []), command


def test_the_watch_sees_a_socket_and_a_file(watched):
    sockets, files = watched("-c", "import socket, pathlib; socket.socket(); (pathlib.Path.home() / 'id').touch()")
    assert len(sockets) == len(files) == 1
