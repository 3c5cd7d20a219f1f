"""AP of a network in training, with plain NMS."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from boxsieve.boxes.sets import Picture, Truth, offsets_of
from boxsieve.detector.network import Detector
from boxsieve.detector.runtime import as_model
from boxsieve.detector.sizing import Sizing
from boxsieve.detector.training.plan import Plan
from boxsieve.evaluate import AveragePrecision, average_precision
from boxsieve.inference.predictor import collect
from boxsieve.pictures import load_picture
from boxsieve.recipe import HardNMS, Recipe

FRESH_TILES = 200
_UNSEEN = 1 << 40  # no run is long enough to learn from tiles with numbers this high


def validate(network: Detector, plan: Plan) -> AveragePrecision:
    truth = plan.data.validation
    pictures: Iterator[NDArray[np.uint8]]
    if truth is None:
        (truth, pictures), sizing = _fresh_tiles(plan), Sizing(scale=1.0)
    else:
        pictures, sizing = map(load_picture, truth.pictures), plan.validation_sizing
    model = as_model(network, sizing)
    candidates = collect(truth.pictures, list(map(model, pictures)), model.names)
    detections, _ = Recipe([HardNMS(iou_threshold=0.5)]).apply(candidates)
    return average_precision(detections, truth)


def _fresh_tiles(plan: Plan) -> tuple[Truth, Iterator[NDArray[np.uint8]]]:
    samples = [plan.composer(_UNSEEN + index) for index in range(FRESH_TILES)]
    labels = np.concatenate([sample.labels for sample in samples])
    truth = Truth(
        pictures=[Picture(index) for index in range(FRESH_TILES)],
        offsets=offsets_of([len(sample.labels) for sample in samples]),
        boxes=np.concatenate([sample.boxes for sample in samples]),
        labels=labels,
        ignore=np.zeros(len(labels), bool),
        class_names=plan.card.names,
    )
    return truth, (sample.pixels for sample in samples)
