"""What a model's card says of its training data, and of the terms that come with that data."""

import re
from dataclasses import replace
from pathlib import Path

from edge_align.data.faces import Label
from edge_align.data.pictures import Picture
from edge_align.data.terms import TERMS_300W, TERMS_AFLW
from edge_align.runtime.card import Card
from edge_align.runtime.model_file import ModelFile

# Paths that are plainly 300W's. Helen is also a name, so hers count only with HELEN's folders or its Flickr numbers.
_FLICKR = r"(?!(19|20)\d\d[01]\d[0-3]\d_)\d{5,11}_\d\d?(?!\d)"
_ANYWHERE = re.compile(r"(?<![a-z\d])300-?w([-_]?lp)?(?![a-z])|/(helen|lfpw)/(train|test)set/")
_WITHIN = re.compile(rf"/(afw|lfpw|ibug)/|/(afw|helen)[/_]{_FLICKR}|/(lfpw|ibug)_image_")
_AFLW = re.compile(r"/(aflw|merl[-_]?rav)(?![a-z])")


def terms_of(source: Path, picture: Picture, label: Label) -> tuple[str, ...]:
    """Return the label's own terms, and those of 300W or AFLW if its path shows that it comes from there."""
    folder = source.resolve()
    whole, within = (f"{start}/{picture.name}".lower() for start in (folder.as_posix(), f"/{folder.name}"))
    is_300w = len(label.points) == 68 and (_ANYWHERE.search(whole) or _WITHIN.search(within))
    return (TERMS_300W,) * bool(is_300w) + (TERMS_AFLW,) * bool(_AFLW.search(whole)) + label.terms


def with_parent(card: Card, parent: ModelFile) -> Card:
    return replace(inheriting(card, parent.card), parent=parent.card.identity(parent.checksum))


def inheriting(card: Card, earlier: Card) -> Card:
    """A model that contains or starts from another inherits its training data and its terms."""
    return replace(
        card,
        training_data=tuple(dict.fromkeys((*earlier.training_data, *card.training_data))),
        terms=tuple(dict.fromkeys((*earlier.terms, *card.terms))),
    )
