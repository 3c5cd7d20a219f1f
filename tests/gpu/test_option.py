import os
import subprocess
import sys
from unittest.mock import patch

import pytest
import torch

import boxsieve
from boxsieve import AnisotropicNMS, DiouNMS, HardNMS, Recipe, SoftNMS
from boxsieve.backends import offload, options


def test_unknown_backend_is_refused():
    with pytest.raises(ValueError, match='"auto", "core" or "triton", not \'cuda\''):
        boxsieve.set_gpu_backend("cuda")


def test_missing_triton_is_named_and_changes_nothing(monkeypatch):
    monkeypatch.setattr(options, "_gpu_backend", "core")
    monkeypatch.setitem(sys.modules, "triton", None)
    with pytest.raises(ImportError, match="needs torch and Triton"):
        boxsieve.set_gpu_backend("triton")
    assert boxsieve.get_gpu_backend() == "core"


@pytest.mark.parametrize(
    ("given", "chosen"), [("", "auto"), ("CORE", "core"), (" Triton ", "triton")]
)
def test_the_environment_chooses_and_arrays_load_no_torch(given, chosen):
    if chosen == "triton":
        pytest.importorskip("triton")
    code = (
        "import sys, boxsieve; boxsieve.nms([[0, 0, 1, 1]], [1]);"
        "boxsieve.Recipe([]).batch([[[0, 0, 1, 1]]], [[1]]);"
        "print(boxsieve.get_gpu_backend(), 'torch' in sys.modules, 'triton' in sys.modules)"
    )
    environment = os.environ | {"BOXSIEVE_GPU_BACKEND": given}
    output = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert output.split() == [chosen, "False", str(chosen == "triton")]  # to check its version


def squares(pictures, count, device="cpu"):
    values = torch.rand(pictures, count, 3, generator=torch.manual_seed(0)).to(device)
    return torch.cat([values[..., :2], values[..., :2] + 0.2], 2), values[..., 2]


@pytest.mark.parametrize(
    ("stage", "pictures", "count", "extras", "pays"),
    [
        (HardNMS(), 8, 300, {}, True),
        (HardNMS(), 2, 300, {}, False),
        (HardNMS(), 8, 40_000, {}, False),
        (DiouNMS(), 8, 300, {}, True),
        (SoftNMS(), 8, 300, {}, False),
        (SoftNMS(), 32, 300, {}, True),
        (AnisotropicNMS(), 8, 300, {}, True),
        # These round differently on the device, and the size of a batch mustn't change a result.
        (AnisotropicNMS(), 8, 300, {"angles": [0.5] * 8}, False),
        (DiouNMS(beta=0.6), 8, 300, {}, False),
        (HardNMS(overlap="ciou"), 8, 300, {}, False),
    ],
)
def test_the_default_takes_the_kernels_where_they_pay(stage, pictures, count, extras, pays):
    boxes, plan = squares(pictures, count)[0], Recipe([stage]).plan
    for given in boxes, list(boxes):
        assert offload._pays(plan, given, None, extras.get("angles")) == pays


@pytest.mark.parametrize("form", [lambda column: column, list], ids=["padded", "lists"])
@pytest.mark.parametrize(("pictures", "count"), [(3, 9000), (16, 300)])
def test_the_default_on_a_gpu_gives_what_a_cpu_does(cuda, form, pictures, count):
    from boxsieve.backends.gpu import pipeline

    recipe = Recipe([HardNMS(0.9)])
    with patch.object(pipeline, "launch", wraps=pipeline.launch) as launch:
        found = recipe.batch(*map(form, squares(pictures, count, cuda)))
    assert launch.called == (pictures == 16)
    for ours, theirs in zip(found, recipe.batch(*squares(pictures, count)), strict=True):
        assert ours.boxes.device == ours.indices.device == cuda
        torch.testing.assert_close(vars(ours), vars(theirs), rtol=0, atol=0, check_device=False)


def test_the_default_on_a_gpu_needs_no_c_compiler(cuda, tmp_path):
    code = (
        "import torch, boxsieve; recipe = boxsieve.Recipe([boxsieve.HardNMS()]);"
        "boxes = torch.tensor([0.0, 0, 1, 1]).repeat(8, 5, 1).cuda();"
        "print([len(recipe.batch(boxes, boxes[..., 3])[7]) for _ in range(2)])"
    )
    environment = os.environ | {"CC": "false", "TRITON_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-c", code]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    assert done.stdout == "[1, 1]\n"
    assert done.stderr.count("the CPU core stands in") == 1
