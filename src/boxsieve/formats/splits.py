"""The training, validation and test parts of a data set."""

from dataclasses import replace
from pathlib import Path

from boxsieve.errors import InputError
from boxsieve.formats.detect import detect_format, label_files
from boxsieve.formats.options import SPLITS, Request
from boxsieve.formats.tools.cvat import subsets_in
from boxsieve.formats.wording import quote, some
from boxsieve.formats.yolo.dataset import find_splits


def splits_of(path: Path, request: Request) -> list[str]:
    """Their names in lower case, or none if the labels are all one set."""
    if folders := _split_folders(path, request):
        return list(folders)
    path, format = detect_format(path, request)
    if format == "yolo":
        return find_splits(path, request.encoding)
    return subsets_in(path, request.encoding) if format == "cvat" else []


def in_split(path: Path, request: Request) -> tuple[Path, Request]:
    """Where each split has a folder of labels, that of the request. Readers choose the others."""
    if not request.split or not (folders := _split_folders(path, request)):
        return path, request
    wanted = request.split.lower()
    alike = (name for name in folders if name[:3] == wanted[:3] == "val")
    if (name := wanted if wanted in folders else next(alike, None)) is None:
        raise InputError(
            f"{path}: no split {quote(wanted)}; give --split, one of {some([*folders])}"
        )
    own = request.images and request.images / folders[name].name
    images = own if own and own.is_dir() else request.images
    return folders[name], replace(request, split=None, images=images)


def _split_folders(path: Path, request: Request) -> dict[str, Path]:
    """As Roboflow exports any format. A YOLO set's own description comes first."""
    children = sorted(path.iterdir()) if path.is_dir() else []
    named = {each.name.lower(): each for each in children if each.name.lower() in SPLITS}
    if len(named) < 2 or find_splits(path, request.encoding, listed_only=True):
        return {}
    labelled = {name: each for name, each in named.items() if each.is_dir() and label_files(each)}
    return labelled if len(labelled) > 1 else {}
