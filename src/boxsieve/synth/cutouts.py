"""Cut-outs: examples that need no labels."""

from pathlib import Path

import numpy as np

from boxsieve.boxes.sets import Picture, Source, Truth
from boxsieve.errors import InputError
from boxsieve.pictures import list_pictures, read_picture
from boxsieve.pictures.folder import list_files
from boxsieve.synth.sources import OPAQUE

_LABEL_SUFFIXES = ("txt", "xml", "json", "gz", "csv", "tsv", "yaml", "yml", "npz")


def is_cutout_folder(path: Path) -> bool:
    """Whether this is a folder without label files, in it or beside it as YOLO keeps them."""
    nearby = (path.resolve(), path.resolve().parent)
    is_yolo = any(f.name.lower() == "images" and (f.parent / "labels").is_dir() for f in nearby)
    return path.is_dir() and not is_yolo and not list_files(path, _LABEL_SUFFIXES)


def read_cutouts(folder: Path) -> Truth:
    """Each picture is one target, up to its transparent border. Its folder names its class."""
    paths = list_pictures(folder)
    if not paths:
        raise InputError(f"{folder}: no pictures here to use as examples")
    names = [(folder / path.relative_to(folder).parts[0]) for path in paths]
    classes = [name.name if name.is_dir() else folder.resolve().name for name in names]
    class_names = sorted(set(classes))
    pictures, boxes = [], []
    for position, path in enumerate(paths):
        solid = read_picture(path, alpha=True)[..., 3] >= OPAQUE
        if not solid.any():
            raise InputError(f"{path}: the cut-out is transparent all over")
        xs, ys = np.flatnonzero(solid.any(axis=0)), np.flatnonzero(solid.any(axis=1))
        boxes.append((xs[0], ys[0], xs[-1] + 1, ys[-1] + 1))
        pictures.append(Picture(position, path.name, solid.shape[1], solid.shape[0], path))
    return Truth(
        pictures=pictures,
        offsets=np.arange(len(paths) + 1),
        boxes=np.array(boxes, np.float64),
        labels=np.searchsorted(class_names, classes),
        ignore=np.zeros(len(paths), bool),
        class_names=dict(enumerate(class_names)),
        source=Source(path=folder, class_ids="invented", has_picture_ids=False),
    )
