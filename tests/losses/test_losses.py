import math
from functools import partial

import numpy as np
import pytest
import torch
from torchvision import ops

from boxsieve import losses

LOSSES = {
    "iou": losses.iou_loss,
    "giou": losses.giou_loss,
    "diou": losses.diou_loss,
    "ciou": losses.ciou_loss,
    "ratio": partial(losses.ratio_iou_loss, mean=2.0, std=0.8),
    "balanced": partial(losses.ratio_iou_loss, mean=2.0, std=0.8, weight=0.5, balanced=True),
}
PEERS = {
    "iou": lambda a, b: 1 - ops.box_iou(a, b).diagonal(),
    "giou": ops.generalized_box_iou_loss,
    "diou": ops.distance_box_iou_loss,
    "ciou": ops.complete_box_iou_loss,
}
DEGENERATE = [
    [0, 5, 10, 5],
    [5, 0, 5, 10],
    [5, 5, 5, 5],
    [0, 0, 0, 0],
    [0, 0, 10, 10],
    [10, 10, 0, 0],
    [0, 0, 4000, 3000],
    [0, 0, 60000, 0.01],
]
every_loss = pytest.mark.parametrize("loss", LOSSES.values(), ids=LOSSES)


def random_pairs(count):
    rng = np.random.default_rng(0)
    starts = rng.uniform(-20, 20, (2, count, 2))
    return torch.tensor(np.concatenate([starts, starts + rng.uniform(1, 40, starts.shape)], -1))


@pytest.mark.parametrize("name", PEERS)
def test_values_match_torchvision(name):
    pred, target = random_pairs(300)
    torch.testing.assert_close(LOSSES[name](pred, target), PEERS[name](pred, target))


@pytest.mark.parametrize("name", ["iou", "giou", "diou"])
def test_gradients_match_torchvision(name):
    pred, target = random_pairs(300)
    pred.requires_grad_()
    ours, theirs = (
        torch.autograd.grad(loss(pred, target).sum(), pred) for loss in (LOSSES[name], PEERS[name])
    )
    torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize("balanced", [False, True])
def test_ratio_loss_is_diou_plus_the_gaussian_penalty(balanced):
    pred, target = random_pairs(100)
    penalties = []
    overlaps = ops.box_iou(pred, target).diagonal().tolist()
    for (x1, y1, x2, y2), iou in zip(pred.tolist(), overlaps, strict=True):
        ratio = max(x2 - x1, y2 - y1) / min(x2 - x1, y2 - y1)
        penalty = 1 - math.exp(-((ratio - 3) ** 2) / (2 * 0.4**2))
        penalties.append(0.5 * penalty * (penalty / (1 - iou + penalty) if balanced else 1))
    torch.testing.assert_close(
        losses.ratio_iou_loss(pred, target, mean=3, std=0.4, weight=0.5, balanced=balanced),
        ops.distance_box_iou_loss(pred, target) + pred.new_tensor(penalties),
    )


@every_loss
def test_gradcheck(loss):
    pred, target = (boxes.requires_grad_() for boxes in random_pairs(12))
    assert torch.autograd.gradcheck(loss, (pred, target))


@every_loss
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_degenerate_and_large_boxes_stay_finite(loss, dtype):
    boxes = torch.tensor(DEGENERATE, dtype=dtype)
    pred = boxes.repeat_interleave(len(boxes), 0).requires_grad_()
    values = loss(pred, boxes.repeat(len(boxes), 1))
    values.sum().backward()
    assert values.isfinite().all()
    assert pred.grad.isfinite().all()


@every_loss
def test_half_precision_does_not_overflow_on_areas(loss):
    pred, target = (random_pairs(50) * 100).half()
    torch.testing.assert_close(loss(pred, target), loss(pred.float(), target.float()))


@every_loss
def test_reductions_and_shapes(loss):
    pred, target = random_pairs(6).view(2, 2, 3, 4)
    each = loss(pred, target)
    assert each.shape == (2, 3)
    torch.testing.assert_close(loss(pred, target, reduction="sum"), each.sum())
    torch.testing.assert_close(loss(pred, target, reduction="mean"), each.mean())
    assert loss(pred[:0], target[:0], reduction="mean") == 0
    with pytest.raises(ValueError, match="reduction"):
        loss(pred, target, reduction="max")
    with pytest.raises(ValueError, match="same shape"):
        loss(pred, target[:1])


def test_modules_take_the_mean_of_their_functions():
    pred, target = random_pairs(20)
    modules = [losses.IoULoss(), losses.GIoULoss(), losses.DIoULoss(), losses.CIoULoss()]
    modules.append(losses.RatioIoULoss(mean=2.0, std=0.8))
    shapes = [[0, 0, 12, 10], [0, 0, 28, 10]]
    modules.append(losses.RatioIoULoss.from_truth(shapes, weight=0.5, balanced=True))
    for module, function in zip(modules, LOSSES.values(), strict=True):
        torch.testing.assert_close(module(pred, target), function(pred, target).mean())


def test_the_ratio_is_fitted_whichever_side_is_longer():
    module = losses.RatioIoULoss.from_truth([[0, 0, 20, 10], [0, 0, 10, 40], [3, 3, 3, 9]])
    assert (module.mean, module.std) == pytest.approx((3, 1))
    assert losses.fit_ratio(np.array([[0, 0, 20, 10]])) == pytest.approx((2, 0.1))


@pytest.mark.parametrize(
    ("boxes", "cause"),
    [([[0, 0, 1, 1], [5, 5, 2, 2]], "row 1"), ([[0, 0, 0, 1]], "area"), ([1, 2, 3, 4], "shape")],
)
def test_fitting_refuses_bad_boxes(boxes, cause):
    with pytest.raises(ValueError, match=cause):
        losses.fit_ratio(boxes)


@pytest.mark.parametrize("bad", [{"mean": 0.3}, {"std": 0}, {"std": math.nan}, {"weight": -1}])
def test_bad_ratio_settings_are_refused(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        losses.RatioIoULoss(**{"mean": 2, "std": 1} | bad)


@every_loss
def test_values_and_gradients_on_a_gpu(cuda, loss):
    results = []
    for pred, target in (random_pairs(300).float().to(device) for device in ("cpu", cuda)):
        with torch.autocast(cuda.type):
            values = loss(pred.requires_grad_(), target)
        results.append([values, *torch.autograd.grad(values.sum(), pred)])
    torch.testing.assert_close(*results, check_device=False)
