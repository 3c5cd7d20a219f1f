"""A model's candidates on labelled pictures, kept so that the network sees each picture once."""

import hashlib
import zipfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np

from boxsieve.boxes.detections import Detections
from boxsieve.boxes.masks import Masks
from boxsieve.boxes.sets import ScoredBoxes, Truth, offsets_of
from boxsieve.inference import Model, Predictor, Views
from boxsieve.inference.predictor import collect
from boxsieve.inference.runner import Runner
from boxsieve.inference.sources import Still, find_clips
from boxsieve.manifest import hash_of
from boxsieve.output import adopt, is_replaceable, whole_file

Progress = Callable[[str, int, int], None]
Positions = Sequence[int]


class _Run(NamedTuple):
    found: Detections
    seconds: float


class CandidateStore:
    """Runs the model on the truth's pictures, by their positions, under any views.

    Args:
        files: Those that the model was read from. Only with them can it tell a changed model, so
            only then does it keep the candidates in ``folder``.
        keeps_masks: Otherwise masks give way to their boxes.

    Attributes:
        has_keypoints: Whether the model gives any, as far as is known.
        bits: The depth at which 16-bit pictures are read, if there are any or the model fixes it.
    """

    def __init__(
        self,
        model: Runner,
        truth: Truth,
        files: Sequence[Path],
        folder: Path | None,
        keeps_masks: bool,
        progress: Progress,
    ) -> None:
        self.has_keypoints = isinstance(model, Model) and model.layout.has("keypoints")
        self._model = replace(model, masks=keeps_masks) if isinstance(model, Model) else model
        self._pictures, self._clips = truth.pictures, find_clips(truth, model.bits)
        self.bits = cast(Still, self._clips[0]).picture.bits
        self._folder = folder if files else None
        self._keeps_masks, self._progress = keeps_masks, progress
        self._fingerprint = _fingerprint(self._model, files) if files else ""
        self._keys: dict[int, str] = {}
        self._runs: dict[Views, dict[str, _Run]] = {}

    def has(self, views: Views, positions: Positions) -> bool:
        return not self._missing(views, positions)

    def candidates(self, views: Views, positions: Positions) -> ScoredBoxes:
        found = [run.found for run in self._runs_of(views, positions)]
        return collect([self._pictures[at] for at in positions], found, self._model.names)

    def seconds(self, views: Views, positions: Positions) -> float:
        """For one picture. The median leaves out a network's slow first run."""
        return float(np.median([run.seconds for run in self._runs_of(views, positions)]))

    def _runs_of(self, views: Views, positions: Positions) -> list[_Run]:
        if missing := self._missing(views, positions):
            self._run(views, missing)
        return [self._runs[views][self._key(at)] for at in positions]

    def _missing(self, views: Views, positions: Positions) -> list[int]:
        if views not in self._runs:
            self._runs[views] = _load(self._path(views), self._fingerprint) if self._folder else {}
        return [at for at in positions if self._key(at) not in self._runs[views]]

    def _run(self, views: Views, positions: Positions) -> None:
        runs, job = self._runs[views], f"Running the model on {views}"
        clips = [self._clips[at] for at in positions]
        predictions = Predictor(self._model, views=views).stream(clips, candidates=True)
        try:
            self._progress(job, 0, len(positions))
            for done, (at, each) in enumerate(zip(positions, predictions, strict=True), 1):
                runs[self._key(at)] = _Run(self._bare(each.found), each.seconds)
                self._progress(job, done, len(positions))
        finally:  # what was done before Ctrl-C or a broken picture needn't be done again
            if self._folder and runs:
                _save(self._path(views), self._fingerprint, runs)

    def _bare(self, found: Detections) -> Detections:
        self.has_keypoints |= "keypoints" in found.columns
        shapes = None if found.geometry == "mask" and not self._keeps_masks else found.shapes
        tiles = {name: column for name, column in found.columns.items() if name == "tile"}
        return replace(found, shapes=shapes, columns=tiles)

    def _key(self, position: int) -> str:
        """A picture goes by its content, so labels and names may change."""
        if self._folder and position not in self._keys:
            clip: Any = self._clips[position]
            self._keys[position] = f"{hash_of(clip.path.resolve())} {clip.picture.bits}"
        return self._keys.get(position, str(position))

    def _path(self, views: Views) -> Path:
        assert self._folder is not None
        name = f"tiles-{views.tile}" + "-whole" * views.whole if views.tile else "whole"
        return self._folder / f"{name}{'-mirror' * views.mirror}.npz"


def _fingerprint(model: Any, files: Sequence[Path]) -> str:
    """Of all that candidates depend on, but for the picture and the views."""
    settings = model.score_threshold, model.multi_label, model.limit, model.class_ids, model.masks
    hashes = [hash_of(file.resolve()) for file in files]
    facts = version("boxsieve"), hashes, model.layout.to_dict(), settings
    return hashlib.sha256(repr(facts).encode()).hexdigest()


def _save(path: Path, fingerprint: str, runs: dict[str, _Run]) -> None:
    found = Detections.concat([run.found for run in runs.values()])
    arrays = {"boxes": found.boxes, "scores": found.scores, "labels": found.labels, **found.columns}
    if found.geometry == "mask":
        parts = ("mask_runs", "mask_offsets", "mask_sizes")
        arrays |= zip(parts, found.shapes.arrays(), strict=True)
    elif found.geometry == "rotated":
        arrays["rotated"] = found.shapes
    arrays["offsets"] = offsets_of([len(run.found) for run in runs.values()])
    arrays["seconds"] = [run.seconds for run in runs.values()]
    adopt([path])  # so that a copy of the folder can go on
    if not is_replaceable(path):  # ours, but changed: damage must not cost the network's work
        path.unlink()
    with whole_file(path) as temporary:
        np.savez(temporary, fingerprint=fingerprint, pictures=list(runs), **arrays)


def _load(path: Path, fingerprint: str) -> dict[str, _Run]:
    """Nothing if the file is absent, damaged, or of another model."""
    unreadable = FileNotFoundError, EOFError, KeyError, ValueError, zipfile.BadZipFile
    with suppress(*unreadable), path.open("rb") as opened, np.load(opened) as file:
        if file["fingerprint"] != fingerprint:
            return {}
        shapes = file.get("rotated")
        if "mask_runs" in file:
            shapes = Masks(file["mask_runs"], file["mask_offsets"], file["mask_sizes"])
        tiles = {"tile": file["tile"]} if "tile" in file else {}
        rows, offsets = np.arange((scores := file["scores"]).size), file["offsets"]
        found = Detections(file["boxes"], scores, file["labels"], rows, shapes, tiles)
        return {
            key: _Run(found.take(slice(offsets[at], offsets[at + 1])), seconds)
            for at, (key, seconds) in enumerate(
                zip(file["pictures"].tolist(), file["seconds"].tolist(), strict=True)
            )
        }
    return {}
