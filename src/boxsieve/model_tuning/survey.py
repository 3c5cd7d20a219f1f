"""Whether tiles or mirror images pay: each is scored on a sample, and the best on more pictures."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from msgspec.structs import replace as with_fields

from boxsieve.boxes.sets import ScoredBoxes, Truth
from boxsieve.evaluate import evaluate
from boxsieve.inference import Model, Views
from boxsieve.inference.predictor import usual_recipe
from boxsieve.inference.runner import Runner
from boxsieve.model_tuning.candidates import CandidateStore, Positions
from boxsieve.tune.result import View

WHOLE = Views()
_SAMPLE, _LARGER_SAMPLE = 24, 200
_FINALISTS = 3
_LEAST_GAIN = 0.005  # of AP, that a costlier view must bring
_TILES_ACROSS = (2, 3, 4, 6, 9, 13, 20)
_TILE_STEP, _SMALLEST_TILE = 32, 64
_MOST_ENLARGEMENT = 4
# A view over the budget is tried only to tell the user of it, so only if that is quick.
_ADVISED_PASSES, _ADVISED_SECONDS = 20, 60


def evenly(positions: Positions, count: int) -> list[int]:
    places = np.linspace(0, len(positions) - 1, min(count, len(positions))).astype(int)
    return [positions[place] for place in places]


def _run_for(views: Views) -> Views:
    """Tiles alone are taken from the run that also has the whole picture."""
    return with_fields(views, whole=True)


class Survey:
    """Compares views by the AP of their usual recipes.

    Args:
        truth: Under the model's class ids.
        positions: For each of its pictures, its position in the store.
    """

    def __init__(
        self, model: Runner, store: CandidateStore, truth: Truth, positions: Positions, budget: int
    ) -> None:
        self._model, self._store, self._truth = model, store, truth
        self._positions, self._budget = positions, budget
        labelled = np.flatnonzero(np.diff(truth.select(~truth.ignore).offsets)).tolist()
        self._larger = evenly(labelled, _LARGER_SAMPLE)
        self._sample = evenly(self._larger, _SAMPLE)
        self._sizes = [(each.height or 1, each.width or 1) for each in truth.pictures]
        self._tried: dict[Views, View] = {}
        self._is_cut_short = False

    def choose(self) -> Views:
        """The best within the budget, or a cheaper one that is nearly as good."""
        self._try_all()
        tried = self._tried
        hopeful = [
            views
            for views in sorted(tried, key=lambda views: -tried[views].ap)
            if self.passes(views) <= self._budget and tried[views].ap > tried[WHOLE].ap
        ]
        if not hopeful:
            return WHOLE
        runs = list(dict.fromkeys(map(_run_for, hopeful)))[:_FINALISTS]
        finalists = [WHOLE, *(views for views in hopeful if _run_for(views) in runs)]
        return self._best({views: self._ap(views, self._larger) for views in finalists})

    def passes(self, views: Views) -> int:
        """Of the picture that takes most."""
        return max(len(views.of(*size)) for size in set(self._sizes))

    def points(self, chosen: Views) -> tuple[View, ...]:
        return tuple(replace(each, chosen=views == chosen) for views, each in self._tried.items())

    def advice(self) -> list[str]:
        """What a larger budget would give."""
        aps = {views: each.ap for views, each in self._tried.items()}
        allowed = max(ap for views, ap in aps.items() if self.passes(views) <= self._budget)
        best, notes = self._best(aps), []
        if aps[best] >= allowed + _LEAST_GAIN:
            ratio = self._tried[best].seconds / self._tried[WHOLE].seconds
            notes.append(
                f"More passes would gain more: with {best}, AP rises from {100 * allowed:.1f} to "
                f"{100 * aps[best]:.1f} on a sample of {len(self._sample)} pictures, in "
                f"{ratio:.1f} times the time of one pass. Allow it with --max-passes "
                f"{self.passes(best)}."
            )
        if self._is_cut_short:
            notes.append(
                "Some tiles or mirror images weren't tried, as they are over --max-passes and "
                "would take long. Raise it to try them."
            )
        return notes

    def for_any_size(self, views: Views) -> Views:
        sides = [max(size) for size in self._sizes]
        return with_fields(views, tuned_sides=(min(sides), max(sides))) if views.tile else views

    def _best(self, aps: dict[Views, float]) -> Views:
        return min((v for v in aps if aps[v] > max(aps.values()) - _LEAST_GAIN), key=self.passes)

    def _try_all(self) -> None:
        """Tiles shrink until AP falls, but for the first two sizes, which may gain little."""
        tried = self._tried
        self._try(WHOLE)
        best = WHOLE
        for number, tile in enumerate(self._tiles()):
            pair = [each for each in (Views(tile), Views(tile, whole=False)) if self._try(each)]
            better = max([best, *pair], key=lambda views: tried[views].ap)
            if not pair or (better == best and number):
                break
            best = better
        if self._store.has_keypoints:  # whose left and right would swap
            return
        self._try(Views(mirror=True))
        affordable = [v for v in tried if v.tile and 2 * self.passes(v) <= self._budget]
        if affordable:
            self._try(with_fields(max(affordable, key=lambda v: tried[v].ap), mirror=True))

    def _tiles(self) -> Iterator[int]:
        """Sides of which so many span the usual picture."""
        longest = np.median([max(size) for size in self._sizes])
        smallest = _SMALLEST_TILE
        if isinstance(self._model, Model):
            preparation = self._model.layout.preparation
            if preparation.zoom is not None:  # it sees a tile at the whole picture's scale
                return
            seen = max(preparation.size or [preparation.short_side or preparation.long_side or 0])
            smallest = max(smallest, seen // _MOST_ENLARGEMENT)
        spans = (count - (count - 1) * WHOLE.overlap for count in _TILES_ACROSS)
        sides = (_TILE_STEP * math.ceil(longest / span / _TILE_STEP) for span in spans)
        yield from (side for side in dict.fromkeys(sides) if smallest <= side < longest)

    def _try(self, views: Views) -> bool:
        passes, run = self._mean_passes(views), _run_for(views)
        if self.passes(views) > self._budget:
            if passes > max(_ADVISED_PASSES, 2 * self._budget):
                return False
            seconds = self._mean_passes(run) * self._tried[WHOLE].seconds * len(self._sample)
            if seconds > _ADVISED_SECONDS and not self._store.has(run, self._stored(self._sample)):
                self._is_cut_short = True
                return False
        share = passes / self._mean_passes(run)
        self._tried[views] = View(
            name=str(views),
            passes=passes,
            seconds=share * self._store.seconds(run, self._stored(self._sample)),
            ap=self._ap(views, self._sample),
            chosen=False,
        )
        return True

    def _mean_passes(self, views: Views) -> float:
        return float(np.mean([len(views.of(*self._sizes[at])) for at in self._sample]))

    def _ap(self, views: Views, pictures: Positions) -> float:
        found = self.candidates(views, pictures)
        recipe = usual_recipe(self._model, views).replace(geometry=found.geometry)
        return evaluate(recipe.apply(found)[0], self._truth.select_pictures(pictures)).ap

    def candidates(self, views: Views, pictures: Positions, labelled: bool = True) -> ScoredBoxes:
        """Those of the classes that have targets, or else of the others."""
        found = self._store.candidates(_run_for(views), self._stored(pictures))
        wanted = np.isin(found.labels, self._truth.labels[~self._truth.ignore]) == labelled
        if views.tile and not views.whole:
            sizes = np.array(self._sizes)[pictures][found.picture_of_row(), ::-1]
            tiles = found.columns["tile"]
            is_whole = (tiles[:, 2:] - tiles[:, :2] == sizes).all(axis=1)
            wanted &= ~is_whole | (sizes <= views.tile).all(axis=1)
        shown = [self._truth.pictures[at] for at in pictures]
        return replace(found.select(wanted), pictures=shown, class_names=self._truth.class_names)

    def _stored(self, pictures: Positions) -> list[int]:
        return [self._positions[at] for at in pictures]
