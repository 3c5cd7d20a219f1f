"""Calls libboxsieve through the program of replay.cpp, whose command line is in BOXSIEVE_REPLAY."""

import os
import shlex
import subprocess
import tempfile
from pathlib import Path

import msgspec
import numpy as np

from boxsieve.c_library import export_for_c

TYPES = ["float32", "float64", "float16", "int8", "uint8", "int16", "uint16", "int32", "int64"]
COLUMNS = {
    "boxes": "f4",
    "scores": "f4",
    "labels": "i8",
    "tiles": "f4",
    "models": "i8",
    "angles": "f8",
}


def exported(recipe, **options):
    with tempfile.TemporaryDirectory() as folder:
        export_for_c(recipe, Path(folder, "recipe.json"), **options)
        return Path(folder, "recipe.json").read_bytes()


def on_candidates(
    file, boxes, scores, labels=None, image=None, image_size=None, masks=(), **columns
):
    """A mask is an array of pixels, or its height, its width and its runs."""
    columns |= {"boxes": boxes, "scores": scores, "labels": labels}
    given = {name: _bytes(values, COLUMNS[name]) for name, values in columns.items()}
    given |= {"count": len(scores), "masks": [_mask(mask) for mask in masks]}
    return {"files": [file], "picture": _picture(image_size, image), "candidates": given}


def on_heads(file, outputs_of_tiles, image_size, image=None, quantization=(0, 0)):
    """Takes the outputs of the whole picture, or a dict of those of each tile."""
    if not isinstance(outputs_of_tiles, dict):
        outputs_of_tiles = {(0, 0, 0, 0): outputs_of_tiles}
    heads = [
        {"tile": tile, "outputs": [_tensor(output, *quantization) for output in outputs]}
        for tile, outputs in outputs_of_tiles.items()
    ]
    return {"files": [file], "picture": _picture(image_size, image), "heads": heads}


def replay(calls, instruction_set=""):
    """The name of the kernels that ran, and a result for each file of each call."""
    with tempfile.TemporaryDirectory() as folder:
        asked, answered = Path(folder, "calls"), Path(folder, "results")
        asked.write_bytes(msgspec.msgpack.encode(calls))
        command = [*shlex.split(os.environ["BOXSIEVE_REPLAY"]), asked, answered]
        environment = os.environ | {"BOXSIEVE_INSTRUCTION_SET": instruction_set}
        subprocess.run(command, check=True, env=environment, timeout=180)
        answer = msgspec.msgpack.decode(answered.read_bytes())
    return answer["instruction_set"], answer["results"]


def _bytes(values, dtype):
    return None if values is None else np.asarray(values, dtype).tobytes()


def _picture(size, image):
    height, width, channels = image.shape if image is not None else (*(size or (0, 0)), 0)
    return {"height": height, "width": width, "channels": channels, "pixels": _bytes(image, "u1")}


def _mask(mask):
    if isinstance(mask, tuple):
        height, width, runs = mask
        return {
            "height": height,
            "width": width,
            "runs": _bytes(runs, "u4"),
            "run_count": len(runs),
        }
    height, width = mask.shape
    return {"height": height, "width": width, "pixels": _bytes(mask, "u1"), "run_count": 0}


def _tensor(output, scale, zero_point):
    """An array that lies in memory in another order goes as it lies, with its strides."""
    return {
        "data": output.ravel("K").tobytes(),
        "type": TYPES.index(output.dtype.name),
        "shape": output.shape,
        "strides": () if output.flags.c_contiguous else output.strides,
        "scale": scale,
        "zero_point": zero_point,
    }
