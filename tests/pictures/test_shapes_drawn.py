import numpy as np

from boxsieve.pictures import draw_boxes

BLACK = np.zeros((100, 200, 3), np.uint8)


def test_a_mask_is_tinted_exactly():
    masks = np.random.default_rng(0).random((2, 100, 200)) < [[[0.3]], [[0]]]
    masks[:, :, :40] = masks[:, :7] = False
    drawn = draw_boxes(BLACK, [[-9, -9, 300, 300]] * 2, shapes=masks)
    assert np.array_equal(drawn.any(axis=2), masks[0])


def test_a_rotated_box_is_drawn_in_place_of_its_bounds():
    drawn = draw_boxes(BLACK, [[72, 22, 128, 78]], shapes=np.array([[100, 50, 40, 40, np.pi / 4]]))
    assert drawn[36, 86].any()
    assert not drawn[22, 72].any()


def test_only_sure_keypoints_are_drawn():
    drawn = draw_boxes(BLACK, [[0, 0, 200, 100]], keypoints=[[[50, 50, 0.9], [150, 50, 0.1]]])
    assert (drawn[50, 50].any(), drawn[50, 150].any()) == (True, False)
