"""From pictures to detections: a detector, the views that it gets, and a recipe."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from itertools import groupby, islice
from typing import Any, TypeVar

import numpy as np

from boxsieve.boxes.arrays import to_numpy
from boxsieve.boxes.columns import Geometry, joined, joined_rows
from boxsieve.boxes.detections import Detections
from boxsieve.boxes.sets import BoxSet, Picture, ScoredBoxes, Source, offsets_of
from boxsieve.errors import InputError
from boxsieve.formats.names import Names, read_names
from boxsieve.formats.wording import count
from boxsieve.inference.copies import DrawnCopies
from boxsieve.inference.model import Model
from boxsieve.inference.runner import Callback, Pixels, Runner
from boxsieve.inference.sources import Clip, Frame, Sources, find_clips, frames_of, unread_notes
from boxsieve.inference.views import View, Views
from boxsieve.manifest import RESULTS_MARK
from boxsieve.output import PathLike, whole_folder
from boxsieve.pictures.ahead import ahead
from boxsieve.recipe import HardNMS, Recipe, Stage, Stitch

Item = TypeVar("Item")

_AHEAD = 4
_NOTED_SCALE = 1.25


@dataclass(frozen=True)
class Prediction:
    """One picture or frame with what was found in it.

    Attributes:
        frame: Its ``picture``, which has its name, and its ``pixels``.
        found: Its detections, or its candidates.
        seconds: The time in the network and the recipe.
        is_capped: A pass gave as many candidates as the model's limit lets through.
    """

    frame: Frame
    found: Detections
    seconds: float
    is_capped: bool


class Predictor:
    """A detector with a recipe. Call it on an ``(H, W, 3)`` RGB array for its ``Detections``.

    Args:
        model: A :class:`Model`, or any function of a picture that returns ``Detections``,
            ``(boxes, scores, labels)`` or a dict with those keys, in the picture's pixels. A dict
            may also hold ``"masks"``, ``"keypoints"`` and other columns. It runs on this thread.
        recipe: By default the model's usual NMS. Tiles are stitched first, unless it does that.
        views: Tiles and mirror images to look at.
        names: For a function, the names of its classes.
        batch: Give the model this many pictures or tiles at once. A function then takes a list,
            and returns a list.
        geometry: What a function returns in the place of boxes.
    """

    def __init__(
        self,
        model: Callable[[Any], Any],
        recipe: Recipe | None = None,
        views: Views = Views(),  # noqa: B008
        *,
        names: Names | None = None,
        batch: int | None = None,
        geometry: Geometry = "upright",
    ) -> None:
        if batch is not None and batch < 1:
            raise InputError(f"a batch has at least 1 picture, not {batch}")
        if isinstance(model, Model) and batch:
            model = replace(model, batch=batch)
        self.model = model if isinstance(model, Runner) else Callback(model, batch, geometry)
        self.views = views
        self.names = self.model.names if names is None else read_names(names)
        recipe = usual_recipe(self.model, views) if recipe is None else recipe
        self.recipe = recipe.for_classes(self.names)
        if views.mirror and recipe.classes is not None and not _suppresses(recipe.baseline):
            self.recipe = self.recipe.replace(baseline=[HardNMS(), *self.recipe.baseline])
        self._steps = [self.recipe]
        if views.tile and not recipe.plan.needs_tiles:
            self._steps.insert(0, Recipe([Stitch()]))
        elif views.mirror and not _suppresses(recipe.stages):
            self._steps.insert(0, Recipe([HardNMS()]))

    def __call__(self, pixels: Pixels) -> Detections:
        return self._run_one(pixels, final=True)

    def candidates(self, pixels: Pixels) -> Detections:
        """What all views find, before any recipe. With tiles, each has the column ``"tile"``."""
        return self._run_one(pixels, final=False)

    def stream(self, sources: Sources, *, candidates: bool = False) -> Iterator[Prediction]:
        """Yield each picture's and frame's result, while threads read the next ones."""
        return self._run(frames_of(self._clips(sources)), final=not candidates)

    def predict(
        self,
        sources: Sources,
        *,
        candidates: bool = False,
        draw: PathLike | None = None,
        advance: Callable[[Prediction], object] = lambda _: None,
    ) -> ScoredBoxes:
        """The boxes of all pictures and frames, as ``tune``, ``evaluate`` and ``write_boxes`` take.

        Args:
            sources: Pictures, videos and folders of them, or truth, whose pictures are used.
            candidates: Leave out the recipe.
            draw: A folder for copies with the boxes drawn.
            advance: Is called with each result.
        """
        clips = self._clips(sources)
        pictures, results, capped = [], [], 0
        with ExitStack() as stack:
            predictions = self._run(frames_of(clips), final=not candidates)
            if draw is not None:
                folder = stack.enter_context(whole_folder(draw))
                (folder / RESULTS_MARK).touch()
                copies = stack.enter_context(closing(DrawnCopies(clips, folder, self.names)))

                def drawn(each: Prediction) -> Prediction:
                    copies.add(each.frame, each.found)
                    return each

                predictions = stack.enter_context(closing(ahead(drawn, predictions, 2, threads=1)))
            for each in predictions:
                pictures.append(each.frame.picture)
                results.append(each.found)
                capped += each.is_capped
                advance(each)
        notes = [*unread_notes(clips), *_scaling_notes(self.views, pictures)]
        if capped and candidates:
            notes.append(
                f"{count(capped, 'picture')} reached the cap of {self.model.limit:,} candidates a "
                "pass, so the lowest-scored were left out; --max-candidates raises it"
            )
        has_ids = sources.source.has_picture_ids if isinstance(sources, BoxSet) else True
        boxes = collect(pictures, results, self.names)
        source = Source(
            has_picture_ids=has_ids,
            class_ids="positions" if isinstance(self.model, Model) and not self.names else "given",
        )
        return replace(boxes, source=source, notes=tuple(notes))

    def _clips(self, sources: Sources) -> list[Clip]:
        return find_clips(sources, self.model.bits)

    def _run_one(self, pixels: Pixels, final: bool) -> Detections:
        pixels = to_numpy(pixels, "the picture")
        if pixels.ndim not in (2, 3) or not pixels.size:
            raise InputError(f"a picture is an array of (height, width, 3), not {pixels.shape}")
        model, steps = self._plan(final)
        if self.views.is_single:
            return self._finished(model(pixels), pixels, steps)
        return self._finished(self._in_views(pixels)[0], pixels, steps)

    def _run(self, reads: Iterable[Callable[[], Frame]], final: bool) -> Iterator[Prediction]:
        model, steps = self._plan(final)

        def prepared(read: Callable[[], Frame]) -> tuple[Frame, Any]:
            frame = read()
            return frame, model.prepare(frame.pixels) if self.views.is_single else None

        # Pictures that need tiles are large, and keep the network busy for long.
        depth, size = (max(_AHEAD, model.batch), model.batch) if self.views.is_single else (1, 1)
        for batch in _batches(ahead(prepared, reads, depth), size):
            frames, inputs = zip(*batch, strict=True)
            began = time.perf_counter()
            if self.views.is_single:
                found = model.detect(inputs, [frame.pixels for frame in frames])
                results = [(each, len(each) == model.limit) for each in found]
            else:
                results = [self._in_views(frames[0].pixels)]
            shared = (time.perf_counter() - began) / len(frames)
            for frame, (each, is_capped) in zip(frames, results, strict=True):
                began = time.perf_counter()
                each = self._finished(each, frame.pixels, steps)
                yield Prediction(frame, each, shared + time.perf_counter() - began, is_capped)

    def _plan(self, final: bool) -> tuple[Runner, list[Recipe]]:
        """The model to run, and the recipes that follow it."""
        model, is_plain = self.model, self.views.is_single and not self.recipe.plan.needs_tiles
        if final and is_plain and isinstance(model, Model) and model.layout.geometry == "mask":
            return model.followed_by(self.recipe), []
        return model, self._steps * final

    def _finished(self, found: Detections, pixels: Pixels, steps: Sequence[Recipe]) -> Detections:
        if not steps:
            return found
        for recipe in steps if len(found) else ():
            found = _after(recipe, found, pixels)
        boxes = found.boxes
        if isinstance(self.model, Model) and found.geometry != "rotated":
            # Fitted stages move boxes, and exports clip them too.
            boxes = boxes.clip(0, np.array(pixels.shape[1::-1] * 2, boxes.dtype))
        # A stitched box is no longer of one tile.
        columns = {name: column for name, column in found.columns.items() if name != "tile"}
        return replace(found, boxes=boxes, columns=columns)

    def _in_views(self, pixels: Pixels) -> tuple[Detections, bool]:
        """The candidates of all views, and whether any view reached the limit."""
        model, size = self.model, (pixels.shape[0], pixels.shape[1])

        def prepared(view: View) -> tuple[View, Any, Pixels]:
            part = view.crop(pixels)
            return view, model.prepare(part), part

        parts, is_capped = [], False
        passes = ahead(prepared, self.views.of(*size), max(2, model.batch))
        for _, alike in groupby(passes, lambda each: each[2].shape):
            for batch in _batches(alike, model.batch):
                views, inputs, shown = zip(*batch, strict=True)
                for view, found in zip(views, model.detect(inputs, shown), strict=True):
                    is_capped |= len(found) == model.limit
                    found = view.place(found, size)
                    if self.views.tile:
                        tiles = np.broadcast_to(np.array(view[:4], np.float64), (len(found), 4))
                        found = replace(found, columns={**found.columns, "tile": tiles})
                    parts.append(found)
        found = Detections.concat(parts)
        return replace(found, indices=np.arange(len(found))), is_capped


class Slicer(Predictor):
    """Runs a detector on overlapping tiles of a large picture, and stitches what it finds.

    Only a few tiles are in memory at once. The other arguments are those of :class:`Predictor`.

    Args:
        tile: The tiles' side in pixels, or their height and width.
        overlap: The least that neighbours share: a fraction of a tile, or from 1 on, pixels.
        whole: Also look at the whole picture.
        mirror: Also look at every view's mirror image.
    """

    def __init__(
        self,
        model: Callable[[Any], Any],
        tile: int | tuple[int, int] | None = 640,
        *,
        overlap: float = 0.2,
        whole: bool = True,
        mirror: bool = False,
        recipe: Recipe | None = None,
        names: Names | None = None,
        batch: int | None = None,
        geometry: Geometry = "upright",
    ) -> None:
        views = Views(tile, overlap, whole, mirror)
        super().__init__(model, recipe, views, names=names, batch=batch, geometry=geometry)


def predict(
    model: Callable[[Any], Any],
    sources: Sources,
    *,
    names: Names | None = None,
    recipe: Recipe | None = None,
    views: Views = Views(),  # noqa: B008
    batch: int | None = None,
    geometry: Geometry = "upright",
) -> ScoredBoxes:
    """A detector's candidates on pictures, folders, videos or truth; with a recipe, its detections.

    The arguments are those of :class:`Predictor`.
    """
    predictor = Predictor(model, recipe, views, names=names, batch=batch, geometry=geometry)
    return predictor.predict(sources, candidates=recipe is None)


def usual_recipe(model: Runner, views: Views) -> Recipe:
    """What to run where no recipe is given."""
    if views.tile:
        return Recipe([Stitch()])
    usual = model.usual_recipe  # a model that needs no NMS still finds an object in each view
    return usual.between([HardNMS()]) if views.mirror and not _suppresses(usual.stages) else usual


def collect(
    pictures: Sequence[Picture], found: Sequence[Detections], names: Mapping[int, str]
) -> ScoredBoxes:
    """Each picture's boxes as one set."""
    fields = joined_rows(found, ("boxes", "scores", "labels", "shapes"))
    for name in ("boxes", "scores", "shapes"):
        if isinstance(fields[name], np.ndarray):
            fields[name] = fields[name].astype(np.float64)
    offsets = offsets_of([len(each) for each in found])
    return ScoredBoxes(pictures=pictures, offsets=offsets, class_names=names, **fields)


