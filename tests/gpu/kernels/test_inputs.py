"""The forms of input, what is left to the core, and errors."""

import math
import sys
from unittest.mock import patch

import pytest
import torch

import boxsieve
from boxsieve import AnisotropicNMS, HardNMS, MatrixNMS, Recipe, ScoreFilter, SoftNMS, TopK
from boxsieve.backends.gpu import batch, pipeline

RECIPE = Recipe([ScoreFilter(0.1), HardNMS({7: 0.2, "default": 0.4}), TopK(30)])
COUNTS = [70, 0, 1, 65]


@pytest.fixture
def padded(scene):
    """Boxes, scores and labels, with padding that would be refused if it were read."""
    columns = [
        torch.stack(each) for each in zip(*(scene(70, seed=n) for n in range(4)), strict=True)
    ]
    for picture, count in enumerate(COUNTS):
        columns[0][picture, count:] = columns[1][picture, count:] = math.nan
    return columns


def as_lists(columns):
    return [[rows[:count] for rows, count in zip(each, COUNTS, strict=True)] for each in columns]


@pytest.mark.parametrize("counts", [COUNTS, torch.tensor(COUNTS, dtype=torch.int32)], ids=type)
def test_padded_batch(backends, padded, counts):
    found = backends.agree(RECIPE.batch, *padded, counts=counts)
    assert [len(each) for each in found] == [30, 0, 1, 30]


def test_lists(backends, padded):
    backends.agree(RECIPE.batch, *as_lists(padded))


def test_batch_on_the_paths_of_large_inputs(backends, padded, small_tiles):
    backends.agree(Recipe([TopK(20), SoftNMS()]).batch, *as_lists(padded))


def test_more_pictures_than_a_tile(backends, scene, small_tiles):
    boxes, scores, _ = scene(36)
    backends.agree(Recipe([]).batch, boxes.view(18, 2, 4), scores.view(18, 2))


def test_angles_of_a_batch(backends, padded):
    recipe, angles = Recipe([AnisotropicNMS(max_score_ratio=1)]), padded[1] * 3
    backends.agree(recipe.batch, *padded, counts=COUNTS, angles=angles)
    backends.agree(recipe.batch, *as_lists(padded), angles=as_lists([angles])[0])
    backends.agree(recipe.batch, *as_lists(padded), angles=[0.1, 0.2, 0.3, 1])


def test_columns_of_one_tensor(backends, scene):
    boxes, scores, labels = scene(70)
    table = torch.cat([boxes, scores[:, None], labels[:, None] % 5], 1).half()
    for rows in (table, table.T.contiguous().T[::2]):
        backends.agree(RECIPE, rows[:, :4], rows[:, 4], rows[:, 5])


def test_mixed_types_and_gradients(backends, scene):
    boxes, scores, labels = scene(20)
    found = backends.agree(RECIPE, boxes.requires_grad_(), scores.double(), labels.to(torch.uint8))
    assert found.boxes.dtype == torch.float64


def test_launches_and_waits_do_not_grow_with_the_batch(backends, scene):
    boxes, scores, labels = (each.to(backends.device) for each in scene(12))
    seen = []
    for pictures in (1, 6):
        lists = [list(each.chunk(pictures)) for each in (boxes, scores, labels)]
        with (
            patch.object(pipeline, "launch", wraps=pipeline.launch) as launch,
            Operations() as operations,
        ):
            backends.call("triton", RECIPE.batch, *lists)
        seen.append((launch.call_count, operations.waits))
    assert seen == [(4, ["tolist"])] * 2


class Operations(torch.overrides.TorchFunctionMode):
    """Notes each time that the package itself reads a tensor's values."""

    def __init__(self):
        super().__init__()
        self.waits = []

    def __torch_function__(self, function, types, arguments=(), options=None):
        reads = ("tolist", "item", "numpy", "cpu", "__bool__", "__int__", "__index__", "nonzero")
        caller = sys._getframe(1).f_globals.get("__name__", "")
        if function.__name__ in reads and caller.startswith("boxsieve"):
            self.waits.append(function.__name__)
        return function(*arguments, **(options or {}))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="only a GPU can be waited for")
def test_torch_sees_one_wait(backends, padded):
    recipe = Recipe([*RECIPE.stages, SoftNMS(), AnisotropicNMS()])
    lists = as_lists([each.cuda() for each in padded])
    images = torch.rand(4, 3, 64, 64, device="cuda")
    torch.cuda.set_sync_debug_mode("warn")
    try:
        with pytest.warns(UserWarning, match="synchronizing") as waits:
            backends.call("triton", recipe.batch, *lists, images)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert sum("called a synchronizing" in str(each.message) for each in waits) == 1


