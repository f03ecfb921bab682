from dataclasses import asdict
from typing import Any

from edge_align.cli import output
from edge_align.cli.output import JsonOption, ModelArgument
from edge_align.kernels.layout import Engine, Tag
from edge_align.runtime.loading import GRAPH_SUFFIXES, load_aligner, model_path, open_file


def info(model: ModelArgument, json: JsonOption = False) -> None:
    """Show a model's card."""
    path = model_path(model)
    if path.suffix.lower() in GRAPH_SUFFIXES:
        aligner = load_aligner(model)
        facts: dict[str, Any] = asdict(aligner.card) | {
            "landmarks": aligner.landmarks,
            "file_bytes": path.stat().st_size,
        }
    else:
        file = open_file(model)
        facts = asdict(file.card) | {
            "landmarks": None
            if file.engine == Engine.DETECTOR
            else len(file.section(Tag.SUBSET)) // 2 or file.landmarks,
            "checksum": f"{file.checksum:08x}",
            "format_version": file.version,
            "file_bytes": file.size,
            "deployed_bytes": len(file.deployed()),
            "workspace_bytes": file.workspace_size or None,
        }
    if json:
        output.print_json(facts)
        return
    for name, value in facts.items():
        values = value if isinstance(value, tuple) else [f"{value:,}" if isinstance(value, int) else value]
        output.say(
            *(f"{name.replace('_', ' ') if not index else '':17}{each}" for index, each in enumerate(values) if each)
        )
