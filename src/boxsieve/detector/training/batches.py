"""Batches of tiles. A step's tiles depend on its number alone, so a run resumes exactly."""

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from boxsieve.detector.training.plan import Plan


class Batches(Dataset[tuple[Tensor, Tensor]]):
    """For each step, the share of the batch that falls to one of several processes."""

    def __init__(self, plan: Plan, process: int = 0, processes: int = 1) -> None:
        self._composer, self._class_ids = plan.composer, plan.card.class_ids
        self._batch = plan.settings.batch or 1
        self._places = range(process, self._batch, processes)

    def __getitem__(self, step: int) -> tuple[Tensor, Tensor]:
        """Pixels ``(B, H, W, 3)``, and targets as :func:`detection_loss` takes them."""
        samples = [self._composer(step * self._batch + place) for place in self._places]
        rows = []
        for position, sample in enumerate(samples):
            boxes = np.concatenate([sample.boxes, sample.unsure])
            columns = np.full(len(boxes), -1)
            columns[: len(sample.labels)] = np.searchsorted(self._class_ids, sample.labels)
            rows.append(np.column_stack([np.full(len(boxes), position), columns, boxes]))
        pixels = np.stack([sample.pixels for sample in samples])
        return torch.from_numpy(pixels), torch.from_numpy(np.concatenate(rows)).float()
