"""Crowded pictures, the threads of batches, and signals during long work."""

import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scenes
from numpy.testing import assert_array_equal

import boxsieve


def proposals(random, count):
    centres = random.uniform(0, [1333, 800], (count, 2))
    sides = 2 ** random.uniform(5, 9, (count, 2))
    sides[::50] = 0
    return np.hstack([centres - sides / 2, centres + sides / 2]).round()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("count", "threshold"), [(7000, 0.7), (9000, 0), (32_000, 0.5)])
def test_the_search_by_size_changes_nothing(on_each_build, count, threshold, dtype):
    boxes, scores, _ = scenes.make(proposals, count, dtype, classes=0, ties=True)
    by_place = boxsieve.cluster_nms(boxes, scores, threshold).indices
    assert_array_equal(on_each_build(boxsieve.nms, boxes, scores, threshold), by_place)


def test_many_callers_share_the_threads():
    recipe = boxsieve.Recipe([boxsieve.SoftNMS()])
    columns = list(zip(*(scenes.make(count=500, seed=seed) for seed in range(24)), strict=True))

    def kept(threads):
        return np.concatenate([each.indices for each in recipe.batch(*columns, threads=threads)])

    with ThreadPoolExecutor(4) as callers:
        for found in callers.map(kept, [2, 3, 5, 1] * 10):
            assert_array_equal(found, kept(1))


def piled_up(count):
    """Every box overlaps every other, so each of these calls would take many seconds."""
    sides = np.random.default_rng(0).uniform(1, 1000, (count, 2))
    return np.hstack([-sides, sides]), np.linspace(0.1, 1, count)


LONG_CALLS = {
    "hard": lambda boxes, scores: boxsieve.nms(boxes, scores, 1 - 1e-12, overlap="ciou"),
    "soft": lambda boxes, scores: boxsieve.soft_nms(boxes, scores, sigma=1e6),
    "matrix": boxsieve.matrix_nms,
    "fitted": boxsieve.Recipe([boxsieve.Rescore(0, {"support": {"at": (0, 1), "adds": (0, 1)}})]),
    "batch": lambda boxes, scores: boxsieve.Recipe([boxsieve.MatrixNMS()]).batch(
        [boxes[:9], boxes, boxes], [scores[:9], scores, scores], threads=3
    ),
}


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer signal")
@pytest.mark.parametrize("name", LONG_CALLS)
def test_a_signal_ends_a_long_call(name):
    """The handler raises only at its third turn. A call that held signals back would give one."""
    inputs, turns = piled_up(200_000), []

    def handler(*_):
        turns.append(None)
        if len(turns) == 3:
            raise KeyboardInterrupt

    before = signal.signal(signal.SIGVTALRM, handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.02, 0.02)
    try:
        with pytest.raises(KeyboardInterrupt):
            LONG_CALLS[name](*inputs)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
    assert boxsieve.nms(inputs[0][:1], inputs[1][:1]).tolist() == [0]
