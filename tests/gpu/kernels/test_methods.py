"""Each method's kernels give the core's result, bit for bit."""

import math

import pytest
import torch

import boxsieve
from boxsieve import AnisotropicNMS, DiouNMS, HardNMS, Recipe, ScoreFilter, SoftNMS, TopK

both_types = pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
A, H, F = [0, 0, 10, 10], [0, 0, 10, 5], [50, 50, 60, 60]


@pytest.mark.parametrize("count", [1, 2, 63, 64, 65, 129, 400])
def test_hard_around_the_size_of_a_tile(backends, scene, count):
    backends.agree(boxsieve.nms, *scene(count, grid=count % 2 == 1)[:2], 0.5)


@both_types
@pytest.mark.parametrize(
    ("overlap", "threshold"),
    [("iou", 0), ("giou", -0.2), ("diou", 0.2), ("ciou", 0.3), ("ios", 0.5)],
)
def test_overlaps(backends, scene, dtype, overlap, threshold):
    boxes, scores, labels = scene(100, dtype, grid=dtype == torch.float32)
    kept = backends.agree(boxsieve.nms, boxes, scores, threshold, labels=labels, overlap=overlap)
    assert 5 < len(kept) < 95


@pytest.mark.parametrize("overlap", ["iou", "giou", "diou", "ios"])
@both_types
def test_overlaps_round_as_in_the_core(backends, scene, dtype, overlap):
    """Each pair is a class whose threshold is its own overlap, or the number just below that."""
    first = scene(16, dtype)[0]
    second = first + torch.tensor([1.1, 0.7, 3.3, 2.9], dtype=dtype)
    exact = boxsieve.box_iou(first, second, overlap=overlap).diagonal()
    thresholds = torch.cat([exact, torch.nextafter(exact, exact - 1)]).tolist()
    boxes, labels = torch.cat([first, first, second, second]), torch.arange(32).repeat(2)
    kept = backends.agree(
        boxsieve.nms, boxes, torch.ones(64), thresholds, labels=labels, overlap=overlap
    )
    assert kept.tolist() == list(range(48))


@both_types
def test_diou_with_a_power(backends, scene, dtype):
    boxes, scores, labels = scene(100, dtype)
    backends.agree(boxsieve.diou_nms, boxes, scores, 0.1, beta=0.6)
    beta = {-3: 0.6, 7: 1, "default": 2}
    backends.agree(
        boxsieve.diou_nms, boxes, scores, {7: -0.1, "default": 0.2}, beta=beta, labels=labels
    )


def test_a_chain_in_which_every_box_depends_on_the_last(backends):
    boxes = torch.arange(130.0)[:, None] * torch.tensor([2, 0, 2, 0]) + torch.tensor(A)
    assert backends.agree(boxsieve.nms, boxes, torch.ones(130)).tolist() == list(range(0, 130, 2))


@pytest.mark.parametrize(
    ("boxes", "scores", "dtype", "threshold", "kept"),
    [
        ([[0, 0, 300, 300], [2, 2, 302, 302]], [9, 8], torch.float16, 0.5, [0]),
        ([[0, 0, 300, 300], [2, 2, 302, 302]], [9, 8], torch.bfloat16, 0.5, [0]),
        ([[0, 0, 60000, 60000], [0, 0, 60000, 30000]], [9, 8], torch.int32, 0.49, [0]),
        ([A, [0, 0, 10, 2]], [9, 8], torch.float32, 0.2, [0, 1]),
        ([A, F], [9, 8], torch.float32, 0, [0, 1]),
        ([A, A, A], [-0.0, 0.0, -1], torch.float32, 0.5, [0]),
        ([A, A, F], [-3e38, -2, 3e38], torch.float32, 1, [2, 1, 0]),
        ([[0, 0, 1e-20, 1e-20]] * 2, [1e-44, 2e-44], torch.float32, 0.5, [1]),
    ],
)
def test_edge_cases(backends, boxes, scores, dtype, threshold, kept):
    boxes, scores = torch.tensor(boxes, dtype=dtype), torch.tensor(scores, dtype=dtype)
    assert backends.agree(boxsieve.nms, boxes, scores, threshold).tolist() == kept


def test_ranking_by_a_sort(backends, scene, small_tiles):
    boxes, scores, _ = scene(300, grid=True)
    scores[::2] *= -1  # with both zeros
    backends.agree(boxsieve.nms, boxes, scores, 0.6)


