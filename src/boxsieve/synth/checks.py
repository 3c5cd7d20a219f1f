"""Decoding every picture once, so that a bad one is found before the long work."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from boxsieve.boxes.sets import Picture, Truth
from boxsieve.errors import InputError
from boxsieve.pictures import load_picture, read_picture, sensor_bits
from boxsieve.pictures.ahead import ahead


def check_pictures(truth: Truth, advance: Callable[[], None] = lambda: None) -> Truth:
    """Give the truth with its pictures' sizes."""
    if truth.ignore.all():
        raise InputError(f"{truth.source.path}: there are no labelled targets in this")

    def measured(picture: Picture) -> Picture:
        height, width = load_picture(picture).shape[:2]
        advance()
        return replace(picture, width=width, height=height)

    return replace(truth, pictures=list(ahead(measured, truth.pictures)))


def with_bits(truth: Truth, bits: int | None = None, backgrounds: Sequence[Path] = ()) -> Truth:
    """Give all pictures one depth: by default that which holds them and the backgrounds."""
    if bits is None:
        own = sensor_bits([picture.path for picture in truth.pictures if picture.path])
        bits = max(own or 0, sensor_bits(backgrounds, sample=True) or 0) or None
    return replace(truth, pictures=[replace(picture, bits=bits) for picture in truth.pictures])


def check_files(paths: Sequence[Path], advance: Callable[[], None] = lambda: None) -> None:
    for _ in ahead(lambda path: read_picture(path).shape, paths):
        advance()
