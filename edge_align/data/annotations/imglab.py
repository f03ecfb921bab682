"""dlib's imglab XML: images, each with boxes, each with named parts."""

import re
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from edge_align.data.annotations.records import FACE, Annotation, Document, Page, Part, part_name, parts_of

# dlib drops attributes that it does not know, but keeps a box's label, so that is where occluded parts are listed.
_OCCLUDED = "occluded"


def read_imglab(root: Element, origin: str) -> Document:
    """Boxes marked `ignore` are left out."""
    document = Document("imglab")
    for image in root.iter("image"):
        faces = document.faces_of(name := image.get("file", ""))
        for box in image.findall("box"):
            if box.get("ignore", "0").strip().lower() in ("0", "false"):
                sides = [box.get(key, "") for key in ("left", "top", "width", "height")]
                faces.append(Annotation(f"{origin}: {name}", _parts(box), sides, by_dlib=True))
    return document


def _parts(box: Element) -> list[Part]:
    listed = " ".join(re.findall(rf"{_OCCLUDED}([\d\s,;:]*)", box.findtext("label", "").lower()))
    occluded = set(map(part_name, re.findall(r"\d+", listed)))
    places = {part_name(part.get("name", "")): (part.get("x"), part.get("y")) for part in box.findall("part")}
    places = dict.fromkeys(occluded if places else (), ("nan", "nan")) | places
    return [Part(name, x, y, name in occluded) for name, (x, y) in places.items()]


def write_imglab(pages: Sequence[Page], landmarks: int) -> bytes:
    """dlib takes only whole pixels, and sorts parts as text, so their names are padded."""
    root, digits = Element("dataset"), len(str(landmarks - 1))
    images = SubElement(root, "images")
    for page in pages:
        image = SubElement(images, "image", file=page.image)
        for box, marks in page.faces:
            sides = {key: str(round(side)) for key, side in zip(("left", "top", "width", "height"), box, strict=True)}
            element, occluded = SubElement(image, "box", sides), [str(at) for at in marks[:, 2].nonzero()[0]]
            SubElement(element, "label").text = " ".join([FACE, _OCCLUDED, *occluded]) if occluded else FACE
            for name, x, y, _ in parts_of(marks):
                SubElement(element, "part", name=name.zfill(digits), x=str(round(x)), y=str(round(y)))
    indent(root)
    return tostring(root, "utf-8", xml_declaration=True)
