"""Pictures and videos to predict on."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import count, takewhile
from pathlib import Path
from typing import Any, NamedTuple

from boxsieve.boxes.sets import BoxSet, Picture
from boxsieve.errors import InputError, require_extra
from boxsieve.formats.wording import some
from boxsieve.inference.runner import Pixels
from boxsieve.output import PathLike
from boxsieve.pictures import load_picture, picture_size, sensor_bits
from boxsieve.pictures.ahead import ahead
from boxsieve.pictures.files import has_pages
from boxsieve.pictures.folder import list_files
from boxsieve.pictures.names import SUFFIXES

VIDEO_SUFFIXES = frozenset(
    {"mp4", "m4v", "mov", "avi", "mkv", "webm", "mpg", "mpeg", "wmv", "mts", "m2ts", "flv", "3gp"}
)
_UNNUMBERED = ""
_USUAL_FRAME_RATE = 25.0
_COUNT_TOLERANCE = 0.9  # many containers only estimate their number of frames


@dataclass(frozen=True, eq=False)
class Still:
    """A picture's file. ``name`` is its place under the folder that was given."""

    name: str
    path: Path
    picture: Picture
    length = 1


class Video:
    """A video's file, read upright."""

    def __init__(self, name: str, path: Path) -> None:
        require_extra("onnx", "cv2")
        self.name, self.path = name, path
        self.frames_read = 0
        with self._open() as (cv2, capture):
            if not capture.grab():
                raise InputError(f"{path}: the video is damaged, or has no frames")
            self.length = max(int(capture.get(cv2.CAP_PROP_FRAME_COUNT)), 1)
            self.rate = capture.get(cv2.CAP_PROP_FPS) or _USUAL_FRAME_RATE

    @property
    def ended_early(self) -> bool:
        return self.frames_read < _COUNT_TOLERANCE * self.length

    def frames(self) -> Iterator[tuple[str, Pixels]]:
        """Each frame's name and RGB pixels."""
        self.frames_read = 0
        with self._open() as (cv2, capture):

            def decode(_: int) -> Any:
                frame = capture.read()[1]
                return None if frame is None else cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)

            with closing(ahead(decode, count(), depth=2, threads=1)) as frames:
                for pixels in takewhile(lambda each: each is not None, frames):
                    yield f"{self.name}_{self.frames_read:06d}", pixels
                    self.frames_read += 1

    @contextmanager
    def _open(self) -> Iterator[tuple[Any, Any]]:
        import cv2

        capture = cv2.VideoCapture(str(self.path.resolve()), cv2.CAP_FFMPEG)
        capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)  # OpenCV 4.11 has it off
        try:
            yield cv2, capture
        finally:
            capture.release()


Clip = Still | Video
Sources = PathLike | Sequence[PathLike] | Sequence[Clip] | BoxSet


class Frame(NamedTuple):
    """A picture, or one frame of a video."""

    clip: Clip
    picture: Picture
    pixels: Pixels


def frames_of(clips: Sequence[Clip]) -> Iterator[Callable[[], Frame]]:
    """For each frame a function that gives it, so that threads can share the decoding."""

    def frame(clip: Clip, picture: Picture, pixels: Pixels | None = None) -> Frame:
        pixels = load_picture(picture) if pixels is None else pixels
        return Frame(clip, replace(picture, width=pixels.shape[1], height=pixels.shape[0]), pixels)

    numbers = count(1)
    for clip in clips:
        if isinstance(clip, Video):
            for name, pixels in clip.frames():
                yield partial(frame, clip, Picture(next(numbers), name), pixels)
        elif clip.picture.id == _UNNUMBERED:
            yield partial(frame, clip, replace(clip.picture, id=next(numbers)))
        else:
            yield partial(frame, clip, clip.picture)


def find_clips(sources: Sources, bits: int | None = None) -> list[Clip]:
    """The pictures of a set, or the pictures and videos among these files and under these folders.

    Each picture's header is checked. 16-bit ones get ``bits``, or else one depth that holds all.
    """
    given: list[Any]
    if isinstance(sources, BoxSet):
        clips: list[Clip] = list(map(_labelled, sources.pictures))
    elif (given := [sources] if isinstance(sources, str | os.PathLike) else [*sources]) and all(
        isinstance(each, Clip) for each in given
    ):
        return given
    else:
        clips = [
            Video(name, path)
            if path.suffix[1:].lower() in VIDEO_SUFFIXES
            else Still(name, path, Picture(_UNNUMBERED, name, path=path))
            for path, name in _named_files(list(map(Path, given))).items()
        ]
    if not clips:
        raise InputError("there are no pictures to predict on")
    stills = [clip.path for clip in clips if isinstance(clip, Still)]
    for _ in ahead(picture_size, stills if bits else ()):
        pass
    bits = bits or sensor_bits(stills)
    return [
        replace(clip, picture=replace(clip.picture, bits=bits)) if isinstance(clip, Still) else clip
        for clip in clips
    ]


def unread_notes(clips: Sequence[Clip]) -> list[str]:
    """What was left unread, once all frames have been taken."""
    notes = [
        f"{clip.path} ends after {clip.frames_read} of its {clip.length} frames; is it damaged?"
        for clip in clips
        if isinstance(clip, Video) and clip.ended_early
    ]
    if paged := [clip.name for clip in clips if isinstance(clip, Still) and has_pages(clip.path)]:
        notes.append(f"only the first of several pages was read of {some(paged)}")
    return notes


def _labelled(picture: Picture) -> Still:
    if picture.path is None:
        raise InputError(f"{picture}: picture not found; give its folder with --images")
    name = picture.name or picture.path.name
    return Still(name, picture.path, replace(picture, name=name))


def _named_files(sources: Sequence[Path]) -> dict[Path, str]:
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
        named.update((path, path.relative_to(source).as_posix()) for path in paths)
    if len(set(named.values())) < len(named):
        return {path: path.as_posix() for path in named}
    return named
