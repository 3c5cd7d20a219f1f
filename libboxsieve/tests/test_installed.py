"""The installed library, found by pkg-config and by CMake. BOXSIEVE_PREFIX says where it is."""

import os
import subprocess
from pathlib import Path

import cases
import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image

import boxsieve
from boxsieve.cli import main

HERE = Path(__file__).parent
PREFIX = os.environ.get("BOXSIEVE_PREFIX")

pytestmark = pytest.mark.skipif(not PREFIX, reason="only the native build is installed")


def output_of(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def test_a_c_program_runs_a_file_of_version_1(tmp_path):
    (package,) = Path(PREFIX).rglob("boxsieve.pc")
    flags = output_of("pkg-config", "--cflags", "--libs", package).split()
    strict = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
    output_of("cc", *strict, HERE / "installed.c", *flags, "-o", tmp_path / "installed")
    environment = os.environ | {"LD_LIBRARY_PATH": str(package.parents[1])}
    output_of(tmp_path / "installed", HERE / "version1.json", env=environment)


def test_it_exports_its_own_functions_alone():
    (library,) = Path(PREFIX).rglob("libboxsieve.so")
    names = output_of("nm", "--dynamic", "--defined-only", "--just-symbols", library).split()
    assert "boxsieve_run" in names
    assert [name for name in names if not name.startswith("boxsieve_")] == []


def exact_network():
    """A yolov8 head whose sums are all exact, so that every runtime gives the same bits."""
    weights = np.zeros((7, 3, 8, 8), np.float32)
    for channel, gain in enumerate([1 / 8, 1 / 8, 1 / 2, 1 / 2, 1 / 64, 1 / 64, 1 / 64]):
        weights[channel, channel % 3] = gain
    y, x = np.indices((8, 8)) * 8
    centres = np.float32([[x, y, *np.zeros((5, 8, 8))]])
    model = onnx.parser.parse_model("""<ir_version: 7, opset_import: ["" : 12]>
    network (float[1, 3, 64, 64] pixels) => (float[1, 7, 64] output) {
        cells = Conv<strides = [8, 8], kernel_shape = [8, 8]>(pixels, weights)
        placed = Add(cells, centres)
        output = Reshape(placed, shape)
    }""")
    constants = {"weights": weights, "centres": centres, "shape": np.int64([1, 7, 64])}
    model.graph.initializer.extend(onnx.numpy_helper.from_array(v, k) for k, v in constants.items())
    return model


def test_the_example_gives_pythons_bits(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    output_of(
        "cmake", "-S", HERE.parent / "example", "-B", "build", f"-DCMAKE_PREFIX_PATH={PREFIX}"
    )
    output_of("cmake", "--build", "build")
    onnx.save(exact_network(), "model.onnx")
    Path("layout.json").write_text('{"base": "yolov8", "size": 64, "scale": 0.00390625}')
    cases.TUNED.save("recipe.json")
    small = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8).repeat(8, 0).repeat(8, 1)
    Image.fromarray(small.repeat(2, 0).repeat(2, 1)).save("picture.png")

    options = [
        "--layout",
        "layout.json",
        "--candidate-threshold",
        "0.05",
        "--recipe",
        "recipe.json",
    ]
    assert main(["export", "model.onnx", *options, "-o", "model.json"]) == 0
    printed = output_of("build/detect", "model.onnx", "model.json", "picture.png")

    pixels = np.pad(small, [(8, 8), (0, 0), (0, 0)], constant_values=114).transpose(2, 0, 1)[None]
    (output,) = onnxruntime.InferenceSession("model.onnx").run(
        None, {"pixels": np.float32(pixels / 256)}
    )
    (found,) = boxsieve.postprocess(
        output,
        layout="layout.json",
        score_threshold=0.05,
        recipe=cases.TUNED,
        image_sizes=(96, 128),
    )
    assert len(found) > 10
    rows = np.float32([line.split()[:6] for line in printed.splitlines()])
    np.testing.assert_array_equal(rows, np.column_stack([found.boxes, found.scores, found.labels]))
