"""Queues a plan's kernels for a whole batch, and waits for the device once."""

from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor
from triton import knobs

from boxsieve.backends.gpu.batch import Batch, DeclinedError, many_pictures, one_picture, require
from boxsieve.backends.gpu.kernels import direction, greedy, load, memory, rowwise, soft
from boxsieve.backends.gpu.pixels import running_sums
from boxsieve.backends.gpu.tables import remember, tables_of
from boxsieve.backends.steps import (
    DECAYS,
    DETECTIONS,
    DIRECTIONS,
    ESTIMATORS,
    INDICES,
    OVERLAPS,
    SCORES,
    Method,
    Plan,
    Step,
)

# Up to this many boxes a picture are ranked by counting, in the kernel that checks them.
MOST_COUNTED = 4096
# The boxes that a program holds at once. None of these changes a result.
LOAD_TILE, SOFT_CHUNK, ROWWISE_TILE = 32, 512, 1024
_DIRECTION_TILES = {"tensor": 2, "gradient": 256, "box": 256, "fixed": 256}
_FEWEST_CHUNKS = 32

# Triton's interpreter runs the kernels on CPU tensors. It is for tests.
_INTERPRETED = knobs.runtime.interpret


def run_one(plan: Plan, want: int, boxes: Tensor, *others: Any) -> Any:
    """What ``native.run`` returns, or None to leave the call to the core.

    Args:
        others: Scores, labels, image and angles.
    """
    if want not in (INDICES, SCORES, DETECTIONS) or not _takes(boxes):
        return None
    try:
        with _current(boxes.device):
            work = Work(plan, one_picture(boxes, *others))
            (count,) = counts = work.run()
            if want == INDICES:
                return work.ranking[:count]
            found = work.collect(counts)
    except DeclinedError:
        return None
    return found if want == DETECTIONS else (found[3], found[1])


def run_batch(plan: Plan, boxes: Any, *others: Any) -> list[tuple[Tensor, ...]] | None:
    """Each picture's boxes, scores, labels and indices, or None to leave the call to the core.

    Args:
        boxes: A padded tensor, or a list that starts with a tensor.
        others: Scores, labels, images, angles and counts.
    """
    first = boxes if isinstance(boxes, Tensor) else boxes[0]
    if not _takes(first):
        return None
    try:
        with _current(first.device):
            work = Work(plan, many_pictures(boxes, *others))
            counts = work.run()
            found = work.collect(counts)
    except DeclinedError:
        return None
    return list(zip(*(column.split_with_sizes(counts) for column in found), strict=True))


def launch(kernel: Any, programs: int, warps: int, *arguments: Any) -> None:
    """With the rounding of the core: no fused multiply-add, and no tiny number taken for 0."""
    kernel[(programs,)](
        *arguments, num_warps=warps, enable_fp_fusion=False, enable_reflect_ftz=False
    )


def _takes(boxes: Tensor) -> bool:
    on_nvidia = boxes.is_cuda and torch.version.hip is None
    # A trace wouldn't record the launches, and the core says so.
    return (on_nvidia or _INTERPRETED) and not torch.jit.is_tracing()


def _current(device: torch.device) -> Any:
    """Triton launches on the current device, wherever the tensors are."""
    return torch.cuda.device(device.index) if device.type == "cuda" else nullcontext()


