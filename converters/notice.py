"""The NOTICE file of an export, which travels without the command's output."""

from collections.abc import Sequence
from pathlib import Path

from edge_align.runtime.card import Card

_LICENCES = Path(__file__).with_name("licences")
# The credit that a source's licence asks for, by the words with which a card names that source.
_SOURCES = {
    "Fonte: TSE": "portraits.txt",
    "ICT-FaceKit": "ict-facekit.txt",
    "facebook/dinov2-small": "dinov2.txt",
    "Flickr scenes (CC BY 2.0)": "flickr.txt",
}
_RULE = f"\n{'-' * 72}\n\n"


def notice(cards: Sequence[Card]) -> bytes:
    """Return each model's training data and terms, our own licence, and the credits that those data ask for."""
    lines = ["The code here is from edge-align, under the MIT licence below. Each model has terms of its own."]
    for card in cards:
        lines += ["", card.name, *(f"  Trained on: {each}" for each in card.training_data)]
        lines += [f"  Terms: {each}" for each in card.terms]
    sources = "\n".join(each for card in cards for each in card.training_data)
    names = ["edge-align.txt", *(name for words, name in _SOURCES.items() if words in sources)]
    texts = [(_LICENCES / name).read_text("utf-8") for name in names]
    return _RULE.join(["\n".join([*lines, ""]), *texts]).encode(errors="backslashreplace")


def all_terms(cards: Sequence[Card]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(term for card in cards for term in card.terms))
