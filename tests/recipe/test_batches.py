import multiprocessing
from dataclasses import astuple

import numpy as np
import pytest
import scenes
import torch

import boxsieve
from boxsieve import AnisotropicNMS, FuseBoxes, Recipe, SoftNMS, WeightedNMS

RECIPE = Recipe([WeightedNMS(0.7), SoftNMS()])
PICTURES = [scenes.make(count=count, seed=count) for count in (0, 1, 3000, 17, 2500, 900) * 3]
COLUMNS = list(zip(*PICTURES, strict=True))


def assert_same(found, expected):
    np.testing.assert_equal(
        [[np.asarray(a) for a in astuple(each)[:4]] for each in found],
        [list(astuple(e)[:4]) for e in expected],
    )


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_lists_give_each_pictures_own_result(threads):
    assert_same(RECIPE.batch(*COLUMNS, threads=threads), [RECIPE(*each) for each in PICTURES])


@pytest.mark.parametrize("convert", [np.asarray, torch.from_numpy])
def test_padding_is_never_read(convert):
    counts = [len(scores) for scores in COLUMNS[1]]
    padded = [np.full((len(counts), 3000, *tail), np.nan, np.float32) for tail in ([4], [])]
    padded.append(np.zeros((len(counts), 3000), int))
    for array, column in zip(padded, COLUMNS, strict=True):
        for row, values in zip(array, column, strict=True):
            row[: len(values)] = values
    found = RECIPE.batch(*map(convert, padded), counts=counts)
    assert type(found[0].boxes) is type(convert(padded[0]))
    assert_same(found, RECIPE.batch(*COLUMNS))


def test_pictures_may_differ_in_type():
    pictures = [scenes.make(dtype=np.float32), scenes.make(dtype=np.float64), ([], [], [])]
    assert_same(RECIPE.batch(*zip(*pictures, strict=True)), [RECIPE(*each) for each in pictures])
    assert RECIPE.batch([], []) == []
    assert len(RECIPE.batch([([0, 0, 1, 1], [5, 5, 6, 6])], [(0.9, 0.8)], counts=[1])[0]) == 1


def test_each_picture_has_its_own_image():
    images = np.random.default_rng(0).random((len(PICTURES), 90, 120))
    recipe = Recipe([AnisotropicNMS(direction="tensor")])
    alone = [recipe(*each, image) for each, image in zip(PICTURES, images, strict=True)]
    assert_same(recipe.batch(*COLUMNS, images, threads=2), alone)


def test_an_error_names_the_picture_and_the_row():
    boxes = [[[0, 0, 1, 1]], [[0, 0, 1, 1], [5, 5, 2, 2]]]
    with pytest.raises(ValueError, match="picture 1: boxes row 1"):
        RECIPE.batch(boxes, [[1], [1, 1]])
    with pytest.raises(ValueError, match="counts row 0 is 2"):
        RECIPE.batch(boxes, [[1], [1, 1]], counts=[2, 1])
    with pytest.raises(ValueError, match="scores must have an entry for each of the 2"):
        RECIPE.batch(boxes, [[1]])


@pytest.mark.parametrize("bad", [0, 150, 299])
def test_results_made_while_threads_work_keep_their_order_and_their_errors(bad):
    pictures = [scenes.make(count=200, seed=seed) for seed in range(300)]
    columns = list(zip(*pictures, strict=True))
    assert_same(RECIPE.batch(*columns, threads=3), [RECIPE(*each) for each in pictures])
    pictures[bad][1][7] = np.nan
    with pytest.raises(ValueError, match=f"picture {bad}: scores row 7"):
        RECIPE.batch(*columns, threads=3)


def test_fusion_as_a_stage():
    boxes, scores, labels = scenes.make(count=90)
    expected = boxsieve.fuse_boxes(*(np.split(each, 3) for each in (boxes, scores, labels)))
    models = np.arange(90) // 30
    assert_same(
        [Recipe([FuseBoxes(weights=[1] * 3)])(boxes, scores, labels, models=models)], [expected]
    )
    with pytest.raises(ValueError, match="a weight for each"):
        Recipe([FuseBoxes()])(boxes, scores, models=models)
    with pytest.raises(ValueError, match="models row 60 is 2"):
        Recipe([FuseBoxes(weights=[1, 2])])(boxes, scores, models=models)
    with pytest.raises(ValueError, match="several models"):
        Recipe([FuseBoxes(weights=[1, 2])])(boxes, scores)


def in_a_worker(recipe):
    return recipe.batch(*COLUMNS, threads=2)


def test_threads_work_after_a_fork():
    expected = in_a_worker(RECIPE)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_same(pool.apply_async(in_a_worker, [RECIPE]).get(timeout=60), expected)


@pytest.mark.parametrize("threads", [1, 3])
def test_results_of_any_length_outlive_their_batch(threads):
    """Short columns share memory inside the call, until there are too many or one is too long."""
    counts = [*range(0, 300, 7), *[1] * 600, 255, 256, 257, 511, 513]
    pictures = [scenes.make(count=count, seed=count) for count in counts]
    recipe = Recipe([boxsieve.HardNMS(1.0)])
    found = recipe.batch(*zip(*pictures, strict=True), threads=threads)
    recipe.batch(*zip(*pictures[::-1], strict=True), threads=threads)
    assert [len(each) for each in found] == counts
    assert_same(found, [recipe(*each) for each in pictures])


def test_a_list_of_cpu_tensors_gives_each_picture_its_own_tensors():
    found = RECIPE.batch(*([torch.from_numpy(part) for part in column] for column in COLUMNS))
    stores = [each.scores.untyped_storage().nbytes() for each in found]
    assert stores == [each.scores.nbytes for each in found]
