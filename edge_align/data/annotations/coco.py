"""COCO keypoints: each point is x, y and v, which is 0 for missing, 1 for occluded and 2 for in view."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from edge_align.data.annotations.records import (
    FACE,
    Annotation,
    Document,
    Page,
    Part,
    in_order,
    is_set,
    part_name,
    parts_of,
)
from edge_align.data.schemes import edges_of


def read_coco(content: dict[str, Any], origin: str) -> Document:
    """Read the category named "face", or else the annotations that have keypoints."""
    categories = {str(each["id"]): each for each in content.get("categories", ())}
    faces = {key for key, each in categories.items() if str(each.get("name")).lower() == FACE}
    images = {str(image["id"]): image for image in content["images"]}
    if len(images) < len(content["images"]):
        raise ValueError("two images have the same id")
    document, names = Document("coco"), dict[str, list[str]]()
    for image in images.values():
        document.faces_of(image["file_name"])
    wanted = [
        each
        for each in content["annotations"]
        if not is_set(each.get("iscrowd"))
        and (str(each.get("category_id")) in faces if faces else each.get("keypoints"))
    ]
    # Some tools, such as MMPose, write 1 for every labelled point.
    marks_occlusion = any(float(v) == 2 for each in wanted for v in (each.get("keypoints") or [])[2::3])
    for each in wanted:
        category, values = str(each.get("category_id")), each.get("keypoints") or []
        if values and category not in names:
            listed = categories.get(category, {}).get("keypoints") or range(len(values) // 3)
            names[category] = list(map(part_name, listed))
        image = images[str(each["image_id"])]
        if values and len(values) != 3 * len(names[category]):
            raise ValueError(f"a face of {image['file_name']} lacks an x, y and v for each of its category's keypoints")
        triples = zip(names.get(category, ()), values[::3], values[1::3], map(float, values[2::3]), strict=False)
        parts = [Part(name, x, y, marks_occlusion and v == 1) for name, x, y, v in triples if v > 0]
        # Tools fill in `bbox` with the points' own bounds, which would leak the truth into a score, or frame a brow.
        box = each.get("bbox") if category in faces and 6 * len(parts) <= len(values) else None
        box = None if box and parts and _bounds_only(box, parts) else box
        if parts or box:
            left, top, width, height = box or [None] * 4
            size, name = (image.get("width"), image.get("height")), image["file_name"]
            face = Annotation(f"{origin}: {name}", parts, (left, top, width, height) if box else None, size)
            document.faces_of(name).append(face)
    listed = tuple(dict.fromkeys(name for some in names.values() for name in some))
    document.names = in_order(listed) if all(map(str.isdecimal, listed)) else listed
    return document


def _bounds_only(box: Sequence[Any], parts: Sequence[Part]) -> bool:
    """Whether the box is just the bounds of the points, give or take a margin."""
    left, top, width, height = map(float, box)
    points = np.array([(float(part.x), float(part.y)) for part in parts])
    slack = np.r_[points.min(0) - (left, top), (left + width, top + height) - points.max(0)]
    return bool(abs(slack).max() <= 1 + 0.1 * max(width, height))


def write_coco(pages: Sequence[Page], landmarks: int) -> bytes:
    images, annotations = [], list[dict[str, Any]]()
    for image_id, page in enumerate(pages, 1):
        images.append({"id": image_id, "file_name": page.image, "width": page.size[0], "height": page.size[1]})
        for box, marks in page.faces:
            parts, keypoints = parts_of(marks), [0] * 3 * landmarks
            for name, x, y, occluded in parts:
                keypoints[3 * int(name) : 3 * int(name) + 3] = x, y, 1 if occluded else 2
            annotations.append(
                {"id": len(annotations) + 1, "image_id": image_id, "category_id": 1, "iscrowd": 0, "segmentation": []}
                | {"bbox": np.round(box, 2).tolist(), "area": round(float(box[2] * box[3]), 2)}
                | {"keypoints": keypoints, "num_keypoints": len(parts)}
            )
    edges = edges_of([marks[:, :2] for page in pages for _, marks in page.faces])
    category = {"id": 1, "name": FACE, "supercategory": FACE, "keypoints": list(map(str, range(landmarks)))}
    categories = [category | {"skeleton": [[start + 1, end + 1] for start, end in edges]}]
    content = {"info": {}, "licenses": [], "categories": categories, "images": images, "annotations": annotations}
    return json.dumps(content).encode()
