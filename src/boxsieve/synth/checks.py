"""Decoding every picture once, so that a bad one is found before the long work."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from boxsieve.boxes.sets import Picture, Truth
from boxsieve.errors import InputError
from boxsieve.pictures import load_picture, read_picture, sensor_bits

Item = TypeVar("Item")
Result = TypeVar("Result")

_THREADS = min(os.cpu_count() or 1, 8)


def check_pictures(truth: Truth, advance: Callable[[], None] = lambda: None) -> Truth:
    """Give the truth with its pictures' sizes."""
    if truth.ignore.all():
        raise InputError(f"{truth.source.path}: there are no labelled targets in this")

    def measured(picture: Picture) -> Picture:
        height, width = load_picture(picture).shape[:2]
        advance()
        return replace(picture, width=width, height=height)

    return replace(truth, pictures=list(_in_threads(measured, truth.pictures)))


def shared_bits(paths: Sequence[Path]) -> int | None:
    """:func:`sensor_bits` on all cores."""
    depths = _in_threads(lambda path: sensor_bits([path]), paths)
    return max(filter(None, depths), default=None)


def with_bits(truth: Truth, bits: int | None = None, backgrounds: Sequence[Path] = ()) -> Truth:
    """Give all pictures one depth: by default that which holds them and the backgrounds."""
    if bits is None:
        own = shared_bits([picture.path for picture in truth.pictures if picture.path])
        bits = max(own or 0, sensor_bits(backgrounds, sample=True) or 0) or None
    return replace(truth, pictures=[replace(picture, bits=bits) for picture in truth.pictures])


def check_files(paths: Sequence[Path], advance: Callable[[], None] = lambda: None) -> None:
    for _ in _in_threads(lambda path: read_picture(path).shape, paths):
        advance()


def _in_threads(work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    with ThreadPoolExecutor(_THREADS) as pool:
        for start in range(0, len(items), 256):
            yield from pool.map(work, items[start : start + 256])
