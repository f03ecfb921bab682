"""What a frozen app needs beyond the imports that PyInstaller sees."""

from pathlib import Path

from PyInstaller.config import CONF
from PyInstaller.utils.hooks import collect_data_files

from edge_align.compiler.build import ship_lowered

# A frozen app has no interpreter to run Numba's step in. From this bitcode it builds for whatever processor it meets.
_entry = ship_lowered(Path(CONF["workpath"], "edge_align"))
datas = [(str(_entry), f"edge_align/{_entry.parent.name}"), *collect_data_files("edge_align")]
# Cache entries are named after the sources.
module_collection_mode = "pyz+py"
hiddenimports = ["edge_align.compiler.lowering", "edge_align.runtime.onnx_backend"]
# Gigabytes that only training needs. An app that imports them itself still gets them.
excludedimports = ["torch", "safetensors"]
