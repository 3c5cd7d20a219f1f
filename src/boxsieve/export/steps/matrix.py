"""Matrix NMS."""

from boxsieve.backends.steps import DECAYS, Step
from boxsieve.export.functions import square
from boxsieve.export.graph import Tensor
from boxsieve.export.steps.exp import exp_of_negative, gaussian_rate
from boxsieve.export.steps.pairs import Pairs
from boxsieve.export.steps.scene import Scene
from boxsieve.export.steps.sweeps import with_neighbours


def matrix(scene: Scene, step: Step) -> Scene:
    sigma, score_threshold = step.settings
    scene = scene.above(score_threshold).best_first()
    ranks = scene.scores.positions()
    boxes = scene.packed(step, rank=ranks)
    largest = with_neighbours(boxes, boxes, 1, lambda pairs: [with_better(pairs).max(1)])
    largest = largest.without_axis(1)
    rivals = scene.packed(step, rank=ranks, largest=largest)

    def gaussian(pairs: Pairs) -> list[Tensor]:
        return [(square(pairs.b.largest) - square(with_better(pairs))).min(1).at_most(0)]

    def linear(pairs: Pairs) -> list[Tensor]:
        original = pairs.b.largest < 1  # a copy of a better box decays nothing
        factors = (1 - with_better(pairs).only(original)) / (1 - pairs.b.largest.only(original))
        return [factors.min(1).at_most(1)]

    if DECAYS[step.option] == "gaussian":
        least = with_neighbours(boxes, rivals, 1, gaussian).without_axis(1)
        factors = exp_of_negative((0 - least) * scene.setting(sigma, gaussian_rate))
    else:
        factors = with_neighbours(boxes, rivals, 1, linear).without_axis(1)
    return scene.rescored(scene.scores * factors).above(score_threshold)


def with_better(pairs: Pairs) -> Tensor:
    """The IoU where ``b`` is of ``a``'s class and ranks before it, and otherwise 0."""
    return pairs.within_class(pairs.iou).only(pairs.b.rank < pairs.a.rank)
