import json

import numpy as np
import pytest

from boxsieve.detector.anchors import fit_anchors, measure_coverage


def test_nine_clusters_are_found_in_order_of_area():
    centres = np.array(
        [[8, 8], [8, 24], [30, 10], [25, 25], [20, 70], [80, 25], [70, 70], [60, 200], [220, 150]]
    )
    sizes = centres.repeat(50, axis=0) * np.random.default_rng(0).uniform(0.95, 1.05, (450, 2))
    assert fit_anchors(sizes) == pytest.approx(centres, rel=0.03)


def test_fewer_boxes_than_anchors_are_all_covered():
    sizes = np.array([[10.0, 20], [40, 30], [0, 5]])
    assert measure_coverage(sizes, fit_anchors(sizes)).mean_iou == 1


def test_coverage_by_hand():
    coverage = measure_coverage(np.array([[10.0, 10], [10, 25], [10, 50]]), np.array([[10.0, 10]]))
    assert coverage.mean_iou == pytest.approx((1 + 0.4 + 0.2) / 3)
    assert (coverage.above_half, coverage.reachable) == pytest.approx((1 / 3, 2 / 3))


def test_the_command_measures_in_resized_pictures(cli, scene):
    own, halved = (
        json.loads(cli("anchors", scene.truth, "--json", *size).out) for size in ([], ["--size=80"])
    )
    assert np.shape(own["anchors"]) == (3, 3, 2)
    assert np.array(halved["anchors"]) == pytest.approx(np.array(own["anchors"]) / 2, abs=0.06)
    assert own["mean_iou"] > 0.9
    assert "60 boxes" in cli("anchors", scene.truth).out
    assert "not both" in cli("anchors", scene.truth, "--size=80", "--scale=2").err
