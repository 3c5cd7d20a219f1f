import copy
import gzip
from functools import partial
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file
from torch.nn import functional

from boxsieve import losses
from boxsieve.detector.card import Card
from boxsieve.detector.checkpoint import load_detector, save_detector
from boxsieve.detector.network import Detector
from boxsieve.detector.network.blocks import SPP, Focus
from boxsieve.detector.sizing import Sizing
from boxsieve.detector.training.depthwise import speed_up_depthwise
from boxsieve.detector.training.objective import detection_loss
from boxsieve.detector.training.settings import DEFAULT_MODEL
from boxsieve.detector.training.state import STATE_FILE, read_state
from boxsieve.errors import InputError

SAMPLES = Path(__file__).parent / "samples"


def card(architecture="yolov5n", classes=2, **more):
    return Card(
        architecture=architecture,
        class_ids=tuple(range(classes)),
        class_names=tuple(map(str, range(classes))),
        anchors=tuple((8.0 * side, 8.0 * side) for side in range(1, 10)),
        sizing=Sizing(scale=1),
        **more,
    )


@pytest.mark.parametrize(
    ("size", "millions"), [("n", 1.9), ("s", 7.3), ("m", 21.4), ("l", 47.0), ("x", 87.7)]
)
def test_sizes_have_the_published_number_of_weights(size, millions):
    with torch.device("meta"):
        network = Detector(card(f"yolov5{size}", classes=80))
    weights = sum(parameter.numel() for parameter in network.parameters())
    assert weights / 1e6 == pytest.approx(millions, abs=0.1)


@pytest.mark.parametrize("architecture", ["yolov5n", DEFAULT_MODEL, "resnet10t"])
def test_a_saved_network_gives_the_same_candidates(tmp_path, architecture):
    network, images = Detector(card(architecture)), torch.rand(2, 3, 64, 96)
    network(images)  # moves the normalisation's statistics, which must be saved too
    save_detector(tmp_path / "model.safetensors", network)
    boxes, scores = load_detector(tmp_path / "model.safetensors")(images)
    assert boxes.shape == (2, 3 * (8 * 12 + 4 * 6 + 2 * 3), 4)
    torch.testing.assert_close((boxes, scores), network.eval()(images))


def test_focus_loses_no_pixel():
    focus, image = Focus(1, 4), torch.arange(16.0).view(1, 1, 4, 4)
    focus.mix = torch.nn.Identity()
    slices = [image[..., y::2, x::2] for y in (0, 1) for x in (0, 1)]
    assert torch.equal(focus(image), torch.cat(slices, 1))


def test_spp_pools_over_5_9_and_13_cells():
    spp, features = SPP(2, 4), torch.rand(1, 2, 20, 20)
    spp.reduce = spp.merge = torch.nn.Identity()
    pools = [functional.max_pool2d(features, side, 1, side // 2) for side in (1, 5, 9, 13)]
    assert torch.equal(spp(features), torch.cat(pools, 1))


@pytest.mark.parametrize(("kernel", "stride", "side"), [(3, 1, 8), (3, 2, 8), (5, 2, 9), (5, 2, 2)])
def test_the_fast_depthwise_gradient_is_torchs_own(kernel, stride, side):
    plain = torch.nn.Conv2d(4, 4, kernel, stride, kernel // 2, groups=4).requires_grad_(False)
    fast, features = copy.deepcopy(plain), torch.rand(2, 4, side, side + 1, requires_grad=True)
    speed_up_depthwise(fast)
    assert type(fast) is not type(plain)
    torch.testing.assert_close(
        *(torch.autograd.grad(layer(features).square().sum(), features) for layer in (fast, plain))
    )


def test_the_objective_leads_the_logits_to_the_target_and_spares_ignored_regions():
    head = Detector(card()).head
    logits = [torch.zeros(1, side, side, 3, 7, requires_grad=True) for side in (8, 4, 2)]
    targets = torch.tensor([[0, 1, 6.0, 30, 26, 44], [0, -1, 41, 1, 63, 15]])
    optimizer = torch.optim.Adam(logits, 0.1, betas=(0.7, 0.9))
    for _ in range(120):
        optimizer.zero_grad()
        detection_loss(logits, head.anchors, targets, losses.diou_loss).sum().backward()
        optimizer.step()
    boxes, scores = head.decode(logits)
    found = boxes[0, scores[0, :, 1] > 0.5]
    assert len(found) >= 3
    assert (found - targets[0, 2:]).abs().max() < 1
    assert not logits[0][0, :2, 5:].any()


@pytest.mark.parametrize("rows", [0, 2])
@pytest.mark.parametrize(
    "box_loss", [losses.ciou_loss, partial(losses.ratio_iou_loss, mean=2, std=1, balanced=True)]
)
def test_padding_changes_neither_the_objective_nor_its_gradients(box_loss, rows):
    torch.manual_seed(0)
    anchors = Detector(card()).head.anchors
    logits = [torch.randn(2, side, side, 3, 7, requires_grad=True) for side in (8, 4, 2)]
    targets = torch.tensor([[1, 1, 0.0, 0, 20, 14], [0, -1, 41, 1, 63, 15]])[:rows]
    results = []
    for given in targets, torch.cat([targets, torch.full((5, 6), -1.0)]):
        parts = detection_loss(logits, anchors, given, box_loss)
        results.append((parts, torch.autograd.grad(parts.sum(), logits)))
    torch.testing.assert_close(*results)


def test_files_of_version_1_open(tmp_path):
    """The samples' weights are zeros, to keep them small, so every score is the heads' bias."""
    for name in ("model.safetensors", STATE_FILE):
        (tmp_path / name).write_bytes(gzip.decompress((SAMPLES / f"{name}.gz").read_bytes()))
    network = load_detector(tmp_path / "model.safetensors")
    boxes, scores = network(torch.rand(1, 3, 32, 32))
    assert network.card.names == {4: "disc", 9: "bar"}
    assert scores.unique().tolist() == [0.25]
    width, height = network.card.anchors[0]
    assert boxes[0, 0].tolist() == pytest.approx(
        [4 - width / 2, 4 - height / 2, 4 + width / 2, 4 + height / 2], abs=1e-4
    )
    progress, tensors = read_state(tmp_path)
    assert progress.step == progress.kept.step == 2
    assert "optimizer.0.exp_avg" in tensors


def test_other_files_are_refused(tmp_path):
    path = tmp_path / "model.safetensors"
    for metadata, cause in (
        (None, "not a model"),
        ({"boxsieve.card": card(version=99).to_json()}, "newer boxsieve"),
        ({"boxsieve.card": card().to_json()}, "don't fit"),
        ({"boxsieve.card": card("hf-hub:someone/model").to_json()}, "unknown model"),
    ):
        save_file({"weight": torch.zeros(1)}, path, metadata)
        with pytest.raises(InputError, match=cause):
            load_detector(path)
    torch.save({"weight": torch.zeros(1)}, path)
    with pytest.raises(InputError, match="damaged, or not a model"):
        load_detector(path)
