import os
import subprocess
import sys

import pytest

import boxsieve
from boxsieve.backends import options


def test_unknown_backend_is_refused():
    with pytest.raises(ValueError, match='"core" or "triton", not \'cuda\''):
        boxsieve.set_gpu_backend("cuda")


def test_missing_triton_is_named_and_changes_nothing(monkeypatch):
    monkeypatch.setattr(options, "_gpu_backend", "core")
    monkeypatch.setitem(sys.modules, "triton", None)
    with pytest.raises(ImportError, match="needs torch and Triton"):
        boxsieve.set_gpu_backend("triton")
    assert boxsieve.get_gpu_backend() == "core"


@pytest.mark.parametrize(("given", "chosen"), [("", "core"), (" Triton ", "triton")])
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
