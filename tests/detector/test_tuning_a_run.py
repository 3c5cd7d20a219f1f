import json

import pytest


def test_a_run_is_tuned_to_a_file_that_gives_the_same_boxes(cli, trained, scene, tmp_path):
    truth, tuned = scene.truth, tmp_path / "tuned"
    done = cli("tune", trained, "--truth", truth, "-o", tuned, "--trials=3", "--max-candidates=1")
    assert done.code == 0, done.err
    assert "even sample of 20" in done.err

    def scores(*model):
        assert cli("predict", *model, pictures, "-o", tmp_path / "found.json").code == 0
        rows = json.loads((tmp_path / "found.json").read_text())["annotations"]
        return sorted(row["score"] for row in rows)

    pictures = scene.photographs / "100.png"
    expected = scores(trained, "--recipe", tuned)
    assert expected
    assert scores(tuned) == pytest.approx(expected, abs=0.01)
    assert scores(tuned / "model.onnx") == pytest.approx(expected, abs=0.01)
