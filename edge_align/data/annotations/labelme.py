"""labelme's JSON: a file for each picture, in which a face is a group of `point` shapes."""

import json
from collections.abc import Sequence
from typing import Any

from edge_align.data.annotations.records import (
    CORNER_ORIGIN,
    Document,
    Groups,
    Page,
    Part,
    is_set,
    part_name,
    parts_of,
)


def read_labelme(content: dict[str, Any], origin: str) -> Document:
    document, groups = Document("labelme"), Groups()
    for index, shape in enumerate(content["shapes"]):
        kind, group = str(shape.get("shape_type")).strip().lower(), shape.get("group_id")
        if len(shape.get("points", ())) == 1:
            ((x, y),) = shape["points"]
            described = str(shape.get("description")).strip().lower() == "occluded"
            occluded = described or is_set((shape.get("flags") or {}).get("occluded"))
            groups.parts[group].append(Part(part_name(shape["label"]), x, y, occluded))
        elif kind == "points":
            groups.add_list(f"shape {index}" if group is None else group, ((x, y) for x, y in shape["points"]))
        elif kind == "rectangle":
            groups.add_box(group, shape["label"], shape["points"])
    size = content.get("imageWidth"), content.get("imageHeight")
    document.faces_of(content["imagePath"]).extend(groups.faces(origin, size))
    return document


def write_labelme(pages: Sequence[Page], landmarks: int) -> bytes:
    ((image, (width, height), faces),) = pages
    shapes = [
        {"label": name.zfill(len(str(landmarks - 1))), "points": [[x, y]], "group_id": group, "description": ""}
        | {"shape_type": "point", "flags": {"occluded": occluded}}
        for group, (_, marks) in enumerate(faces, 1)
        for name, x, y, occluded in parts_of(marks, CORNER_ORIGIN)
    ]
    picture = {"imagePath": image, "imageData": None, "imageHeight": height, "imageWidth": width}
    return json.dumps({"version": "5.0.0", "flags": {}, "shapes": shapes} | picture).encode()
