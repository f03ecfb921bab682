import getpass
import os
import shutil
import socket
import subprocess
import time
from pathlib import Path

import pytest

from edge_align.benchmarks.board import Board


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def write_config(folder, port):
    options = f"HostName 127.0.0.1\nPort {port}\nIdentityFile {folder}/key\nIdentitiesOnly yes\nIdentityAgent none\n"
    (folder / "config").write_text(
        f"{options}BatchMode yes\nStrictHostKeyChecking no\nUserKnownHostsFile {folder}/known\n"
    )
    return ["--ssh", f"{getpass.getuser()}@board", "--ssh-config", folder / "config"]


@pytest.fixture(scope="module")
def board(need, tmp_path_factory):
    """A Dropbear on loopback whose sessions see only BusyBox, with a home of its own for its keys."""
    need("dropbear", "dropbearkey", "ssh", "ssh-keygen", "busybox")
    wrapper = next(Path("/usr/lib").glob("*/libnss_wrapper.so"), None)
    if wrapper is None:
        pytest.skip("needs libnss-wrapper")
    folder, port = tmp_path_factory.mktemp("board"), free_port()
    for name in (".ssh", "bin"):
        (folder / name).mkdir(mode=0o700)
    subprocess.run(["busybox", "--install", "-s", folder / "bin"], check=True)
    subprocess.run(["dropbearkey", "-t", "ed25519", "-f", folder / "host-key"], check=True, capture_output=True)
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / "key"], check=True)
    (folder / "shell").write_text(f'PATH={folder}/bin exec {shutil.which("busybox")} sh -c "$SSH_ORIGINAL_COMMAND"\n')
    (folder / ".ssh/authorized_keys").write_text(f'command="sh {folder}/shell" {(folder / "key.pub").read_text()}')
    (folder / "passwd").write_text(f"{getpass.getuser()}:x:{os.getuid()}:{os.getgid()}::{folder}:/bin/sh\n")
    environment = os.environ | {
        "LD_PRELOAD": str(wrapper),
        "NSS_WRAPPER_PASSWD": str(folder / "passwd"),
        "NSS_WRAPPER_GROUP": "/etc/group",
    }
    command = [
        "dropbear",
        "-F",
        "-E",
        "-s",
        "-j",
        "-k",
        "-p",
        f"127.0.0.1:{port}",
        "-r",
        folder / "host-key",
        "-P",
        folder / "pid",
    ]
    with subprocess.Popen(command, env=environment) as server:
        try:
            for _ in range(100):
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.05)
            yield write_config(folder, port)
        finally:
            server.terminate()


def test_a_board_is_measured_and_left_clean(board, cli, tmp_path):
    remote = tmp_path / "it's $(touch injected); `touch injected` -x"
    (run,) = cli("bench", *board, "--remote-dir", remote, "--limit", "5", "--json").json["runs"]
    (row,) = run["rows"]
    assert (run["unit"], row["interface"], row["desktop_difference_px"]) == ("microseconds", "C", 0)
    assert list(remote.iterdir()) == []
    assert not list(tmp_path.parent.rglob("injected"))


@pytest.mark.parametrize(("elf_class", "target"), [(1, "cortex-a9"), (2, "aarch64")])
def test_the_boards_programs_decide_its_target_and_not_its_kernel(need, monkeypatch, elf_class, target):
    need("ssh")
    monkeypatch.setattr(Board, "_ssh", lambda *_: f"Welcome.\naarch64\n\x7fELF{elf_class:c}")
    assert Board("pi").target() == target


def test_a_folder_that_cannot_be_written_is_explained(board, refused, tmp_path):
    (tmp_path / "file").touch()
    assert "--remote-dir" in refused("bench", *board, "--remote-dir", tmp_path / "file/below", "--limit", "1")


def test_an_unreachable_board_is_named(need, refused, tmp_path):
    need("ssh")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        assert "@board cannot be reached" in refused("bench", *write_config(tmp_path, deaf.getsockname()[1]))


@pytest.mark.parametrize("host", ["-oProxyCommand=true", "a b", "x;y", "$(x)", "me@-x", ""])
def test_a_host_is_never_an_option_or_a_command(refused, monkeypatch, host):
    monkeypatch.setenv("PATH", "")  # So that nothing could connect even if the check failed.
    assert "is not a host" in refused("bench", f"--ssh={host}")
