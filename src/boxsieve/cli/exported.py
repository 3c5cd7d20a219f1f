"""An exported detector in the place of a trained one, for ``predict``. Nothing here loads torch."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from boxsieve.detector.card import Card
from boxsieve.detector.model import Found
from boxsieve.errors import InputError
from boxsieve.export.detector import detect
from boxsieve.export.runtime import Session, description_of
from boxsieve.recipe import Recipe


class ExportedDetector:
    """Turns a picture into detections, by the recipe that the file holds."""

    def __init__(self, path: Path, device: str) -> None:
        if not path.is_file():
            raise InputError(f"{path}: no such model; `boxsieve export` writes one")
        self._session = Session(path, path, device)
        description = description_of(self._session, path)
        if description.get("kind") != "detector":
            raise InputError(
                f"{path}: predict runs only files exported from a `boxsieve train` model, because "
                "it can't know how to prepare pictures for others"
            )
        self.card = Card.from_json(str(description.get("card")), path)
        self.recipe: Recipe = description["recipe"]

    def __call__(self, pixels: NDArray[np.uint8]) -> Found:
        found = detect(self._session, pixels)
        return found.boxes, found.scores, found.labels
