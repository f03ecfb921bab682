"""The model card: what a model is, what it learnt from, and the terms that come with it."""

import json
from dataclasses import asdict, dataclass, fields
from typing import Any

from edge_align.runtime.settings import ROTATIONS


@dataclass(frozen=True)
class Card:
    name: str
    kind: str
    scheme: str
    training_data: tuple[str, ...] = ()
    terms: tuple[str, ...] = ()
    method: str = ""
    teacher: str | None = None
    parent: str | None = None
    rotation: int = 0  # Clockwise, in degrees: what sets the frames of the camera that it was adapted to upright.

    def identity(self, checksum: int) -> str:
        """How other models' cards and label records name a model with this card."""
        return f"{self.name} ({checksum:08x})"

    def to_bytes(self) -> bytes:
        """Padded, so that an adapted model is the size of its parent and fits the same partition."""
        text = json.dumps(asdict(self), indent=1).encode()
        return text + b" " * (-len(text) % 4096)

    @classmethod
    def from_bytes(cls, content: bytes) -> "Card":
        """Fields that a later release may add are passed over. Raises ValueError for anything but a card."""
        stored = json.loads(content)
        if not isinstance(stored, dict) or not {"name", "kind", "scheme"} <= stored.keys():
            raise ValueError("the card lacks a name, kind or scheme")
        known: dict[str, Any] = {"rotation": stored.get("rotation", 0)}
        if not isinstance(known["rotation"], int) or known["rotation"] not in ROTATIONS:
            raise ValueError("the card's rotation is not 0, 90, 180 or 270")
        for field in (each for each in fields(cls) if each.name not in known):
            value = stored.get(field.name, field.default)
            if field.default == () and isinstance(value, list | tuple) and all(isinstance(each, str) for each in value):
                known[field.name] = tuple(value)
            elif (field.default != () and isinstance(value, str)) or (value is None and field.default is None):
                known[field.name] = value
            else:
                raise ValueError(f"the card's {field.name} is not text")
        return cls(**known)
