import os
from unittest.mock import patch

import numpy as np
import pytest
import torch

import boxsieve
from boxsieve import _core
from boxsieve.backends import native
from boxsieve.backends.gpu import pipeline

DEVICE = torch.device("cpu" if os.environ.get("TRITON_INTERPRET") == "1" else "cuda:0")


def mapped(value, change):
    if isinstance(value, torch.Tensor):
        return change(value)
    if isinstance(value, dict):
        return {name: mapped(each, change) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(mapped(each, change) for each in value)
    return value


def tensors_in(result):
    if isinstance(result, boxsieve.Detections):
        return [result.boxes, result.scores, result.labels, result.indices]
    if isinstance(result, torch.Tensor):
        return [result]
    return [tensor for each in result for tensor in tensors_in(each)]


def moved(tensor):
    """A copy on the device with the same strides."""
    copy = torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device=DEVICE)
    return copy.copy_(tensor)


class Backends:
    """Calls a function on CPU tensors with the core, and on device tensors with the kernels."""

    device = DEVICE

    def call(self, backend, function, *arguments, **options):
        before = boxsieve.get_gpu_backend()
        boxsieve.set_gpu_backend(backend)
        try:
            return function(*arguments, **options)
        finally:
            boxsieve.set_gpu_backend(before)

    def agree(self, function, *arguments, in_kernels=True, **options):
        """The same bits from both, with the inputs unchanged. Returns the core's result."""
        expected = self.call("core", function, *arguments, **options)
        inputs = mapped((arguments, options), moved)
        with (
            patch.object(_core, "run_many", wraps=_core.run_many) as many,
            patch.object(native, "numpy_views", wraps=native.numpy_views) as one,
        ):
            found = self.call("triton", function, *inputs[0], **inputs[1])
        assert (not one.called and not many.called) == in_kernels
        for ours, theirs in zip(tensors_in(found), tensors_in(expected), strict=True):
            assert ours.device == DEVICE
            torch.testing.assert_close(ours.cpu(), theirs, rtol=0, atol=0)
        before, after = [], []
        mapped((arguments, options), before.append), mapped(inputs, after.append)
        torch.testing.assert_close(
            after, before, rtol=0, atol=0, equal_nan=True, check_device=False
        )
        return expected

    def refuse_alike(self, match, function, *arguments, **options):
        with pytest.raises(ValueError, match=match) as expected:
            self.call("core", function, *arguments, **options)
        arguments, options = mapped((arguments, options), moved)
        with pytest.raises(ValueError, match=match) as found:
            self.call("triton", function, *arguments, **options)
        assert str(found.value) == str(expected.value)


@pytest.fixture
def backends():
    return Backends()


@pytest.fixture
def small_tiles(monkeypatch):
    """Takes the paths of large inputs with few boxes, since the interpreter is slow."""
    for name, value in {"MOST_COUNTED": 0, "SOFT_CHUNK": 16, "ROWWISE_TILE": 16}.items():
        monkeypatch.setattr(pipeline, name, value)


@pytest.fixture
def scene():
    """Makes boxes in clumps, with scores and labels. On a grid, overlaps and scores often tie."""

    def make(count, dtype=torch.float32, *, seed=0, grid=False):
        random = np.random.default_rng([seed, count])
        clumps = random.uniform(-60, 160, (count // 6 + 1, 2))
        centres = clumps[random.integers(len(clumps), size=count)] + random.normal(0, 4, (count, 2))
        halves = random.uniform(6, 16, (count, 2))
        boxes, scores = np.hstack([centres - halves, centres + halves]), random.random(count)
        if grid:
            boxes, scores = np.round(boxes / 8) * 8, np.round(scores * 4) / 4
            boxes[::11, 2] = boxes[::11, 0]
        labels = random.choice([-3, 7, 2**40 + 7], count)
        return torch.tensor(boxes).to(dtype), torch.tensor(scores).to(dtype), torch.tensor(labels)

    return make
