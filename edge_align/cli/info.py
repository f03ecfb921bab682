from dataclasses import asdict

from edge_align.cli import output
from edge_align.cli.output import JsonOption, ModelArgument
from edge_align.runtime.binding import desktop_library
from edge_align.runtime.loading import model_path
from edge_align.runtime.model_file import ModelFile


def info(model: ModelArgument, json: JsonOption = False) -> None:
    """Show a model's card."""
    file = ModelFile.read(model_path(model), desktop_library())
    facts = asdict(file.card) | {
        "landmarks": file.landmarks,
        "checksum": f"{file.checksum:08x}",
        "format_version": file.version,
        "file_bytes": file.size,
        "deployed_bytes": len(file.deployed()),
        "workspace_bytes": file.library.ea_workspace_size(file.handle) or None,
    }
    if json:
        output.print_json(facts)
        return
    for name, value in facts.items():
        values = value if isinstance(value, tuple) else [f"{value:,}" if isinstance(value, int) else value]
        output.say(
            *(f"{name.replace('_', ' ') if not index else '':17}{each}" for index, each in enumerate(values) if each)
        )
