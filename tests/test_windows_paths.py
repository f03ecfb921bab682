from pathlib import PurePosixPath, PureWindowsPath

import pytest

from edge_align.converters.toolchain import split_command
from edge_align.files import path_from


@pytest.mark.parametrize(
    ("kind", "folder", "target", "stored"),
    [
        (PureWindowsPath, r"C:\labels", r"D:\pics\a.jpg", "D:/pics/a.jpg"),
        (PureWindowsPath, r"C:\work\labels", r"C:\Work\pics", "../pics"),
        (PurePosixPath, "/a/b/c", "/d", "../../../d"),
        (PurePosixPath, "/a", "/a", "."),
    ],
)
def test_a_stored_path_is_relative_where_it_can_be(kind, folder, target, stored):
    assert path_from(kind(folder), kind(target)) == stored


def test_a_compilers_path_keeps_its_backslashes():
    command = r'"C:\Program Files\gcc.exe" --sysroot=D:\sdk'
    assert split_command(command, windows=True) == [r"C:\Program Files\gcc.exe", r"--sysroot=D:\sdk"]
