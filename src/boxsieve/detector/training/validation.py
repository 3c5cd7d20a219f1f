"""AP of a network in training, with plain NMS."""

from functools import cached_property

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
_MOST_AT_ONCE = 8
_UNSEEN = 1 << 40  # no run is long enough to learn from tiles with numbers this high


class Validation:
    """Scores the plan's validation pictures or, without any, tiles that training never shows."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan

    def __call__(self, network: Detector) -> AveragePrecision:
        if (truth := self._plan.data.validation) is not None:
            model = as_model(network, self._plan.validation_sizing)
            found = [model(load_picture(picture)) for picture in truth.pictures]
        else:
            (truth, tiles), model = self._fresh_tiles, as_model(network, Sizing(scale=1.0))
            found, batch = [], min(self._plan.settings.batch or 1, _MOST_AT_ONCE)
            for first in range(0, len(tiles), batch):
                some = tiles[first : first + batch]
                found += model.detect(list(map(model.prepare, some)), some)
        candidates = collect(truth.pictures, found, model.names)
        detections, _ = Recipe([HardNMS(iou_threshold=0.5)]).apply(candidates)
        return average_precision(detections, truth)

    @cached_property
    def _fresh_tiles(self) -> tuple[Truth, list[NDArray[np.uint8]]]:
        samples = [self._plan.composer(_UNSEEN + index) for index in range(FRESH_TILES)]
        labels = np.concatenate([sample.labels for sample in samples])
        truth = Truth(
            pictures=[Picture(index) for index in range(FRESH_TILES)],
            offsets=offsets_of([len(sample.labels) for sample in samples]),
            boxes=np.concatenate([sample.boxes for sample in samples]),
            labels=labels,
            ignore=np.zeros(len(labels), bool),
            class_names=self._plan.card.names,
        )
        return truth, [sample.pixels for sample in samples]
