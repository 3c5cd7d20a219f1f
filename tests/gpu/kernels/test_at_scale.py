"""What only a GPU can show: races, and more programs than run at once."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from triton import knobs

from boxsieve import AnisotropicNMS, DiouNMS, HardNMS, Recipe, ScoreFilter, SoftNMS, TopK
from boxsieve.backends import options

pytestmark = pytest.mark.skipif(knobs.runtime.interpret, reason="needs a GPU")


@pytest.fixture
def batch(scene):
    def make(pictures, count):
        scenes = [scene(count, seed=seed, grid=seed % 2 == 1) for seed in range(pictures)]
        return [torch.stack(column) for column in zip(*scenes, strict=True)]

    return make


@pytest.mark.parametrize(
    "stages",
    [
        [HardNMS(0.8)],
        [ScoreFilter(0.1), HardNMS(0.6), TopK(300)],
        [DiouNMS(0.7)],
        [AnisotropicNMS(0.8)],
        [SoftNMS(), TopK(500)],
    ],
    ids=lambda stages: str(Recipe(stages)),
)
@pytest.mark.parametrize(("pictures", "count"), [(1, 60_000), (40, 4_097), (700, 500)])
def test_large_batches(backends, batch, stages, pictures, count):
    counts = np.random.default_rng(0).integers(count // 2, count + 1, pictures).tolist()
    backends.agree(Recipe(stages).batch, *batch(pictures, count), counts=counts)


def test_threads_on_streams_of_their_own(batch, monkeypatch):
    recipe, inputs = Recipe([HardNMS(0.7)]), batch(16, 3000)
    expected = torch.cat([each.indices for each in recipe.batch(*inputs)])
    monkeypatch.setattr(options, "_gpu_backend", "triton")

    def rows(_):
        with torch.cuda.stream(torch.cuda.Stream()):
            found = recipe.batch(*(each.cuda() for each in inputs))
            return torch.cat([each.indices for each in found]).cpu()

    with ThreadPoolExecutor(4) as threads:
        assert all(each.equal(expected) for each in threads.map(rows, range(100)))
