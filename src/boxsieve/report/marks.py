"""One recipe's boxes in one picture, matched with the truth: what is drawn, and why."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from boxsieve.boxes.sets import BoxSet, ScoredBoxes, Truth
from boxsieve.evaluate.matching import match
from boxsieve.evaluate.mistakes import FALSE_KINDS, NEAR_IOU, false_kinds
from boxsieve.evaluate.summary import ScoreThreshold, class_thresholds
from boxsieve.recipe import Recipe
from boxsieve.report.outlines import outlines
from boxsieve.report.reasons import Account

MATCH_IOU = 0.5
_WHY_FALSE = {
    "duplicate": "a better box has already found its target",
    "misplaced": "it overlaps a target by only {overlap:.2f}",
    "wrong_class": "the target here is {name}",
    "background": "no target is labelled here",
}


@dataclass(frozen=True)
class Mark:
    """A drawn shape. ``cause`` is the position of the mark that ``why`` calls the blue box."""

    outline: str
    kind: str
    why: str
    cause: int | None


@dataclass(frozen=True, slots=True)
class Panel:
    """One recipe on one picture. Marks at the same place in two panels are the same box."""

    title: str
    found: int
    misses: int
    false_boxes: int
    mean_iou: float | None
    marks: list[Mark]


@dataclass(frozen=True, slots=True)
class Side:
    """A recipe whose boxes are shown, above its score thresholds."""

    title: str
    recipe: Recipe

    @property
    def thresholds(self) -> ScoreThreshold:
        assert self.recipe.thresholds is not None  # the tuner sets them
        return self.recipe.thresholds


class MatchedPicture:
    """One side's work on one picture. Rows are those of the candidates.

    Attributes:
        shown: The rows above the thresholds, best first.
        missed: The rows of the truth that none of them found.
        best_candidate: For a missed target, the best-scored row that could have found it.
    """

    def __init__(
        self, side: Side, candidates: ScoredBoxes, truth: Truth, image: NDArray[np.uint8] | None
    ) -> None:
        self._title, self._candidates, self._truth = side.title, candidates, truth
        self.account = account = Account(side.recipe, candidates, image)
        self._thresholds = class_thresholds(side.thresholds, candidates.labels)
        self._counts = np.isin(candidates.labels, side.recipe.classes or candidates.labels)
        shown = np.flatnonzero(
            account.kept & self._counts & (account.last.scores > self._thresholds)
        )
        self.shown = shown = shown[np.argsort(-account.last.scores[shown], kind="stable")]
        outcomes = match(account.last.select(shown), truth, [MATCH_IOU])
        hits, targets = shown[outcomes.found].tolist(), outcomes.target[outcomes.found].tolist()
        self._finder = dict(zip(targets, hits, strict=True))
        self._overlap = dict(zip(hits, outcomes.overlap[outcomes.found].tolist(), strict=True))
        self._false = self._why_false(shown[outcomes.false])
        self._ignored = set(shown[outcomes.skipped > 0].tolist())
        self.missed = np.setdiff1d(np.flatnonzero(~truth.ignore), targets)
        self.best_candidate = self._best_candidates()

    def panel(self, rows: list[int], targets: list[int], sides: list["MatchedPicture"]) -> Panel:
        """The marks of these candidates, then of these targets."""
        disputed = {row for side in sides for row in side._false}
        disputed |= {s._finder[t] for s in sides for t in self.missed.tolist() if t in s._finder}
        texts = [self._of_candidate(row, disputed) for row in rows]
        texts += [self._of_target(target) for target in targets]
        drawn: list[BoxSet] = [self.account.last.select(rows), self._truth.select(targets)]
        paths = [path for each in drawn for path in outlines(each)]
        place: dict[int | None, int] = {row: position for position, row in enumerate(rows)}
        return Panel(
            self._title,
            len(self._finder),
            len(self.missed),
            len(self._false),
            float(np.mean(list(self._overlap.values()))) if self._overlap else None,
            [
                Mark(path, kind, why, place.get(cause))
                for path, (kind, why, cause) in zip(paths, texts, strict=True)
            ],
        )

    def _best_candidates(self) -> dict[int, int]:
        rows = np.argsort(self._candidates.scores, kind="stable")
        rows = rows[~np.isin(rows, list(self._overlap))]
        free, best = self._candidates.select(rows), dict[int, int]()
        # In a crowd a neighbour's duplicates overlap a target too, so its own candidates overrule.
        for targets in (self.missed, np.flatnonzero(~self._truth.ignore)):
            nearest = match(free, self._truth.select(targets), [MATCH_IOU], exclusive=False)
            found = targets[nearest.target[nearest.found]]
            best.update(zip(found.tolist(), rows[nearest.found].tolist(), strict=True))
        return {target: best[target] for target in self.missed.tolist() if target in best}

    def _why_false(self, rows: NDArray[np.int64]) -> dict[int, str]:
        boxes, targets = self.account.last.select(rows), self._truth.select(~self._truth.ignore)
        kinds = false_kinds(boxes, targets, MATCH_IOU)
        nearest = match(boxes, targets, [NEAR_IOU], any_class=True, exclusive=False)
        labels = np.append(targets.labels, 0)[nearest.target]
        return {
            row: _WHY_FALSE[FALSE_KINDS[kind]].format(overlap=iou, name=targets.class_name(label))
            for row, kind, iou, label in zip(
                rows.tolist(), kinds, nearest.overlap, labels, strict=True
            )
        }

    def _of_candidate(self, row: int, disputed: set[int]) -> tuple[str, str, int | None]:
        kinds = {"hit": self._overlap, "false": self._false, "ignored": self._ignored}
        kind = next((k for k, rows in (kinds | {"gone": disputed}).items() if row in rows), "other")
        name = self._truth.class_name(self._candidates.labels[row])
        story, cause = self._story(row)
        return kind, f"{name}, scored {self._candidates.scores[row]:.2g}. {story}", cause

    def _of_target(self, target: int) -> tuple[str, str, int | None]:
        name, scores = self._truth.class_name(self._truth.labels[target]), self._candidates.scores
        if (row := self._finder.get(target)) is not None:
            changes, _ = self.account.story(row, "a better box")
            first = f"{name}: found by the blue box, first scored {scores[row]:.2g}."
            return "found", " ".join([first, *changes]), row
        if (row := self.best_candidate.get(target)) is None:
            return "missed", f"{name}: missed. The detector gave it no box of its own.", None
        story, cause = self._story(row)
        why = f"{name}: missed. Its best candidate scored {scores[row]:.2g}. {story}"
        return "missed", why, cause

    def _story(self, row: int) -> tuple[str, int | None]:
        sentences, cause = self.account.story(row)
        stays = "It stays" if sentences else "No better box suppresses it, so it stays"
        if row in self._overlap:
            sentences.append(f"{stays}, and finds a target at IoU {self._overlap[row]:.2f}.")
        elif row in self._false:
            sentences.append(f"{stays}, and is false: {self._false[row]}.")
        elif row in self._ignored:
            sentences.append(f"{stays}, on a region that the truth ignores.")
        elif not self._counts[row]:
            sentences.append("Its class has no targets, so no figure counts it.")
        elif self.account.kept[row]:
            sentences.append(f"That is not above the score threshold, {self._thresholds[row]:.3g}.")
        return " ".join(sentences), cause
