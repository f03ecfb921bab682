"""Tuning the C allocator for training."""

import ctypes
import platform


def keep_freed_memory() -> None:
    """glibc hands each large tensor back to the system, and faulting it in again takes a third of a training step.

    It cannot be undone, so only a command that owns its process may call this.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, most_mappings = -1, -4
        ctypes.CDLL(None).mallopt(trim_threshold, (1 << 31) - 1)
        ctypes.CDLL(None).mallopt(most_mappings, 0)
