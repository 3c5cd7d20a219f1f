"""Writing a set on all cores. Each picture appears whole, and those that exist are skipped."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import cv2
import msgspec
import numpy as np
import yaml

from boxsieve.boxes.sets import Truth
from boxsieve.errors import InputError
from boxsieve.output import adopt, blame, check_free, discard, whole_file
from boxsieve.pictures import contact_sheet, draw_boxes, save_picture
from boxsieve.synth.compose import Composer
from boxsieve.synth.layout import (
    RECORD_FILE,
    SPLITS,
    Layout,
    Record,
    picture_name,
    read_record,
    split_of,
)
from boxsieve.synth.sources import changed_choices

SHEET_FILE = "sheet.jpg"
JPEG_QUALITY = 90
_SHEET_PICTURES = 20
_CHUNK = 50
_TARGET_OVER_PICTURE = 0.4


def choose_scale(truth: Truth, size: int) -> float:
    """Examples keep their own size, unless their targets would then crowd the picture."""
    boxes = truth.boxes[~truth.ignore]
    large = np.quantile((boxes[:, 2:] - boxes[:, :2]).max(axis=1), 0.9)
    return min(float(f"{_TARGET_OVER_PICTURE * size / large:.2g}"), 1.0)


class SetWriter:
    def __init__(self, composer: Composer, layout: Layout, record: Record) -> None:
        self.composer, self.layout, self.record = composer, layout, record
        truth = composer.examples.truth
        self._class_ids = np.unique(truth.labels[~truth.ignore]).tolist()
        self._class_names = [truth.class_name(label) for label in self._class_ids]

    def check_folder(self) -> None:
        """Refuse a folder that holds anything but the start of this very set."""
        folder, record = self.layout.folder, self.record
        earlier = read_record(folder)
        if earlier is None:
            # Another shard may be writing the record just now, under a hidden name.
            names = {entry.name for entry in folder.iterdir()} if folder.exists() else set()
            if RECORD_FILE not in names and any(not name.startswith(".") for name in names):
                raise InputError(f"{folder}: the folder holds other files; choose another output")
            return
        changed = [
            k for k in ("format", "size", "scale") if getattr(earlier, k) != getattr(record, k)
        ]
        changed += changed_choices(earlier.choices, record.choices)
        changed += ["count"] * (earlier.count > record.count)
        if changed:
            raise InputError(
                f"{folder} holds a set with other {', '.join(changed)}: "
                "choose another output, or delete it"
            )

    def begin(self) -> None:
        """Write the record and the contact sheet, which can be judged while the rest is made."""
        layout, earlier = self.layout, read_record(self.layout.folder)
        indexes = {layout.index_file(split) for split in SPLITS}
        own = [layout.folder / RECORD_FILE, layout.folder / SHEET_FILE, *indexes]
        adopt(own)
        check_free(layout.folder, [path.name for path in own])
        if earlier and earlier.count < self.record.count:
            for path in indexes:
                discard(path)
        with whole_file(layout.folder / RECORD_FILE) as temporary:
            temporary.write_bytes(msgspec.json.format(msgspec.json.encode(self.record)))
        for index in (0, 9):
            for path in (layout.picture(index), layout.labels(index)):
                path.parent.mkdir(parents=True, exist_ok=True)
        samples = map(self.composer, range(min(self.record.count, _SHEET_PICTURES)))
        drawn = [draw_boxes(s.pixels, s.boxes, labels=s.labels, max_side=320) for s in samples]
        save_picture(layout.folder / SHEET_FILE, contact_sheet(drawn))

    def write(self, indices: range, workers: int, advance: Callable[[int], None]) -> int:
        """Write those of these pictures that are missing, and give their number."""
        chunks = [indices[start : start + _CHUNK] for start in range(0, len(indices), _CHUNK)]
        written = 0
        for chunk, count in zip(chunks, self._map(chunks, min(workers, len(chunks))), strict=True):
            written += count
            advance(len(chunk))
        return written

    def finish(self) -> bool:
        """Write the index files if every picture is there, from whichever shard."""
        if not all(map(self._exists, range(self.record.count))):
            return False
        if self.layout.format == "coco":
            for split in SPLITS:
                self._write_coco(split)
            return True
        index = {split: f"images/{split}" for split in SPLITS}
        with whole_file(self.layout.index_file("train")) as temporary:
            names = {"names": dict(enumerate(self._class_names))}
            temporary.write_text(yaml.safe_dump(index | names, allow_unicode=True), "utf-8")
        return True

    def write_chunk(self, indices: range) -> int:
        missing = [index for index in indices if not self._exists(index)]
        for index in missing:
            sample = self.composer(index)
            boxes = sample.boxes / self.record.size
            rows = np.hstack([(boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]])
            lines = (
                f"{self._class_ids.index(label)} {x:.6f} {y:.6f} {width:.6f} {height:.6f}\n"
                for label, (x, y, width, height) in zip(sample.labels, rows.tolist(), strict=True)
            )
            _write_if_absent(self.layout.labels(index), "".join(lines).encode())
            bgr = cv2.cvtColor(sample.pixels, cv2.COLOR_RGB2BGR)
            encoded = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1]
            _write_if_absent(self.layout.picture(index), encoded.tobytes())
        return len(missing)

    def _exists(self, index: int) -> bool:
        return self.layout.picture(index).exists() and self.layout.labels(index).exists()

    def _map(self, chunks: list[range], workers: int) -> Iterator[int]:
        if workers <= 1:
            yield from map(self.write_chunk, chunks)
            return
        context = multiprocessing.get_context("spawn")
        with ProcessPoolExecutor(workers, context, _start_worker, (self,)) as pool:
            for start in range(0, len(chunks), 200 * workers):
                yield from pool.map(_write_in_worker, chunks[start : start + 200 * workers])

    def _write_coco(self, split: str) -> None:
        """Streamed, so that memory doesn't grow with the set."""
        size = self.record.size
        indices = range(self.record.count)
        images = (
            {"id": i, "file_name": picture_name(i), "width": size, "height": size}
            for i in indices
            if split_of(i) == split
        )
        boxes = (box for i in indices if split_of(i) == split for box in self._annotations(i))
        classes = zip(self._class_ids, self._class_names, strict=True)
        tables: dict[str, Iterable[Any]] = {
            "images": images,
            "annotations": ({"id": number} | box for number, box in enumerate(boxes, 1)),
            "categories": ({"id": label, "name": name} for label, name in classes),
        }
        with whole_file(self.layout.index_file(split)) as temporary, temporary.open("wb") as file:
            file.write(b'{"info":{}')
            for name, rows in tables.items():
                file.write(f',\n"{name}":['.encode())
                file.writelines(
                    b",\n"[not n :] + msgspec.json.encode(r) for n, r in enumerate(rows)
                )
                file.write(b"]")
            file.write(b"}\n")

    def _annotations(self, index: int) -> Iterator[dict[str, Any]]:
        for line in self.layout.labels(index).read_text().splitlines():
            column, *fractions = line.split()
            x, y, width, height = (float(value) * self.record.size for value in fractions)
            box = [round(abs(value), 2) for value in (x - width / 2, y - height / 2, width, height)]
            yield {
                "image_id": index,
                "category_id": self._class_ids[int(column)],
                "bbox": box,
                "area": round(width * height, 2),
                "iscrowd": 0,
            }


def _write_if_absent(path: Path, content: bytes) -> None:
    """A file that exists is whole, and the user may have corrected it."""
    if not path.exists():
        with blame(path):
            partial = path.with_name(f".{path.stem}.partial")
            partial.write_bytes(content)
            partial.replace(path)


_writer: SetWriter


def _start_worker(writer: SetWriter) -> None:
    global _writer
    _writer = writer
    cv2.setNumThreads(1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent reports it
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    if parent:
        parent.join()
        os._exit(1)


def _write_in_worker(indices: range) -> int:
    return _writer.write_chunk(indices)
