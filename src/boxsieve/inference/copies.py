"""Copies of pictures and videos with the boxes drawn."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from boxsieve.boxes.detections import Detections
from boxsieve.errors import InputError
from boxsieve.inference.sources import Clip, Frame, Video
from boxsieve.pictures import draw_boxes, save_picture
from boxsieve.pictures.names import path_parts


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


class DrawnCopies:
    """Takes frames in their order, and writes them into a folder. Close it at the end."""

    def __init__(self, clips: Sequence[Clip], folder: Path, names: Mapping[int, str]) -> None:
        self._paths = {c: folder / name for c, name in zip(clips, drawn_names(clips), strict=True)}
        self._names = names
        self._video: Video | None = None
        self._writer: Any = None

    def add(self, frame: Frame, found: Detections) -> None:
        labels = found.labels.tolist()
        drawn = draw_boxes(
            frame.pixels,
            found.boxes,
            labels=labels,
            shapes=found.shapes,
            keypoints=found.columns.get("keypoints"),
            captions=[
                f"{self._names.get(label, label)} {score:.2f}"
                for label, score in zip(labels, found.scores.tolist(), strict=True)
            ],
        )
        path = self._paths[frame.clip]
        if not isinstance(frame.clip, Video):
            save_picture(path, drawn)
            return
        import cv2

        if frame.clip is not self._video:
            self.close()
            path.parent.mkdir(parents=True, exist_ok=True)
            codec, size = cv2.VideoWriter.fourcc(*"mp4v"), drawn.shape[1::-1]
            self._video = frame.clip
            self._writer = cv2.VideoWriter(str(path), codec, frame.clip.rate, size)
            if not self._writer.isOpened():
                raise InputError(f"{frame.clip.path}: OpenCV can't write a copy of this video")
        self._writer.write(cv2.cvtColor(drawn, cv2.COLOR_RGB2BGR))

    def close(self) -> None:
        if self._writer is not None:
            self._writer.release()
