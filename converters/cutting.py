"""Cutting a student to some of its landmarks. It still finds them all, and needs them to track and for pose."""

import re
from dataclasses import replace

from edge_align.errors import EdgeAlignError
from edge_align.kernels.layout import Tag
from edge_align.runtime.card import Card
from edge_align.runtime.face import IBUG, IBUG_CUT, IBUG_GROUPS
from edge_align.runtime.model_file import ModelFile


def chosen_landmarks(file: ModelFile, text: str) -> list[int]:
    """From names of groups, numbers and ranges, such as "eyes,30,48-54", in that order and without repeats."""
    if file.section(Tag.SUBSET):
        raise EdgeAlignError(f"{file.origin} is cut already. Use the model that it was cut from.")
    groups, chosen = IBUG_GROUPS if file.card.scheme == IBUG else {}, list[int]()
    for word in (each.strip().lower() for each in text.split(",")):
        match = re.fullmatch(r"(\d{1,4})(?:-(\d{1,4}))?", word)
        some = range(int(match[1]), int(match[2] or match[1]) + 1) if match else groups.get(word.replace("-", "_"))
        if not some or some[-1] >= file.landmarks:
            names = f", or {', '.join(groups)}" if groups else ""
            raise EdgeAlignError(
                f"{word!r} names no landmarks. Give numbers or ranges in 0-{file.landmarks - 1}{names}."
            )
        chosen += some
    return list(dict.fromkeys(chosen))


def cut_card(card: Card) -> Card:
    """Its points no longer fit labels of the whole scheme."""
    return replace(card, scheme=IBUG_CUT if card.scheme == IBUG else f"{card.scheme}-cut")
