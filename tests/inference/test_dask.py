"""Runs the Dask how-to as it stands, with two local workers."""

import os
import re
import subprocess
import sys
from pathlib import Path

import dask  # noqa: F401
import numpy as np
import onnx
from PIL import Image

from boxsieve import Recipe, SoftNMS
from boxsieve.formats import read_candidates

PAGE = Path(__file__).parents[2] / "docs" / "how-to" / "dask.md"

# Two boxes, whose scores follow the picture's brightness.
MODEL = """<ir_version: 8, opset_import: ["" : 17]>
bright (float[1, 3, 32, 32] pixels) => (float[1, 5, 8] output) {
    boxes = Constant<value = float[1, 4, 1] {16, 16, 10, 8}>()
    steps = Constant<value = float[1, 1, 8] {1, 0.9, 0, 0, 0, 0, 0, 0}>()
    mean = ReduceMean<keepdims = 0>(pixels)
    scores = Mul(steps, mean)
    spread = Constant<value = float[1, 1, 8] {0, 5, 0, 0, 0, 0, 0, 0}>()
    placed = Add(boxes, spread)
    output = Concat<axis = 1>(placed, scores)
}"""

ONLY_LOOPBACK = """
import sys

def check(event, arguments):
    if event in ("socket.connect", "socket.bind") and isinstance(arguments[1], tuple):
        if arguments[1][0] not in ("127.0.0.1", "::1"):
            print(event, arguments[1], file=open("outside.txt", "a"))
            raise PermissionError(f"{arguments[1]} is not this machine's loopback")

sys.addaudithook(check)
"""


def test_two_workers_write_what_predict_writes(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for number in range(9):
        Path("photos", f"day{number % 2}").mkdir(parents=True, exist_ok=True)
        picture = Image.new("RGB", (64 + number, 48), (120 + 10 * number,) * 3)
        picture.save(f"photos/day{number % 2}/{number // 2}.png")
    onnx.save(onnx.parser.parse_model(MODEL), "bare.onnx")
    Recipe([SoftNMS()]).save("tuned/recipe.json")
    options = "--layout", "yolov8", "--recipe", "tuned/recipe.json"
    assert cli("export", "bare.onnx", *options, "-o", "tuned/model.onnx").code == 0
    assert cli("predict", "tuned", "photos", "-o", "alone.json").code == 0

    script = re.search(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.S)[1]
    Path("spread.py").write_text(ONLY_LOOPBACK + script.replace("share=200", "share=2"))
    environment = os.environ | {"DASK_TEMPORARY_DIRECTORY": str(tmp_path)}
    subprocess.run([sys.executable, "spread.py"], check=True, timeout=240, env=environment)

    spread, alone = read_candidates("detections.json"), read_candidates("alone.json")
    assert spread.pictures == alone.pictures
    assert spread.offsets.tolist() == alone.offsets.tolist()
    np.testing.assert_allclose(spread.boxes, alone.boxes, atol=1e-3)  # the command rounds
    np.testing.assert_allclose(spread.scores, alone.scores, rtol=1e-6)
    assert len(set(spread.scores)) == 18
    assert not Path("outside.txt").exists()
