import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from boxsieve import anisotropic_nms, estimate_angles

TARGET = [180, 185, 220, 215]


def ribbed_body(degrees):
    """A bright bar through the middle, with fine ribs across it."""
    y, x = np.indices((400, 400)) - 199.5
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    ribs = 60 * np.sin((x * cos + y * sin) * 1.3)
    return (40 + (np.abs(y * cos - x * sin) < 20) * (130 + ribs)).astype(np.uint8)


@pytest.mark.parametrize("degrees", [-70, -45, -10, 0, 25, 60, 88])
def test_the_tensor_follows_the_body_and_not_its_ribs(on_each_build, degrees):
    found = np.degrees(on_each_build(estimate_angles, ribbed_body(degrees), [TARGET]))
    assert abs((found[0] - degrees + 90) % 180 - 90) < 3


def test_the_papers_estimator_is_the_mean_gradient_angle():
    grey = np.random.default_rng(0).random((50, 60), np.float32).astype(float)
    angles = np.arctan(np.diff(grey, axis=0)[:, :-1] / np.diff(grey, axis=1)[:-1])
    found = estimate_angles(grey, [[10, 5, 40, 25]], "gradient")
    assert_allclose(found, [angles[5:25, 10:40].mean()])


def test_every_form_of_picture_gives_the_same_angle():
    grey = ribbed_body(25)
    colour = np.dstack([grey] * 3)
    forms = [
        colour,
        colour[..., ::-1],
        np.dstack([colour, grey.T]),
        grey.astype(np.uint16) * 257,
        grey / 255,
        Image.fromarray(colour),
        Image.fromarray(grey).convert("P"),
        torch.from_numpy(colour).permute(2, 0, 1).contiguous(),
    ]
    for form in forms:
        assert_allclose(estimate_angles(form, [TARGET]), estimate_angles(grey, [TARGET]), atol=1e-6)


def test_off_the_picture_or_on_a_flat_one_the_long_side_decides():
    assert_array_equal(estimate_angles(ribbed_body(25), [[900, 0, 910, 50]]), [np.pi / 2])
    assert_array_equal(estimate_angles(np.full((400, 400), 0.3), [TARGET]), [0])


def test_angles_come_before_the_picture_and_the_picture_before_the_box():
    boxes = np.add(TARGET, [[0] * 4, [100] * 4, [140, 0] * 2, [0, 140] * 2])
    scores, shape = [0.9, 0.1, 0.1, 0.1], {"along": 5, "across": 1}
    picture = ribbed_body(45)
    assert anisotropic_nms(boxes, scores, **shape).tolist() == [0, 1, 3]
    assert anisotropic_nms(boxes, scores, image=picture, **shape).tolist() == [0, 2, 3]
    upright = anisotropic_nms(boxes, scores, image=picture, angles=np.pi / 2, **shape)
    assert upright.tolist() == [0, 1, 2]
