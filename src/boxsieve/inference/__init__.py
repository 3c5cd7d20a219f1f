"""Running any detector on pictures and videos, whole or in tiles. Nothing here loads torch."""

from boxsieve.inference.model import Model
from boxsieve.inference.predictor import Predictor, Slicer, predict
from boxsieve.inference.views import Views

__all__ = ["Model", "Predictor", "Slicer", "Views", "predict"]
