"""Compiles for an H100 what real calls would launch, and reads what the interpreter can't show."""

import re
import subprocess

import pytest
import torch
from triton import knobs
from triton.backends.compiler import GPUTarget
from triton.runtime.driver import driver
from triton.runtime.jit import JITFunction

import boxsieve
from boxsieve import AnisotropicNMS, DiouNMS, HardNMS, Recipe, ScoreFilter, SoftNMS
from boxsieve.backends import options
from boxsieve.backends.gpu import batch, pipeline

pytestmark = pytest.mark.skipif(knobs.runtime.interpret, reason="the interpreter compiles nothing")


class AbsentH100:
    def get_current_device(self):
        return "absent H100"

    def get_current_stream(self, device):
        return 0

    def get_current_target(self):
        return GPUTarget("cuda", 90, 32)


@pytest.fixture
def compiled(monkeypatch, tmp_path_factory):
    """A launch compiles its kernel, adds it to this list and runs nothing."""
    kernels, run = [], JITFunction.run

    def compile_only(kernel, *arguments, warmup, **settings):
        kernels.append(run(kernel, *arguments, warmup=True, **settings))

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "triton"))
    monkeypatch.setattr(driver, "_active", AbsentH100())
    monkeypatch.setattr(JITFunction, "run", compile_only)
    monkeypatch.setattr(pipeline, "_INTERPRETED", True)  # so that it takes CPU tensors
    monkeypatch.setattr(options, "_gpu_backend", "triton")
    return kernels


def inputs(count, dtype=torch.float32):
    boxes, scores = torch.zeros(count, 4, dtype=dtype), torch.zeros(count, dtype=dtype)
    return boxes, scores, torch.zeros(count, dtype=torch.int64)


def check(kernel, folder):
    """Its arithmetic is the core's, and its values fit in registers."""
    ptx = kernel.asm["ptx"]
    assert ".target sm_90" in ptx
    # Only float64 cos, log and the like, from NVIDIA's library, may fuse or approximate inside.
    assert not re.findall(r"\b\w+(?:\.\w+)*\.(?:approx|full|ftz)(?:\.\w+)*\.f32|fma\S*f32", ptx)
    if kernel.name == "soft_nms":
        assert "fma." not in ptx
    if kernel.name in ("soft_nms", "suppress"):
        assert "ld.global.nc" not in ptx  # such loads may miss what the kernel itself has stored
    path = folder / "kernel.cubin"
    path.write_bytes(kernel.asm["cubin"])
    command = [knobs.nvidia.cuobjdump.path, "--dump-resource-usage", path]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert int(re.search(r"STACK:(\d+)", report)[1]) <= 64, report


@pytest.mark.parametrize(
    ("stages", "count", "dtype", "extras", "names"),
    [
        ([HardNMS()], 300, torch.float32, {}, "suppress"),
        (
            [HardNMS(overlap="giou"), HardNMS(overlap="ios")],
            300,
            torch.float32,
            {},
            "suppress " * 2,
        ),
        ([DiouNMS(), DiouNMS(beta=0.6)], 300, torch.float32, {}, "suppress " * 2),
        ([ScoreFilter(), HardNMS(overlap="ciou")], 300, torch.float64, {}, "keep_above suppress"),
        ([SoftNMS("linear", across_classes=True)], 300, torch.float16, {}, "soft_nms"),
        ([SoftNMS()], 30_000, torch.float64, {}, "locate soft_nms"),
        ([SoftNMS()], batch.MOST_IN_PICTURE, torch.float32, {}, "locate soft_nms"),
        ([AnisotropicNMS()], 300, torch.float32, {"angles": 0.5}, "suppress " * 2),
        *(
            (
                [AnisotropicNMS(direction=each)],
                300,
                torch.float32,
                {"image": torch.ones(9, 9)},
                names,
            )
            for each in ("tensor", "gradient", "box", "fixed")
            for names in ["suppress find_directions suppress"]
        ),
    ],
    ids=lambda value: str(Recipe(value)) if isinstance(value, list) else None,
)
def test_compiles(compiled, tmp_path, stages, count, dtype, extras, names):
    Recipe(stages)(*inputs(count, dtype), **extras)
    assert [kernel.name for kernel in compiled] == ["load_inputs", *names.split()]
    for kernel in compiled:
        check(kernel, tmp_path)


def test_lists_and_their_results_compile(compiled, tmp_path):
    boxes, scores, _ = inputs(5)
    lists = batch.many_pictures([boxes] * 2, [scores] * 2, None, None, None, None)
    pipeline.Work(Recipe([]).plan, lists).collect([1, 1])
    assert [kernel.name for kernel in compiled] == ["load_inputs", "collect"]
    for kernel in compiled:
        check(kernel, tmp_path)


def test_a_tile_is_passed_on_between_barriers(compiled):
    """One thread acquires and releases for all, so each needs a barrier on its inner side."""
    boxsieve.nms(*inputs(300)[:2])
    words = {"acquire": "A", "release": "R", r"bar\.sync": "|", r"\.cg": "L", r"st\.global": "S"}
    order = "".join(
        letter
        for line in compiled[1].asm["ptx"].splitlines()
        for word, letter in words.items()
        if re.search(word, line) and "//" not in line
    )
    assert re.fullmatch(r"\|*A\|+L+\|+S\|+R\|*", order), order


def test_other_sizes_and_thresholds_need_no_new_kernel(compiled):
    for pictures, count, threshold in [(1, 1, 0.5), (16, 32, 0.3), (3, 333, {0: 0.1, 5: 1})]:
        boxes, scores, labels = (each.expand(pictures, *each.shape) for each in inputs(count))
        Recipe([HardNMS(threshold)]).batch(boxes, scores, labels)
    assert len(compiled) == 6
    assert len({kernel.hash for kernel in compiled}) == 2


def test_a_slice_at_any_alignment_needs_no_new_kernel(compiled):
    boxes, scores, labels = inputs(40)
    for first in 0, 1:
        boxsieve.nms(boxes[first:], scores[first:], labels=labels[first:])
    assert len({kernel.hash for kernel in compiled}) == 2
