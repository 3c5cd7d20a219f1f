"""Everything about a detector but its weights. Checkpoints and exported models carry it."""

from typing import Annotated, Self

import msgspec

from boxsieve.detector.sizing import Sizing
from boxsieve.errors import InputError
from boxsieve.heads import LAYOUTS, Layout

FORMAT_VERSION = 2
STRIDES = (8, 16, 32)
ANCHORS_PER_CELL = 3
ANCHOR_COUNT = len(STRIDES) * ANCHORS_PER_CELL


class _Versioned(msgspec.Struct):
    version: int


class Card(msgspec.Struct, frozen=True, kw_only=True):
    """A detector's description.

    Attributes:
        architecture: ``yolov5n`` to ``yolov5x``, or the name of a timm backbone.
        class_ids: For each column of scores, the class id that the training truth gave it.
        class_names: For each column of scores, its name.
        anchors: Nine widths and heights in the network's pixels, smallest first.
        sizing: How pictures are resized for the network.
        bits: The depth at which it saw 16-bit pictures. None if it saw none, or in version 1.
        silhouette: Whether it also maps where targets lie, and fits its boxes to that.
    """

    version: int = FORMAT_VERSION
    architecture: str
    class_ids: tuple[int, ...]
    class_names: tuple[str, ...]
    anchors: tuple[tuple[float, float], ...]
    sizing: Sizing
    bits: Annotated[int, msgspec.Meta(ge=1, le=64)] | None = None
    silhouette: bool = False

    def __post_init__(self) -> None:
        if len(self.anchors) != ANCHOR_COUNT:
            raise ValueError(f"a detector has {ANCHOR_COUNT} anchors, not {len(self.anchors)}")
        if not self.class_ids or len(self.class_ids) != len(self.class_names):
            raise ValueError("a detector needs at least one class, and a name for each")

    @property
    def names(self) -> dict[int, str]:
        """The name of each class id."""
        return dict(zip(self.class_ids, self.class_names, strict=True))

    def layout(self, sizing: Sizing | None = None) -> Layout:
        """How its network is fed and read, with its own way to resize or another."""
        sizing = sizing or self.sizing
        resizing = {"zoom": sizing.scale, "long_side": sizing.long_side}
        return LAYOUTS["boxsieve"].replace(names=self.class_names, **resizing)

    def to_json(self) -> str:
        return msgspec.json.encode(self).decode()

    @classmethod
    def from_json(cls, text: str, source: object) -> Self:
        """Read a card. ``source`` names its file in errors."""
        try:
            version = msgspec.json.decode(text, type=_Versioned).version
            if version > FORMAT_VERSION:
                raise InputError(f"{source}: format version {version} needs a newer boxsieve")
            return msgspec.json.decode(text, type=cls)
        except msgspec.DecodeError as error:
            raise InputError(f"{source}: the detector's description is damaged: {error}") from error
