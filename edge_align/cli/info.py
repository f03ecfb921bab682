from dataclasses import asdict
from typing import Any

from edge_align.cli import options, output
from edge_align.kernels.layout import Engine, Tag
from edge_align.runtime.loading import GRAPH_SUFFIXES, load_aligner, model_path, open_file


def info(model: options.Model, json: options.Json = False) -> None:
    """Show a model's card."""
    facts: dict[str, Any]
    if (path := model_path(model)).suffix.lower() in GRAPH_SUFFIXES:
        aligner = load_aligner(model)
        facts = asdict(aligner.card) | {"landmarks": aligner.landmarks, "file_bytes": path.stat().st_size}
    else:
        file = open_file(model)
        landmarks, eyes = len(file.section(Tag.SUBSET)) // 2 or file.landmarks, file.own_eyes
        detector = file.own_detector
        carried = [term for each in (eyes, detector) if each for term in each.card.terms]
        facts = asdict(file.card) | {
            "landmarks": None if file.engine == Engine.DETECTOR else landmarks,
            "eye_network": eyes and eyes.card.identity(eyes.checksum),
            "detector": detector and detector.card.identity(detector.checksum),
            "terms": tuple(dict.fromkeys((*file.card.terms, *carried))),
            "checksum": f"{file.checksum:08x}",
            "format_version": file.version,
            "file_bytes": file.size,
            "deployed_bytes": len(file.deployed()),
            "workspace_bytes": file.workspace_size or None,
        }
    lines, shown = [], facts | {"rotation": facts["rotation"] or None}
    for name, value in shown.items():
        values = value if isinstance(value, tuple) else [f"{value:,}" if isinstance(value, int) else value]
        lines += [f"{'' if index else name.replace('_', ' '):17}{each}" for index, each in enumerate(values) if each]
    output.show(facts, json, *lines)
