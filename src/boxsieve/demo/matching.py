"""A template-matching detector. Like a dense network, it gives many boxes for each thing."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter

from boxsieve.demo.canvas import Field, Scene

STRIDE = 2
_MARGIN = 2  # cells around a target that its template includes


class TemplateMatcher:
    """Slides the edges of labelled examples over pictures.

    A place scores ``2 t·w / (t·t + w·w)`` for a template ``t`` and the window ``w`` under it.
    That is 1 for a perfect match and, unlike normalised correlation, lower for a faint copy.
    """

    def __init__(
        self,
        examples: Sequence[Scene],
        *,
        blur: float,
        power: float,
        min_score: float = 0.02,
        max_candidates: int = 600,
    ) -> None:
        """Cut a template around each example's first target.

        Args:
            examples: Labelled pictures.
            blur: In cells of ``STRIDE`` pixels. More of it forgives more difference in shape.
            power: Matches are raised to this, which spreads the scores between 0 and 1.
            min_score: Lower scores are left out.
            max_candidates: The most boxes for one picture.
        """
        self.blur, self.power = blur, power
        self.min_score, self.max_candidates = min_score, max_candidates
        self.templates: list[tuple[Field, NDArray[np.float64]]] = []
        self._spectra = cache(self._find_spectra)
        for example in examples:
            edges = self._edges(example.image)
            left, top, right, bottom = np.rint(example.boxes[0] / STRIDE).astype(int)
            left, top = left - _MARGIN, top - _MARGIN
            template = edges[top : bottom + _MARGIN, left : right + _MARGIN]
            box = example.boxes[0] - STRIDE * np.array([left, top, left, top])
            self.templates.append((template, box))

    def __call__(self, image: NDArray[np.uint8]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Candidate boxes as ``x1, y1, x2, y2`` and their scores, best first."""
        edges = self._edges(image)
        spectrum = np.fft.rfft2(edges)
        sums = np.pad(np.square(edges, dtype=np.float64).cumsum(0).cumsum(1), ((1, 0), (1, 0)))
        sums = sums.astype(np.float32)
        boxes, matches = [], []
        for (template, box), own in zip(self.templates, self._spectra(edges.shape), strict=True):
            h, w = template.shape
            energy = sums[h:, w:] - sums[:-h, w:] - sums[h:, :-w] + sums[:-h, :-w]
            product = np.fft.irfft2(spectrum * own, edges.shape)
            match = 2 * product[: len(energy), : energy.shape[1]]
            match /= energy + np.square(template).sum()
            rows, columns = np.nonzero(_peaks(match) & (match > self.min_score ** (1 / self.power)))
            boxes.append(box + STRIDE * np.column_stack([columns, rows, columns, rows]))
            matches.append(match[rows, columns])
        scores = np.concatenate(matches).astype(np.float64) ** self.power
        best = np.argsort(-scores, kind="stable")[: self.max_candidates]
        return np.concatenate(boxes)[best].round(2), scores[best].round(4)

    def _find_spectra(self, shape: tuple[int, ...]) -> list[NDArray[Any]]:
        return [np.fft.rfft2(template, shape).conj() for template, _ in self.templates]

    def _edges(self, image: NDArray[np.uint8]) -> Field:
        """Changes of brightness from left to right, which the shading of a roll hardly has."""
        grey = Image.fromarray(image[..., :3]).convert("L").reduce(STRIDE)
        smooth = np.asarray(grey.filter(ImageFilter.GaussianBlur(self.blur)), dtype=np.float32)
        return np.asarray(np.gradient(smooth / 255, axis=1))


def _peaks(match: NDArray[Any]) -> NDArray[np.bool_]:
    """Places that match no worse than the eight next to them."""
    padded = np.pad(match, 1, mode="edge")
    rows = np.maximum(np.maximum(padded[:-2], padded[2:]), padded[1:-1])
    return match >= np.maximum(np.maximum(rows[:, :-2], rows[:, 2:]), rows[:, 1:-1])