def _suppresses(stages: Iterable[Stage]) -> bool:
    return any(stage.is_method for stage in stages)


def _scaling_notes(views: Views, pictures: Sequence[Picture]) -> list[str]:
    scales = [views.scale_for(each.height or 1, each.width or 1) for each in pictures]
    if not (odd := sum(not 1 / _NOTED_SCALE < scale < _NOTED_SCALE for scale in scales)):
        return []
    return [
        f"on {count(odd, 'picture')} of another size than in tuning, the tiles were scaled too; "
        f"if objects there have as many pixels as in tuning, give --tile {views.tile}"
    ]


def _after(recipe: Recipe, found: Detections, pixels: Pixels) -> Detections:
    """What the recipe keeps, with every column. One for boxes goes by the boxes around masks."""
    height, width = pixels.shape[:2]
    tiles = found.columns.get("tile")
    if tiles is None and recipe.plan.needs_tiles:
        tiles = np.tile([0.0, 0.0, width, height], (len(found), 1))

    by_boxes = found.geometry == "mask" and recipe.geometry == "upright"
    by_boxes &= bool(recipe.tuned_on) or not recipe.plan.needs_tiles
    geometry = "upright" if by_boxes else found.geometry
    kept = recipe(
        found.boxes if geometry == "upright" else found.shapes,
        found.scores,
        found.labels,
        pixels if recipe.uses_image else None,
        image_size=(height, width),
        tiles=tiles,
        geometry=geometry,
    )
    rest = found.take(kept.indices)
    shapes = rest.shapes if by_boxes else kept.shapes
    if by_boxes and recipe.plan.needs_tiles:
        shapes = joined_shapes(found, kept.indices, tiles, (height, width))
    return replace(kept, indices=rest.indices, shapes=shapes, columns=rest.columns)


def joined_shapes(parts: Detections, rows: Any, tiles: Any, size: tuple[int, int]) -> Any:
    """For rows whose boxes a recipe has stitched, the whole shapes, and not one part's."""
    whole = Recipe([Stitch()])(
        parts.shapes,
        parts.scores,
        parts.labels,
        image_size=size,
        tiles=tiles,
        geometry=parts.geometry,
    )
    places = np.arange(len(parts))
    places[whole.indices] = len(parts) + np.arange(len(whole))
    return joined([parts.shapes, whole.shapes])[places[rows]]


def _batches(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    items = iter(items)
    while batch := list(islice(items, size)):
        yield batch
