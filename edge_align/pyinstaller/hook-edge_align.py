"""What a frozen app needs beyond the imports that PyInstaller sees."""

from pathlib import Path

from PyInstaller.config import CONF
from PyInstaller.utils.hooks import collect_data_files, copy_metadata

from edge_align.compiler.build import lowered
from edge_align.compiler.cache import SHIPPED, sealed
from edge_align.files import write_atomically

# A frozen app has no interpreter to run Numba's step in. From this bitcode it builds for whatever processor it meets.
_name, _bitcode = lowered()
_entry = Path(CONF["workpath"], "edge_align", _name)
write_atomically(_entry, sealed(_bitcode))

datas = [(str(_entry), f"edge_align/{SHIPPED.name}"), *collect_data_files("edge_align")]
# Cache entries are named after the sources and these versions.
datas += copy_metadata("numba") + copy_metadata("llvmlite")
module_collection_mode = "pyz+py"
hiddenimports = ["edge_align.compiler.lowering", "edge_align.runtime.onnx_backend"]
# Gigabytes that only training needs. An app that imports them itself still gets them.
excludedimports = ["torch"]
