"""The tables of a COCO file: its pictures and its classes."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from boxsieve.boxes.sets import BoxSet, ClassIds, Picture, Source, offsets_of
from boxsieve.errors import InputError
from boxsieve.formats.columns import JSON
from boxsieve.formats.parsing import jsonfile
from boxsieve.formats.parsing.numbers import MAX_CLASS_ID, side_length
from boxsieve.formats.parsing.text import read_text


class _Image(msgspec.Struct, omit_defaults=True):
    id: int | str
    file_name: str | int | None = None
    width: Any = None
    height: Any = None


class _Category(msgspec.Struct, omit_defaults=True):
    id: Annotated[int, msgspec.Meta(ge=-MAX_CLASS_ID, le=MAX_CLASS_ID)]
    name: str | int | None = None
    supercategory: Any = None


class Origin(msgspec.Struct):
    """What boxsieve adds to a file that it writes: how far the ids in it can be trusted."""

    version: Literal[1]
    has_picture_ids: bool
    class_ids: ClassIds
    lists_every_picture: bool


class _Document(msgspec.Struct):
    images: list[_Image] | None = None
    categories: list[_Category] | None = None
    annotations: msgspec.Raw = msgspec.Raw(b"[]")
    boxsieve: Origin | None = None


def read_index(path: Path, encoding: str = "utf-8") -> BoxSet:
    """The pictures and class names of a COCO file, without its boxes."""
    return decode_index(read_text(path, encoding), path)


def decode_index(text: str, path: Path) -> BoxSet:
    if text.lstrip().startswith("["):
        raise InputError(f"{path}: a list of results has no table of 'images' or 'categories'")
    document = decode_document(text, path)
    drop_heading(document)
    return tables_of(document, path)


def decode_document(text: str, path: Path) -> _Document:
    document = jsonfile.decode(text, _Document, path)
    if document.images is None:
        raise InputError(f"{path}: not a COCO file: it is no list of results and has no 'images'")
    return document


def drop_heading(document: _Document) -> None:
    """Roboflow's category 0 is only a heading. As a class it would shift the others' positions."""
    heading, *classes = document.categories or [_Category(-1)]
    is_parent = {category.supercategory == heading.name for category in classes} == {True}
    if heading.id == 0 and heading.supercategory == "none" and is_parent:
        document.categories = classes


def tables_of(document: _Document, path: Path) -> BoxSet:
    pictures: dict[int | str, Picture] = {}
    for number, image in enumerate(document.images or (), 1):
        width, height = (side_length(side) for side in (image.width, image.height))
        picture = Picture(image.id, str(image.file_name or "") or None, width, height)
        if pictures.setdefault(image.id, picture) != picture:
            raise InputError(f"{path}, image {number}: another image has the id {image.id!r} too")
    names: dict[int, str] = {}
    for number, category in enumerate(document.categories or (), 1):
        name = str(category.id if category.name is None else category.name)
        if names.setdefault(category.id, name) != name:
            raise InputError(f"{path}, category {number}: another has the id {category.id} too")
    source = Source(path=path, format="coco")
    if origin := document.boxsieve:
        source = replace(
            source,
            has_picture_ids=origin.has_picture_ids,
            class_ids=origin.class_ids,
            lists_every_picture=origin.lists_every_picture,
        )
        if all(name == str(label) for label, name in names.items()):
            names = {} if origin.class_ids != "invented" else names
    return BoxSet(
        pictures=list(pictures.values()),
        offsets=offsets_of([0] * len(pictures)),
        boxes=np.empty((0, 4)),
        labels=np.empty(0, np.int64),
        class_names=names,
        source=source,
    )


def encode_tables(boxes: BoxSet, **further: Any) -> bytes:
    """A COCO file without annotations, as :func:`read_index` reads it."""
    source = boxes.source
    labels = sorted({*map(int, boxes.class_names), *np.unique(boxes.labels).tolist()})
    tables = {
        "info": {},
        "boxsieve": Origin(1, source.has_picture_ids, source.class_ids, source.lists_every_picture),
        "images": [_Image(p.id, _as_text(p.name), p.width, p.height) for p in boxes.pictures],
        "categories": [_Category(label, boxes.class_name(label)) for label in labels],
    }
    try:
        return JSON.encode(tables | further)
    except UnicodeEncodeError as error:
        raise InputError(f"the name {error.object!a} is not UTF-8; rename that file") from None


def _as_text(name: str | None) -> str | None:
    """A file's name may hold bytes that are no UTF-8."""
    return name and name.encode(errors="backslashreplace").decode()
