"""Running a job on a board over plain ssh. The board needs a shell and tar, as BusyBox has."""

import os
import platform
import re
import shlex
import shutil
import subprocess
import tarfile
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from edge_align.benchmarks.job import MANIFEST, REFERENCE, RESULTS, SCRIPT
from edge_align.compiler.targets import TARGETS
from edge_align.errors import EdgeAlignError

_SSH_FAILED = 255
_TARGETS = {machine: target.name for target in TARGETS.values() for machine in target.machines}


@dataclass(frozen=True)
class Board:
    host: str
    folder: str = "/tmp"
    config: Path | None = None

    def __post_init__(self) -> None:
        if not re.fullmatch(r"(ssh://)?(\w[\w.-]*@)?[\w\[:][\w.:%\[\]-]*", self.host, re.ASCII):
            raise EdgeAlignError(f"{self.host!r} is not a host. Give user@board, or ssh://user@board:port.")
        if shutil.which("ssh") is None:
            raise EdgeAlignError("ssh is not installed. Install OpenSSH's client, or carry the job over with --bundle.")

    def target(self) -> str:
        # 32-bit Raspberry Pi OS may run on a 64-bit kernel, so the class in its shell's ELF header decides.
        answer = self._ssh("uname -m; head -c 5 /bin/sh || true", subprocess.DEVNULL)
        name, _, elf_class = answer.partition("\x7fELF")
        architecture = "".join(name.split()[-1:])
        architecture = "armv8l" if (architecture, elf_class) == ("aarch64", "\x01") else architecture
        if architecture not in (*_TARGETS, platform.machine()):
            raise EdgeAlignError(f"{self.host} is a {architecture} machine, for which there is no target.")
        return _TARGETS.get(architecture, "host")

    def run(self, job: Path) -> str:
        """Run the job and return its transcript. What was sent is removed, even if the run or the connection fails."""
        folder = re.sub(r"^~(/|$)", "./", self.folder)
        folder = shlex.quote(folder if folder.startswith("/") else f"./{folder}")
        ours = f"edge-align-bench-{os.urandom(6).hex()}"
        script = (
            f"mkdir -p {folder} && cd {folder} && mkdir -m 700 {ours} || exit 1; "
            f"trap 'rm -rf {ours}' EXIT; trap 'exit 1' HUP INT TERM PIPE; "
            f"tar -x -o -f - -C {ours} && sh {ours}/{SCRIPT} && cat {ours}/{RESULTS}"
        )
        with TemporaryFile() as archive:
            with tarfile.open(fileobj=archive, mode="w", format=tarfile.GNU_FORMAT) as tar:
                for path in sorted(job.iterdir()):
                    if path.name not in (MANIFEST, REFERENCE):
                        tar.add(path, path.name)
            archive.seek(0)
            return self._ssh(script, archive)

    def _ssh(self, script: str, stdin: IO[bytes] | int) -> str:
        options = ["-T", "-o", "ConnectTimeout=10", "-o", "ServerAliveInterval=15"]
        options += ["-F", str(self.config)] if self.config else []
        done = subprocess.run(["ssh", *options, "--", self.host, script], stdin=stdin, capture_output=True)
        reason = (done.stderr.decode(errors="replace").strip().splitlines() or ["no message"])[-1].strip()
        if done.returncode == _SSH_FAILED:
            raise EdgeAlignError(f"{self.host} cannot be reached ({reason}). Check that `ssh {self.host}` works.")
        if done.returncode:
            raise EdgeAlignError(
                f"the job failed on {self.host} ({reason}). "
                f"Check that --remote-dir {self.folder} is writable and has room."
            )
        return done.stdout.decode(errors="replace")
