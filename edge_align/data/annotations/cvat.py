"""CVAT for images 1.1: a face is a `skeleton`, whose points may be `outside` (missing) or `occluded`."""

import json
from collections.abc import Sequence
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np

from edge_align.data.annotations.records import (
    CORNER_ORIGIN,
    FACE,
    Document,
    Groups,
    Page,
    Part,
    is_set,
    names_face,
    part_name,
)
from edge_align.data.schemes import edges_of

SKELETON_FILE = "cvat-labels.json"


def read_cvat(root: Element, origin: str) -> Document:
    if root.find("track") is not None:
        raise ValueError("it holds video tracks, so export it as CVAT for images")
    document, images = Document("cvat"), root.findall("image")
    faces_only = any(map(_is_face, root.iterfind("image/skeleton")))
    # A project keeps each subset's pictures in a folder of its own, and their names may repeat.
    names, places = (
        {tuple(map(each.get, keys)) for each in images if len(each)} for keys in (["name"], ["name", "subset"])
    )
    for image in images:
        groups, name = Groups(), image.attrib["name"]
        name = f"{image.attrib['subset']}/{name}" if len(places) > len(names) else name
        document.subsets[name] = image.get("subset", "")
        for index, shape in enumerate(image):
            group = shape.get("group_id") if shape.get("group_id") != "0" else None
            whole_face = f"shape {index}" if group is None or group in groups.parts else group
            if shape.tag == "skeleton":
                parts = list(map(_part, shape.findall("points")))
                if any(part.x != "nan" for part in parts) and (_is_face(shape) or not faces_only):
                    groups.parts[whole_face] = parts
            elif shape.tag == "points" and ";" in (text := shape.attrib["points"]):
                groups.add_list(whole_face, (pair.partition(",")[::2] for pair in text.split(";")))
            elif shape.tag == "points":
                groups.parts[group].append(_part(shape))
            elif shape.tag == "box":
                corners = [(shape.attrib[f"x{end}"], shape.attrib[f"y{end}"]) for end in ("tl", "br")]
                groups.add_box(group, shape.get("label", ""), corners)
        document.faces_of(name).extend(groups.faces(f"{origin}: {name}", (image.get("width"), image.get("height"))))
    return document


def _is_face(shape: Element) -> bool:
    return names_face(shape.get("label", ""))


def _part(element: Element) -> Part:
    x, _, y = ("nan,nan" if is_set(element.get("outside")) else element.attrib["points"]).partition(",")
    return Part(part_name(element.attrib["label"]), x, y, is_set(element.get("occluded")))


def write_cvat(pages: Sequence[Page], landmarks: int) -> bytes:
    root = Element("annotations")
    _add_texts(root, version="1.1")
    task = SubElement(SubElement(root, "meta"), "task")
    labels = SubElement(_add_texts(task, size=str(len(pages)), mode="annotation"), "labels")
    _add_texts(SubElement(labels, "label"), name=FACE, type="skeleton", attributes="", svg=_drawing(pages))
    for index in range(landmarks):
        _add_texts(SubElement(labels, "label"), name=str(index), type="points", attributes="", parent=FACE)
    for number, (name, (width, height), faces) in enumerate(pages):
        image = SubElement(root, "image", id=str(number), name=name, width=str(width), height=str(height))
        for box, marks in faces:
            skeleton = SubElement(image, "skeleton", label=FACE, source="auto", occluded="0", z_order="0")
            for index, mark in enumerate(marks):
                outside = np.isnan(mark[0])
                x, y = (box[:2] + box[2:] / 2 if outside else mark[:2]) + CORNER_ORIGIN
                flags = {"outside": str(int(outside)), "occluded": str(int(mark[2]))}
                SubElement(skeleton, "points", flags, label=str(index), source="auto", points=f"{x:.2f},{y:.2f}")
    indent(root)
    return tostring(root, "utf-8", xml_declaration=True)


def write_skeleton(pages: Sequence[Page], landmarks: int) -> bytes:
    """Return the label for CVAT's raw label editor, as a task must have it before annotations can be uploaded."""
    points: list[Any] = [{"name": str(index), "type": "points", "attributes": []} for index in range(landmarks)]
    label = {"name": FACE, "type": "skeleton", "attributes": [], "sublabels": points, "svg": _drawing(pages)}
    return json.dumps([label]).encode()


def _add_texts(parent: Element, /, **texts: str) -> Element:
    for tag, text in texts.items():
        SubElement(parent, tag).text = text
    return parent


def _drawing(pages: Sequence[Page]) -> str:
    """Return the SVG, 100 units a side, from which CVAT draws a new skeleton: the mean of the fullest faces."""
    shapes = [marks[:, :2] for page in pages for _, marks in page.faces]
    whole = [shape for shape in shapes if not np.isnan(shape).any()] or list(map(np.nan_to_num, shapes))
    if not whole:
        return ""
    mean = np.mean([(shape - shape.min(0)) / np.ptp(shape, axis=0).max() for shape in whole], 0)
    at = (5 + 90 * mean).round(1)
    lines = [
        f'<line x1="{at[a, 0]}" y1="{at[a, 1]}" x2="{at[b, 0]}" y2="{at[b, 1]}" data-type="edge" '
        f'data-node-from="{a + 1}" data-node-to="{b + 1}"></line>'
        for a, b in edges_of(shapes)
    ]
    circles = [
        f'<circle r="0.75" cx="{x}" cy="{y}" data-type="element node" data-element-id="{index + 1}" '
        f'data-node-id="{index + 1}" data-label-name="{index}"></circle>'
        for index, (x, y) in enumerate(at)
    ]
    return "".join(lines + circles)