@pytest.mark.parametrize(
    "options",
    [
        {"score_threshold": 0.5, "top_k": 70},
        {"score_threshold": {7: 0.75, "default": 0}, "max_output": 70},
        {"score_threshold": 2},
        {"max_output": 3, "across_classes": True},
        {"max_output": 0},
        {"top_k": 0},
    ],
    ids=str,
)
def test_filters_and_limits(backends, scene, small_tiles, options):
    boxes, scores, labels = scene(200, grid=True)
    backends.agree(boxsieve.nms, boxes, scores, 0.5, labels=labels, **options)


@both_types
@pytest.mark.parametrize("method", ["gaussian", "linear"])
def test_soft(backends, scene, dtype, method):
    boxes, scores, _ = scene(24, dtype)
    kept, decayed = backends.agree(boxsieve.soft_nms, boxes, scores, method=method, sigma=0.03)
    assert (decayed < scores[kept]).sum() > 3


@pytest.mark.parametrize(
    "options",
    [
        {"sigma": {7: 0.1, "default": 2}, "score_threshold": {-3: 0.5, "default": 0.1}},
        {"method": "linear", "iou_threshold": 0, "score_threshold": None, "across_classes": True},
        {"sigma": 1e-9, "top_k": 33, "max_output": 10},
    ],
    ids=str,
)
def test_soft_in_several_chunks(backends, scene, small_tiles, options):
    boxes, scores, labels = scene(40, grid=True)
    backends.agree(boxsieve.soft_nms, boxes, scores, labels=labels, **options)


def test_a_decayed_score_that_ties_goes_by_row(backends):
    boxes, scores = torch.tensor([F, H, A, F]).float(), torch.tensor([0.25, 0.5, 1, 0.25])
    boxes[3] += 100
    kept, _ = backends.agree(boxsieve.soft_nms, boxes, scores, method="linear")
    assert kept.tolist() == [2, 0, 1, 3]


@both_types
@pytest.mark.parametrize("angles", [None, 0.4, math.pi / 2, "each"])
def test_anisotropic(backends, scene, dtype, angles):
    boxes, scores, labels = scene(100, dtype, grid=angles != 0.4)
    angles = torch.linspace(-7, 7, 100) if angles == "each" else angles
    shape = {"along": {7: 0, "default": 3}, "across": 1, "max_score_ratio": 0.5}
    kept = backends.agree(
        boxsieve.anisotropic_nms, boxes, scores, angles=angles, labels=labels, **shape
    )
    assert len(kept) < len(boxsieve.nms(boxes, scores, labels=labels))


def stripes(height, width, slope):
    y, x = torch.arange(height)[:, None], torch.arange(width)
    grey = (torch.sin((y - slope * x) / 9) * 100 + 120).to(torch.uint8)
    grey[: height // 3, : width // 3] = 50
    return torch.stack([grey, grey // 2, 255 - grey // 4])


@pytest.mark.parametrize("direction", ["tensor", "gradient"])
def test_directions_from_pictures(backends, scene, direction):
    """Some boxes lie off the picture. Where the ellipses point must matter to the result."""
    recipe = Recipe([AnisotropicNMS(0.2, 6, 1, 1, direction)])
    boxes, scores, _ = scene(30)
    images = [stripes(120, 140, 0.7), stripes(150, 90, -2)]
    found = backends.agree(recipe.batch, [boxes] * 2, [scores] * 2, images=images)
    assert found[0].indices.tolist() != found[1].indices.tolist()
    backends.agree(recipe, boxes, scores, image=images[0].permute(1, 2, 0) / 255)
    backends.agree(recipe.batch, boxes[None], scores[None], images=images[1][:1].half())


def test_recipes_of_many_stages(backends, scene):
    fixed = AnisotropicNMS(0.9, 3, 1, 0.8, "fixed", {7: math.pi / 2, "default": -0.5})
    stages = [TopK(60), DiouNMS(0.3), SoftNMS(), ScoreFilter(0.2), fixed, HardNMS(0.1), TopK(15)]
    assert len(backends.agree(Recipe(stages), *scene(80))) == 15
    backends.agree(Recipe.preset("article"), *scene(20)[:2])
    backends.agree(Recipe([]), *scene(20))
