"""A trained detector as a model to predict with. Importing this loads no torch."""

from pathlib import Path

from boxsieve.errors import InputError, require_extra
from boxsieve.inference import Model

MODEL_FILE = "model.safetensors"


def load_trained(path: Path, device: str = "auto") -> Model:
    """Open a checkpoint, or the folder of a training run."""
    if path.is_dir():
        path = path / MODEL_FILE
    if not path.is_file():
        raise InputError(
            f"{path}: no such model; give an .onnx file, or a folder from train or tune"
        )
    require_extra("train", "torch", "safetensors", "timm")
    from boxsieve.detector.checkpoint import load_detector
    from boxsieve.detector.runtime import as_model, choose_device

    return as_model(load_detector(path).to(choose_device(device)))