def test_what_the_core_runs_comes_back_on_the_device(backends, scene, monkeypatch):
    boxes, scores, labels = scene(20)
    matrix = Recipe([HardNMS(), MatrixNMS()])
    backends.agree(matrix, boxes, scores, labels, in_kernels=False)
    backends.agree(matrix.batch, boxes[None], scores[None], in_kernels=False)
    backends.agree(RECIPE, boxes, scores, labels.tolist(), in_kernels=False)
    backends.agree(RECIPE, boxes[:0], scores[:0], labels[:0], in_kernels=False)
    backends.agree(
        RECIPE.batch, [boxes, boxes.double()], [scores] * 2, [labels] * 2, in_kernels=False
    )
    assert (
        backends.agree(RECIPE, boxes * 1e20, scores, labels, in_kernels=False).boxes.itemsize == 8
    )
    one_wide = torch.stack([boxes, boxes * 1e20]), scores.repeat(2, 1)
    found = backends.agree(Recipe([]).batch, *one_wide, in_kernels=False)
    assert [each.boxes.itemsize for each in found] == [4, 8]
    monkeypatch.setattr(batch, "MOST_IN_PICTURE", 19)
    backends.agree(RECIPE, boxes, scores, labels, in_kernels=False)


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        (0, math.nan, "boxes row 3 .* NaN"),
        (3, math.inf, "boxes row 3 .* infinity"),
        (2, -500, "boxes row 3 .* x2 < x1"),
        (3, -500, "boxes row 3 .* y2 < y1"),
        (2, 1e200, "boxes row 3 .* limited"),
        (4, math.nan, "scores row 3 .* NaN"),
        (4, -math.inf, "scores row 3 .* infinity"),
        (4, -1, "scores row 3 .* logits"),
        (5, 0.5, "labels row 3 .* whole"),
        (5, math.nan, "labels row 3 .* whole"),
        (5, 2, "labels row 3 is class 2"),
        (6, math.inf, "angles row 3"),
    ],
)
def test_bad_values(backends, scene, column, value, message):
    boxes, scores, _ = scene(5, torch.float64)
    rows = torch.cat([boxes, scores[:, None], torch.ones(5, 2)], 1)
    rows[3, column] = value
    recipe = Recipe([AnisotropicNMS({0: 0.5, 1: 0.5, 3: 0.5}, angle=0)])
    backends.refuse_alike(message, recipe, rows[:, :4], rows[:, 4], rows[:, 5], angles=rows[:, 6])


def test_bad_calls(backends, scene, padded):
    boxes, scores, _ = scene(5)
    backends.refuse_alike("need labels", RECIPE, boxes, scores)
    backends.refuse_alike("shape", boxsieve.nms, boxes[:, :3], scores)
    backends.refuse_alike("shape", boxsieve.nms, boxes, scores[:4])
    backends.refuse_alike("shape", boxsieve.nms, boxes[None], scores[None])
    backends.refuse_alike("None", boxsieve.nms, boxes, None)
    backends.refuse_alike("pixels", Recipe([]), boxes, scores, image=torch.full((9, 9), math.nan))
    backends.refuse_alike("image must", Recipe([]), boxes, scores, image=torch.ones(9, 9, 9))
    looking = Recipe([AnisotropicNMS(direction="tensor")])
    backends.refuse_alike("picture 0: .* no image", looking.batch, [boxes], [scores])
    backends.refuse_alike("each of the 2", RECIPE.batch, [boxes] * 2, [scores])
    backends.refuse_alike("picture 1: boxes row 0", Recipe([]).batch, *padded)
    for counts in ([70, 0, 71, 0], torch.tensor([70, 0, -1, 0]), torch.tensor([0, 0, 2**32, 0])):
        backends.refuse_alike("counts row 2", Recipe([]).batch, *padded, counts=counts)


@pytest.mark.parametrize("extra", [{"image_sizes": (-1, 0)}, {"tiles": [None]}])
def test_bad_input_that_no_kernel_reads(backends, padded, extra):
    recipe = boxsieve.Recipe([boxsieve.HardNMS()])
    backends.refuse_alike("image_size|tiles", recipe.batch, *padded, **extra)