def _tiles(rows: int, tile: int) -> int:
    return -(-rows // tile)


class Work:
    """A batch on its way through a plan. kernels/memory.py describes the arrays."""

    def __init__(self, plan: Plan, batch: Batch) -> None:
        self.plan, self.batch = plan, batch
        self.tables = tables_of(plan, batch.dtype, batch.device)
        has_labels = batch.labels.values is not None
        require(has_labels or not self.tables.listed)
        require(not plan.needs_image or batch.images is not None or batch.angles.values is not None)
        self.rows = batch.pictures * batch.width
        self.records = self._empty(self.rows * memory.RECORD.value, batch.dtype)
        self.ids = self._empty(2 * self.rows) if has_labels else None
        self.tallies = self.records.new_zeros(
            (len(plan.steps) + 1, batch.pictures + 1), dtype=torch.int64
        )
        self.stage = 0
        self.most = batch.width  # no ranking is longer
        self.ranking = self._load()

    def run(self) -> list[int]:
        """Run the steps, and say how many detections each picture has."""
        steps = self.plan.steps
        for position, step in enumerate(steps):
            if not self.most:
                break
            if step.method == Method.TOP_K:
                self.most = min(self.most, step.limit)
                continue
            cut = [each.limit for each in steps[position + 1 :][:1] if each.method == Method.TOP_K]
            self._step(step, self.tables.settings[position], min([self.most, *cut]))
        tallies = self.tallies.tolist()  # the one wait
        remember(self.tables, self.plan, self.batch.dtype, self.batch.device)
        require(not tallies[0][-1])
        return [min(word & 0xFFFFFFFF, self.most) for word in tallies[self.stage][:-1]]

    def collect(self, counts: list[int]) -> tuple[Tensor, ...]:
        """Boxes, scores, labels and indices, with the pictures end to end."""
        total, dtype = sum(counts), self.batch.dtype
        boxes, scores = self._empty((total, 4), dtype), self._empty(total, dtype)
        found = boxes, scores, self._empty(total), self._empty(total)
        if total:
            programs = len(counts) * _tiles(max(counts), ROWWISE_TILE)
            launch(rowwise.collect, programs, 8, *self._state(self.ids), *found, ROWWISE_TILE)
        return found

    def _empty(self, shape: Any, dtype: torch.dtype = torch.int64) -> Tensor:
        return torch.empty(shape, dtype=dtype, device=self.batch.device)

    def _state(self, ids: Tensor | None) -> tuple[Any, ...]:
        """The arguments that the kernels of all steps begin with."""
        sizes = self.batch.pictures, self.batch.width, self.stage
        return self.records, ids, self.tallies, *sizes, self.ranking, self.most

    def _load(self) -> Tensor:
        batch = self.batch
        counted = batch.width <= MOST_COUNTED
        output = self._empty(self.rows, torch.int64 if counted else batch.dtype)
        tile = LOAD_TILE if counted else LOAD_TILE * 8
        launch(
            load.load_inputs,
            batch.pictures * _tiles(batch.width, tile),
            8,
            *(self.records, self.ids, self.tallies, batch.pictures, batch.width),
            *((output, None) if counted else (None, output)),
            *(batch.starts, batch.counts, *batch.boxes, batch.corner_step),
            *(*batch.scores, *batch.labels, *batch.angles),
            *(self.tables.classes, self.tables.listed, self.plan.lowest_score == 0, tile),
        )
        if batch.images is not None and batch.images.values.is_floating_point():
            self.tallies[0, -1:].bitwise_or_(~batch.images.values.isfinite().all())
        if counted:
            return output
        keys = output.view(batch.pictures, batch.width)
        return keys.sort(dim=1, descending=True, stable=True).indices.reshape(-1)

    def _step(self, step: Step, settings: Tensor, wanted: int) -> None:
        """``wanted`` is how many survivors the next step will look at."""
        state = self._state(None if step.across_classes else self.ids)
        survivors = self._empty(self.rows)
        arguments = *state, settings, survivors, wanted
        pictures = self.batch.pictures
        if step.method == Method.SCORE_FILTER:
            launch(rowwise.keep_above, pictures, 8, *arguments, ROWWISE_TILE)
        elif step.method == Method.SOFT:
            chunks = _tiles(self.most, SOFT_CHUNK)
            room = pictures * chunks * SOFT_CHUNK
            launch(
                soft.soft_nms,
                pictures,
                8,
                *arguments,
                self._grouping(state) if chunks > 1 else None,
                self._empty(room * soft.CHUNK_FLOATS.value, self.batch.dtype),
                self._empty(room * soft.CHUNK_IDS.value),
                DECAYS[step.option],
                SOFT_CHUNK,
                max(_FEWEST_CHUNKS, 1 << (chunks - 1).bit_length()),
            )
        else:
            is_ellipse = step.method == Method.ELLIPSE
            rule = self._directions(step, state, settings) if is_ellipse else self._overlap(step)
            programs = pictures * _tiles(self.most, greedy.TILE.value)
            launch(greedy.suppress, programs, 8, *arguments, rule)
        self.ranking = survivors
        self.stage += 1

    def _grouping(self, state: tuple[Any, ...]) -> Tensor:
        keys = self._empty((self.batch.pictures, self.most))
        launch(soft.locate, self.batch.pictures, 8, *state, keys, ROWWISE_TILE)
        return keys.argsort(dim=1).contiguous()

    def _overlap(self, step: Step) -> str:
        """The name of a hard step's rule, once the records hold what it needs."""
        rule = OVERLAPS[step.option]
        if rule == "ciou":
            records = self.records.view(self.rows, -1)
            sides = (records[:, 2:4] - records[:, :2]).abs().double()
            records[:, memory.ASPECT.value] = torch.atan2(sides[:, 0], sides[:, 1])
        return "diou with beta" if rule == "diou" and step.settings[1] != 1 else rule

    def _directions(self, step: Step, state: tuple[Any, ...], settings: Tensor) -> str:
        """The same for an ellipse step. The caller's own angles are in the records already."""
        if self.batch.angles.values is None:
            source, images = DIRECTIONS[step.option], self.batch.images
            table: tuple[Any, ...] = None, None, 0, 0
            if images is not None and source in ESTIMATORS:
                sums, sizes = running_sums(images, source)
                table = sums, sizes, *sums.stride()[:2]
            elif source in ESTIMATORS:
                source = "box"
            tile = _DIRECTION_TILES[source]
            programs = self.batch.pictures * _tiles(self.most, tile)
            launch(direction.find_directions, programs, 8, *state, settings, *table, source, tile)
        return "ellipse"
