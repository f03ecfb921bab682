import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LAYERS = [
    "",
    "kernels",
    "compiler",
    "runtime",
    "pyinstaller",
    "data",
    "evaluation",
    "converters",
    "training",
    "adaptation",
    "benchmarks",
    "cli",
]


def layers_imported(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                package, *inside = ".".join(filter(None, (getattr(node, "module", ""), alias.name))).split(".")
                if package == "edge_align" and inside and inside[0] in LAYERS:
                    yield inside[0]


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_one_way(layer):
    folder = ROOT / layer if layer in ("converters", "benchmarks") else ROOT / "edge_align" / layer
    files = list(folder.rglob("*.py") if layer else folder.glob("[!_]*.py"))
    higher = LAYERS[LAYERS.index(layer) + 1 :]
    assert files and [(path.name, each) for path in files for each in layers_imported(path) if each in higher] == []
