"""Pictures and videos to predict on, and their copies with boxes drawn."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from boxsieve.boxes.sets import Picture
from boxsieve.errors import InputError, require_extra
from boxsieve.pictures import load_picture, save_picture
from boxsieve.pictures.folder import list_files
from boxsieve.pictures.names import SUFFIXES, path_parts

VIDEO_SUFFIXES = frozenset({"mp4", "m4v", "mov", "avi", "mkv", "webm", "mpg", "mpeg", "wmv"})
_USUAL_FRAME_RATE = 25.0
_COUNT_TOLERANCE = 0.9  # many containers only estimate their number of frames

Pixels = NDArray[np.uint8]
Save = Callable[[Pixels], None]


class Clip(Protocol):
    """One file: a picture or a video. ``name`` is its place under the folder that was given."""

    name: str
    path: Path
    length: int

    def frames(self) -> Iterator[tuple[str, Pixels]]:
        """Each frame's name and RGB pixels."""

    def copy_to(self, path: Path) -> Any:
        """A context manager that gives a function to save each drawn frame with."""


@dataclass
class Still:
    name: str
    path: Path
    length: int = 1
    labelled: Picture | None = None
    bits: int | None = None

    def frames(self) -> Iterator[tuple[str, Pixels]]:
        picture = self.labelled or Picture(0, path=self.path)
        yield self.name, load_picture(replace(picture, bits=self.bits))

    @contextmanager
    def copy_to(self, path: Path) -> Iterator[Save]:
        yield lambda pixels: save_picture(path, pixels)


class Video:
    def __init__(self, name: str, path: Path) -> None:
        require_extra("train", "cv2")
        self.name, self.path = name, path
        self.frames_read = 0
        with self._open() as (cv2, capture):
            if not capture.grab():
                raise InputError(f"{path}: the video is damaged, or has no frames")
            self.length = max(int(capture.get(cv2.CAP_PROP_FRAME_COUNT)), 1)
            self._rate = capture.get(cv2.CAP_PROP_FPS) or _USUAL_FRAME_RATE

    @property
    def ended_early(self) -> bool:
        return self.frames_read < _COUNT_TOLERANCE * self.length

    def frames(self) -> Iterator[tuple[str, Pixels]]:
        self.frames_read = 0
        with self._open() as (cv2, capture):
            while (frame := capture.read()[1]) is not None:
                yield f"{self.name}_{self.frames_read:06d}", cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)
                self.frames_read += 1

    @contextmanager
    def copy_to(self, path: Path) -> Iterator[Save]:
        import cv2

        path.parent.mkdir(parents=True, exist_ok=True)
        writer = cv2.VideoWriter()

        def save(pixels: Pixels) -> None:
            codec, size = cv2.VideoWriter.fourcc(*"mp4v"), pixels.shape[1::-1]
            if not writer.isOpened() and not writer.open(str(path), codec, self._rate, size):
                raise InputError(f"{self.path}: OpenCV can't write a copy of this video")
            writer.write(cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))

        try:
            yield save
        finally:
            writer.release()

    @contextmanager
    def _open(self) -> Iterator[tuple[Any, Any]]:
        import cv2

        capture = cv2.VideoCapture(str(self.path.resolve()), cv2.CAP_FFMPEG)
        capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)  # OpenCV 4.11 has it off
        try:
            yield cv2, capture
        finally:
            capture.release()


def drawn_names(clips: Sequence[Clip]) -> list[str]:
    """A distinct relative name for each drawn copy: JPEG or PNG for pictures, MP4 for videos."""
    names: dict[str, str] = {}
    for clip in clips:
        name = "/".join(path_parts(clip.name)).replace(":", "")
        endings = (".mp4",) if isinstance(clip, Video) else (".jpg", ".jpeg", ".png")
        name += "" if name.lower().endswith(endings) else endings[0]
        while name.casefold() in names:
            name += endings[0]
        names[name.casefold()] = name
    return list(names.values())


def find_clips(sources: Sequence[Path]) -> list[Clip]:
    """The pictures and videos among these files and under these folders."""
    named: dict[Path, str] = {}
    for source in sources:
        if not source.exists():
            raise InputError(f"{source}: no such file or folder")
        if not source.is_dir():
            named[source] = source.name
            continue
        paths = list_files(source, SUFFIXES | VIDEO_SUFFIXES)
        if not paths:
            raise InputError(f"{source}: no pictures or videos in this folder")
        named |= {path: path.relative_to(source).as_posix() for path in paths}
    if len(set(named.values())) < len(named):
        named = {path: path.as_posix() for path in named}
    return [
        (Video if path.suffix[1:].lower() in VIDEO_SUFFIXES else Still)(name, path)
        for path, name in named.items()
    ]
