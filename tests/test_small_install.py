"""Methods and recipes run without the tuner's and the report's packages."""

import json
import subprocess
import sys
from pathlib import Path

RECIPE = Path(__file__).parent / "tune" / "version1" / "recipe.json"
TUNER = ["jinja2", "optuna", "plotly", "scipy", "sqlalchemy", "threadpoolctl"]
EXTRAS = ["cv2", "matplotlib", "onnx", "onnxruntime", "torch"]
COMMAND_LINE = ["cyclopts", "defusedxml", "PIL", "rich", "webencodings", "yaml"]

PRELUDE = """
import sys

class Absent:
    def find_spec(self, name, path, target=None):
        if name in {absent}:
            raise ModuleNotFoundError(f"No module named {{name!r}}", name=name)

sys.meta_path.insert(0, Absent())
"""

LIBRARY = f"""
import numpy as np
import boxsieve

boxes, scores = np.array([[0.0, 0, 10, 10], [0, 0, 10, 9], [50, 50, 60, 60]]), [0.9, 0.8, 0.7]
assert boxsieve.nms(boxes, scores, 0.5).tolist() == [0, 2]
assert boxsieve.soft_nms(boxes, scores)[0].tolist() == [0, 2, 1]
assert len(boxsieve.Recipe.load({str(RECIPE)!r})(boxes, scores, [0, 0, 0])) > 0
"""

HEADS = """
import numpy as np
import boxsieve

head = np.zeros((1, 5, 8400), np.float32)
head[0, :, 0] = 100, 100, 40, 20, 0.9
(found,) = boxsieve.postprocess(head, layout="yolov8", score_threshold=0.25)
assert found.boxes.tolist() == [[80, 90, 120, 110]]
"""

COMMANDS = f"""
from boxsieve.cli import main

candidates = {str(RECIPE.with_name("candidates.json"))!r}
truth = {str(RECIPE.with_name("truth.json"))!r}
assert main(["inspect", candidates]) == 0
assert main(["apply", candidates, "--recipe", {str(RECIPE)!r}, "-o", "found.json"]) == 0
assert main(["eval", "found.json", "--truth", truth]) == 0
assert main(["export", "--layout", "yolov8", "-o", "for-c.json"]) == 0
assert main(["tune", candidates, "--truth", truth, "-o", "tuned"]) == 1
"""


def run_without(absent, program, folder):
    command = [sys.executable, "-c", PRELUDE.format(absent=absent) + program]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def test_methods_and_recipes_need_numpy_alone(tmp_path):
    run_without([*TUNER, *EXTRAS, *COMMAND_LINE, "msgspec"], LIBRARY, tmp_path)


def test_heads_need_only_msgspec_besides(tmp_path):
    run_without(TUNER + EXTRAS + COMMAND_LINE, HEADS, tmp_path)


def test_the_commands_that_apply_and_score_need_no_tuner(tmp_path):
    done = run_without(TUNER + EXTRAS, COMMANDS, tmp_path)
    assert json.loads((tmp_path / "found.json").read_text())
    assert "which the small install leaves out: run pip install ." in done.stderr
