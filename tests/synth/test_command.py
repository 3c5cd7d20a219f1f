import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image
from pycocotools.coco import COCO

from boxsieve.synth.cutouts import is_cutout_folder
from boxsieve.synth.layout import read_record


@pytest.fixture
def synth(tmp_path, cli):
    """Runs the command on one red cut-out and two dark blue backgrounds."""
    for folder in ("bolt", "backgrounds"):
        (tmp_path / folder).mkdir()
    Image.new("RGB", (30, 16), (255, 0, 0)).save(tmp_path / "bolt/one.png")
    for name in "ab":
        Image.new("RGB", (80, 50), (0, 0, ord(name))).save(tmp_path / f"backgrounds/{name}.jpg")

    def run(output, *options, count=20):
        sources = [tmp_path / "bolt", "--backgrounds", tmp_path / "backgrounds"]
        return cli(
            "synth", *sources, "-o", tmp_path / output, "--size=96", f"--count={count}", *options
        )

    return run


def files(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def test_yolo_and_coco_labels_fit_the_written_pictures(synth, tmp_path):
    options = ["--pastes", 1, 1, "--brightness=0", "--contrast=0", "--colour=0", "--blur=0"]
    assert synth("yolo", *options).code == synth("coco", *options, "--format=coco").code == 0
    index = yaml.safe_load((tmp_path / "yolo/data.yaml").read_text())
    assert index["names"] == {0: "bolt"}
    assert Image.open(tmp_path / "yolo/sheet.jpg").width > 96
    for split, count in (("train", 18), ("val", 2)):
        coco = COCO(tmp_path / f"coco/{split}.json")
        assert len(coco.imgs) == len(list((tmp_path / "yolo" / index[split]).iterdir())) == count
        for image in coco.imgs.values():
            pixels = np.array(Image.open(tmp_path / "coco" / image["file_name"]))
            ys, xs = np.nonzero(pixels[..., 0] > 127)
            (annotation,) = coco.imgToAnns[image["id"]]
            x, y, width, height = annotation["bbox"]
            painted = [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]
            assert [x, y, x + width, y + height] == pytest.approx(painted, abs=2)
            row = np.loadtxt(tmp_path / "yolo/labels" / split / f"{image['id']:07d}.txt")
            assert 96 * row == pytest.approx(
                [0, x + width / 2, y + height / 2, width, height], abs=0.02
            )


def test_workers_shards_and_resuming_give_the_same_set(synth, tmp_path):
    synth("one", "--workers=1", count=110)
    expected = files(tmp_path / "one")
    synth("two", "--workers=2", count=110)
    assert files(tmp_path / "two") == expected

    assert "missing" in synth("shards", "--shard", 2, 2, "--workers=1", count=110).out
    assert not (tmp_path / "shards/data.yaml").exists()
    assert "complete" in synth("shards", "--shard", 1, 2, "--workers=1", count=110).out
    assert files(tmp_path / "shards") == expected

    synth("grown", count=40)
    (tmp_path / "grown/images/train/0000003.jpg").unlink()
    (tmp_path / "grown/labels/val/0000009.txt").unlink()
    assert "Wrote 72 " in synth("grown", "--workers=1", count=110).out
    assert files(tmp_path / "grown") == expected


def test_a_yolo_images_folder_is_not_taken_for_cut_outs(synth, tmp_path):
    synth("set")
    assert is_cutout_folder(tmp_path / "bolt")
    assert not any(is_cutout_folder(tmp_path / f"set/{f}") for f in ("", "images", "images/train"))


def test_another_set_or_other_files_are_left_alone(synth, tmp_path):
    synth("set")
    before = files(tmp_path)
    assert "other rotation, seed" in synth("set", "--seed=1", "--rotation=5").err
    assert "other count" in synth("set", count=10).err
    assert "holds other files" in synth("set/images").err
    assert "also an input" in synth("backgrounds").err
    assert "part of" in synth("backgrounds/set").err
    assert files(tmp_path) == before


@pytest.mark.parametrize("folder", ["bolt", "backgrounds"])
def test_a_corrupt_picture_or_an_empty_folder_stops_it_before_any_work(synth, tmp_path, folder):
    (tmp_path / folder / "cut.jpg").write_bytes((tmp_path / "backgrounds/a.jpg").read_bytes()[:-40])
    assert "cut.jpg: the picture is damaged" in synth("set").err
    shutil.rmtree(tmp_path / folder)
    (tmp_path / folder).mkdir()
    assert f"{folder}: no pictures" in synth("set").err
    assert not (tmp_path / "set").exists()


@pytest.mark.parametrize(
    "options", [["--zoom", 2, 1], ["--pastes", 0, 3], ["--shard", 3, 2], ["--rotation", "nan"]]
)
def test_bad_options_are_named(synth, options):
    result = synth("set", *options)
    assert result.code == 1
    assert options[0][2:] in result.err


def test_a_record_of_version_1_opens_and_a_later_one_is_refused(tmp_path):
    samples = Path(__file__).parent / "samples"
    assert read_record(samples).scale == 1
    later = json.loads((samples / "synth.json").read_text()) | {"version": 2}
    (tmp_path / "synth.json").write_text(json.dumps(later))
    with pytest.raises(ValueError, match="newer boxsieve"):
        read_record(tmp_path)
