"""Data sets in parts, as `--split` and `train` read them."""

import label_files as scene
import pytest
from label_files import PLAIN, coco, listed, write
from PIL import Image

from boxsieve.cli.examples import read_data, read_training_split
from boxsieve.cli.reading import TruthReading
from boxsieve.errors import InputError
from boxsieve.formats import read_truth

WRITERS = {
    "voc": scene.voc,
    "labelme": scene.labelme,
    "yolo": scene.yolo,
    "coco": lambda folder: write(folder / "_annotations.coco.json", coco()),
}


def homes(truth):
    return {picture.path.parent.name for picture in truth.pictures}


def assert_is_split(path, validation):
    data = read_data(path, None, None, TruthReading())
    assert (homes(data.truth), homes(data.validation)) == ({"train"}, {validation})


@pytest.mark.parametrize("format", WRITERS)
def test_a_folder_for_each_split(tmp_path, format):
    for split in ("train", "valid", "test"):
        scene.pictures(tmp_path / split)
        WRITERS[format](tmp_path / split)
    for images in (None, tmp_path):
        truth = read_truth(tmp_path, split="test", images=images)
        assert (listed(truth), homes(truth)) == (PLAIN, {"test"})
    assert_is_split(tmp_path, "valid")
    with pytest.raises(InputError, match=r"no split 'dev'.*'valid'"):
        read_truth(tmp_path, split="dev")


@pytest.mark.parametrize("description", [None, "dataset.yaml", "parts.yaml"])
def test_training_takes_a_yolo_sets_training_split(tmp_path, description):
    for split in ("train", "val"):
        scene.pictures(tmp_path / "images" / split)
        scene.yolo(tmp_path / "labels" / split, names=False)
    if description:
        write(tmp_path / description, "train: images/train\nval: images/val\nnames: [a, b]")
    assert_is_split(tmp_path, "val")


def test_training_takes_a_cvat_projects_training_subset(tmp_path):
    box = '<box label="cat" xtl="1" ytl="1" xbr="9" ybr="9"/>'
    images = ""
    for subset in ("train", "Validation", "Test"):
        scene.pictures(tmp_path / "images" / subset)
        images += f'<image name="a" subset="{subset}">{box}</image>'
    write(tmp_path / "annotations.xml", f"<annotations>{images}</annotations>")
    assert_is_split(tmp_path, "Validation")


def test_folders_of_pictures_are_no_splits_of_one_label_file(tmp_path):
    for split in ("train", "val"):
        scene.pictures(tmp_path / split)
    write(tmp_path / "all.json", coco())
    truth = read_truth(tmp_path, split="val")
    assert listed(truth) == PLAIN
    assert "has no splits" in truth.notes[0]


@pytest.mark.parametrize("shared", [False, True])
def test_labels_by_split_beside_their_pictures(tmp_path, shared):
    for split in ("train", "val", "test"):
        folder = tmp_path / "images" / ("" if shared else split)
        folder.mkdir(parents=True, exist_ok=True)
        for name in (f"{split}1", f"{split}2"):
            Image.new("RGB", (20, 20)).save(folder / f"{name}.png")
            write(tmp_path / "labels" / split / f"{name}.txt", "0 .5 .5 .4 .4")
    for images in (None, tmp_path / "images"):
        truth = read_truth(tmp_path / "labels", split="test", images=images)
        assert [each.path.stem for each in truth.pictures] == ["test1", "test2"]
        assert "read the split 'test'" in truth.notes[-1]


def test_a_cvat_project_whose_subsets_are_no_splits_is_learnt_whole(tmp_path):
    box = '<box label="cat" xtl="1" ytl="1" xbr="9" ybr="9"/>'
    images = "".join(f'<image name="a" subset="{each}">{box}</image>' for each in ("mon", "tue"))
    path = write(tmp_path / "annotations.xml", f"<annotations>{images}</annotations>")
    assert len(read_training_split(path, TruthReading()).pictures) == 2
