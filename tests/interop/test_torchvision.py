import copy
import io

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.models import detection
from torchvision.models.detection.anchor_utils import AnchorGenerator, DefaultBoxGenerator
from torchvision.ops import MultiScaleRoIAlign

import boxsieve
from boxsieve import HardNMS, Recipe, SoftNMS, WeightedNMS
from boxsieve.errors import InputError


def detector(kind):
    """Their detectors on a backbone of one layer."""
    torch.manual_seed(0)
    backbone = torch.nn.Sequential(torch.nn.Conv2d(3, 32, 8, 8))
    backbone.out_channels = [32] if kind == "SSD" else 32
    anchors, sizes = AnchorGenerator(((24,),), ((1.0,),)), {"min_size": 64, "max_size": 128}
    if kind == "SSD":
        model = detection.ssd.SSD(backbone, DefaultBoxGenerator([[2]]), (64, 64), 4)
    elif kind in ("RetinaNet", "FCOS"):
        model = getattr(detection, kind)(backbone, 3, anchor_generator=anchors, **sizes)
        torch.nn.init.normal_(model.head.classification_head.cls_logits.weight, std=0.1)
        model.head.classification_head.cls_logits.bias.data.fill_(-1)
        model.head.regression_head.bbox_reg.bias.data.fill_(0.7 * (kind == "FCOS"))
    else:
        pools = {"box_roi_pool": MultiScaleRoIAlign(["0"], 2, 2)}
        if further := {"MaskRCNN": "mask", "KeypointRCNN": "keypoint"}.get(kind):
            pools |= {f"{further}_roi_pool": pools["box_roi_pool"], "box_detections_per_img": 20}
        model = getattr(detection, kind)(
            backbone, 3, rpn_anchor_generator=anchors, **sizes, **pools
        )
    return model.eval().requires_grad_(False)


@pytest.fixture
def tensors(pictures):
    return [torch.from_numpy(each).permute(2, 0, 1) / 255 for each in pictures[:2]]


@pytest.mark.parametrize(
    "kind", ["FasterRCNN", "MaskRCNN", "KeypointRCNN", "RetinaNet", "FCOS", "SSD"]
)
def test_a_recipe_equal_to_their_nms_gives_their_results(kind, tensors):
    model = detector(kind)
    head = getattr(model, "roi_heads", model)
    loose = model(tensors)
    head.nms_thresh = 0.2
    theirs = model(tensors)
    assert len(theirs[0]["boxes"]) > 3
    assert not torch.equal(theirs[0]["scores"], loose[0]["scores"])
    head.nms_thresh = 0.01
    boxsieve.use_recipe(model, Recipe([HardNMS(0.2)]))
    torch.testing.assert_close(model(tensors), theirs, rtol=0, atol=0)
    head.score_thresh = 1.0
    assert [len(each["boxes"]) for each in model(tensors)] == [0, 0]


def test_candidates_and_a_recipe_that_moves_boxes(tensors, pictures, tmp_path):
    Image.fromarray(pictures[0]).save(tmp_path / "picture.png")
    model = detector("FasterRCNN")
    given = boxsieve.collect_candidates(model, [tmp_path], min_score=0.02, names=["-", "a", "b"])
    assert given.class_names[2] == "b"
    model.roi_heads.nms_thresh, model.roi_heads.detections_per_img = 1.0, 9999
    theirs = model(tensors[:1])[0]
    np.testing.assert_allclose(np.sort(given.boxes, 0), theirs["boxes"].sort(0)[0], atol=1e-3)

    recipe = Recipe([WeightedNMS(0.3), SoftNMS()], tuned_on={"lowest_score": 0.02})
    expected = recipe.apply(given)[0]
    found = boxsieve.use_recipe(model, recipe)(tensors[:1])[0]
    np.testing.assert_allclose(found["boxes"], expected.boxes[expected.scores > 0.05], atol=1e-3)


def test_the_model_still_trains_copies_and_saves(tensors):
    model, plain = detector("RetinaNet"), detector("RetinaNet")
    found = boxsieve.use_recipe(model, Recipe([SoftNMS()]))(tensors)
    assert model.state_dict().keys() == plain.state_dict().keys()
    torch.save(model, saved := io.BytesIO())
    for each in copy.deepcopy(model), torch.load(io.BytesIO(saved.getvalue()), weights_only=False):
        torch.testing.assert_close(each(tensors), found)
    target = {"boxes": torch.tensor([[20.0, 20, 90, 90]]), "labels": torch.tensor([1])}
    torch.testing.assert_close(
        model.train()(tensors, [target] * 2), plain.train()(tensors, [target] * 2)
    )
    with pytest.raises(InputError, match="eval"):
        boxsieve.collect_candidates(model, [])
    torch.testing.assert_close(
        boxsieve.use_recipe(model, None).eval()(tensors), plain.eval()(tensors)
    )


@pytest.mark.parametrize("kind", ["MaskRCNN", "RetinaNet", "SSD"])
def test_their_results_on_a_gpu(cuda, kind, tensors):
    model, tensors = detector(kind).to(cuda), [each.to(cuda) for each in tensors]
    getattr(model, "roi_heads", model).nms_thresh = 0.2
    theirs = model(tensors)
    boxsieve.use_recipe(model, Recipe([HardNMS(0.2)]))
    torch.testing.assert_close(model(tensors), theirs, rtol=0, atol=0)
