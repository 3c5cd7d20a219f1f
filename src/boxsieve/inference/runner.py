"""What turns pictures into candidates, and any callable in that part."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boxsieve.boxes.arrays import is_tensor, to_numpy
from boxsieve.boxes.columns import Geometry
from boxsieve.boxes.detections import Detections
from boxsieve.boxes.masks import Masks
from boxsieve.boxes.rotated import rotated_bounds
from boxsieve.errors import InputError
from boxsieve.recipe import HardNMS, Recipe

Pixels = NDArray[np.uint8]


class Runner(ABC):
    """A detector in two steps, so that threads can prepare pictures while its network runs.

    Attributes:
        batch: How many pictures it takes at once.
        limit: The most candidates that it gives for one of them.
        bits: The depth at which to read 16-bit pictures, if it fixes that.
    """

    batch: int = 1
    limit: int | None = None
    bits: int | None = None

    @property
    def names(self) -> dict[int, str]:
        """The name of each class id, if it has names."""
        return {}

    @property
    def usual_recipe(self) -> Recipe:
        """What its users run on its candidates."""
        return Recipe([HardNMS()])

    def prepare(self, pixels: Pixels) -> Any:
        """What ``detect`` needs of a picture. Any thread may call this."""
        return pixels

    @abstractmethod
    def detect(self, prepared: Sequence[Any], pictures: Sequence[Pixels]) -> list[Detections]:
        """Each picture's candidates in its own pixels, as arrays and ``Masks``."""

    def __call__(self, pixels: Pixels) -> Detections:
        """The candidates of one ``(H, W, 3)`` RGB picture."""
        return self.detect([self.prepare(pixels)], [pixels])[0]


class Callback(Runner):
    """A user's function of one picture or, with a ``batch``, of a list of them."""

    def __init__(
        self, function: Callable[[Any], Any], batch: int | None, geometry: Geometry
    ) -> None:
        if not callable(function):
            raise InputError(f"the detector must be a function of a picture, not {function!r}")
        self._function, self._takes_list, self._geometry = function, batch is not None, geometry
        self.batch = batch or 1

    def detect(self, prepared: Sequence[Any], pictures: Sequence[Pixels]) -> list[Detections]:
        if not self._takes_list:
            return [as_detections(self._function(each), self._geometry) for each in pictures]
        results = list(self._function(list(pictures)))
        if len(results) != len(pictures):
            raise InputError(
                f"the detector gave {len(results)} results for {len(pictures)} pictures"
            )
        return [as_detections(result, self._geometry) for result in results]


def as_detections(result: Any, geometry: Geometry) -> Detections:
    """From what a user's detector returns. It is copied, as runtimes reuse their buffers."""
    if isinstance(result, Detections):
        fields = {"boxes": result.boxes, "scores": result.scores, "labels": result.labels}
        geometry = "rotated" if result.geometry == "rotated" else "upright"
        fields["boxes" if geometry == "rotated" else "masks"] = result.shapes
        fields = {**result.columns, **fields}
    elif isinstance(result, Mapping) and {"boxes", "scores"} <= result.keys():
        fields = dict(result)
    elif isinstance(result, tuple | list) and len(result) in (2, 3):
        fields = dict(zip(("boxes", "scores", "labels"), result, strict=False))
    else:
        raise InputError(
            "the detector must return Detections, (boxes, scores, labels), or a dict with those "
            f"keys, not {type(result).__name__}"
        )
    boxes, shapes = fields.pop("boxes"), fields.pop("masks", None)
    if geometry == "mask" and shapes is None:
        shapes = boxes
    if shapes is not None and not isinstance(shapes, Masks):
        shapes = Masks.from_dense(_copied(shapes, "masks"))
    if geometry == "rotated":
        boxes = rotated_bounds(shapes := _rows(boxes, 5))
    else:
        boxes = shapes.bounds() if geometry == "mask" else _rows(boxes, 4)
    scores, labels = _copied(fields.pop("scores"), "scores"), fields.pop("labels", None)
    labels = np.zeros(len(scores)) if labels is None else _copied(labels, "labels")
    columns = {
        name: _copied(each, name) if is_tensor(each) else np.array(each)
        for name, each in fields.items()
    }
    given = {"scores": scores, "labels": labels, "masks": shapes, **columns}
    for name, column in given.items():
        if column is not None and (getattr(column, "ndim", 1) == 0 or len(column) != len(boxes)):
            raise InputError(f"the detector's {name} don't have a row for each of its boxes")
    if (labels % 1 != 0).any():
        raise InputError("the detector's labels must be whole numbers; are scores in their place?")
    return Detections(
        boxes, scores, labels.astype(np.int64), np.arange(len(boxes)), shapes, columns
    )


def _copied(values: Any, name: str) -> NDArray[Any]:
    return np.array(to_numpy(values, name))


def _rows(values: Any, width: int) -> NDArray[np.float64]:
    boxes = _copied(values, "boxes").astype(np.float64)
    if boxes.size and boxes.shape[1:] != (width,):
        hint = '; for rotated boxes, give geometry="rotated"' * (boxes.shape[1:] == (5,))
        raise InputError(f"the detector's boxes must be (N, {width}), not {boxes.shape}{hint}")
    return boxes.reshape(-1, width)
