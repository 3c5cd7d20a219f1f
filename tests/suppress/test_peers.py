"""Against other libraries, where they are right."""

import numpy as np
import pytest
import scenes
import torch
from ensemble_boxes import weighted_boxes_fusion
from numpy.testing import assert_allclose
from torchvision import ops

import boxsieve


def torchvision_by_class(boxes, scores, labels, threshold):
    kept = []
    for label in np.unique(labels):
        rows = np.flatnonzero(labels == label)
        kept += rows[
            ops.nms(torch.tensor(boxes[rows]), torch.tensor(scores[rows]), threshold).numpy()
        ].tolist()
    return sorted(kept, key=lambda row: (-scores[row], row))


@pytest.mark.parametrize("name", scenes.SETS)
def test_hard_nms_keeps_torchvisions_rows_on_every_real_picture(shared, on_each_build, name):
    files = sorted((shared / name).glob("*.candidates.json.gz"))
    assert files
    for boxes, scores, labels in (each for path in files for each in scenes.real_pictures(path)):
        keep = on_each_build(boxsieve.batched_nms, boxes, scores, labels, 0.5)
        assert keep.tolist() == torchvision_by_class(boxes, scores, labels, 0.5)


@pytest.mark.parametrize(
    ("overlap", "peer"),
    [
        ("iou", ops.box_iou),
        ("giou", ops.generalized_box_iou),
        ("diou", ops.distance_box_iou),
        ("ciou", ops.complete_box_iou),
    ],
)
def test_overlaps_match_torchvision(overlap, peer):
    boxes = torch.from_numpy(scenes.make(dtype=np.float64)[0])
    assert_allclose(boxsieve.box_iou(boxes, boxes, overlap=overlap), peer(boxes, boxes), atol=1e-6)


@pytest.mark.parametrize("weights", [None, [2, 1, 1]])
@pytest.mark.parametrize("seed", range(5))
def test_fusion_matches_ensemble_boxes_up_to_its_scores_above_one(weights, seed):
    boxes, scores, _ = scenes.make(count=240, dtype=np.float64, seed=seed)
    labels = np.arange(240) % 2
    models = [np.split(each, 3) for each in ((boxes + 300) / 700, scores, labels)]
    found = boxsieve.fuse_boxes(*models, weights=weights)
    boxes, scores, labels = weighted_boxes_fusion(*models, weights=weights)
    ours, theirs = np.argsort(found.boxes[:, 0]), np.argsort(boxes[:, 0])
    assert_allclose(found.boxes[ours], boxes[theirs], atol=1e-6)
    assert_allclose(found.scores[ours], np.minimum(scores[theirs], 1), atol=1e-6)
    assert_allclose(found.labels[ours], labels[theirs])
